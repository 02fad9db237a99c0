"""The text layer's `Engine` for the Transformer of `paper/`. This file imports no transformers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..batching import SCORED_TOKENS, Outputs, length_batches, padded_ids
from ..paper.search import MAX_EXTRA_LENGTH, length_penalty
from ..paper.transformer import Transformer
from ..text.stand_ins import Hypothesis
from .beams import BatchedBeamSearch
from .cached_scorer import CachedScorer
from .threads import search_in_batches

PAD, START, END = range(3)
CPU = torch.device("cpu")


@dataclass
class PaperEngine:
    model: Transformer
    tokenizer: Any
    token_limit: int
    beams: int
    alpha: float
    batch_size: int

    def search(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        outputs = search_in_batches(self._search, sources, self.batch_size, PAD, CPU, on_threads=True)
        return [[Hypothesis(self.tokenizer.decode(ids), None, ids) for ids in row] for row in outputs]

    def _search(self, ids: Tensor, mask: Tensor) -> Outputs:
        model, beams, visible = self.model, self.beams, mask.bool()
        limits = (mask.sum(dim=1) + MAX_EXTRA_LENGTH).clamp(max=max(1, self.token_limit - 1)).numpy()
        scorer = CachedScorer(model.decoder, model.projection, model.encode(ids, visible), visible, beams, limits.max())
        penalty = partial(length_penalty, alpha=self.alpha)
        return BatchedBeamSearch(
            scorer, START, lambda _, tokens: tokens[..., -1] == END, limits, beams, 2 * beams, penalty
        ).run()

    def encode_targets(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts)["input_ids"]

    @torch.inference_mode()
    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[list[float]]:
        targets = [target[: self.token_limit] for target in targets]
        scores: dict[int, list[float]] = {}
        for rows in length_batches([max(map(len, pair)) for pair in zip(sources, targets, strict=True)], SCORED_TOKENS):
            ids, mask = padded_ids([sources[row] for row in rows], PAD, CPU)
            target_ids, _ = padded_ids([[START, *targets[row]] for row in rows], PAD, CPU)
            log_probs = self.model(ids, target_ids[:, :-1], mask.bool()).gather(-1, target_ids[:, 1:, None])[..., 0]
            scores |= dict(zip(rows.tolist(), log_probs.tolist(), strict=True))
        return [scores[row][: len(target)] for row, target in enumerate(targets)]
