"""Scorers beside the cached one: for a changed model, for an ensemble and for sampling."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from ..model.decoding import log_mean
from .beams import Scorer


class ModelScorer:
    """Calls the model as `generate()` does, with a row for each beam. So it sees every hook, adapter and subclass."""

    def __init__(
        self, model: Any, ids: Tensor, mask: Tensor, beams: int, use_cache: bool, head_masks: dict[str, Any]
    ) -> None:
        self.model, self.mask, self.beams = model, mask, beams
        self.cache: Any = None
        self.options = {"use_cache": use_cache, "return_dict": True, **head_masks}
        encoded = model.get_encoder()(ids, mask, head_mask=self.options.pop("head_mask", None), return_dict=True)
        self.memory = encoded.last_hidden_state
        self.rows = np.arange(len(ids))[:, None]  # (sentences, beams): the row of the last step that each continues.

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        count, beams, _ = prefixes.shape
        rows, ids = (torch.from_numpy(each).to(self.mask.device).flatten(0, 1) for each in (self.rows, prefixes))
        self.memory, self.mask = self.memory[rows], self.mask[rows]
        if self.cache is not None:
            self.cache.reorder_cache(rows)
            ids = ids[:, -1:]
        inputs = {"encoder_outputs": (self.memory,), "attention_mask": self.mask, "decoder_input_ids": ids}
        output = self.model(**inputs, cache=self.cache, **self.options)
        self.cache, self.rows = output.cache, np.arange(count * beams).reshape(count, beams)
        logits = output.logits[:, -1].unflatten(0, (count, beams)).float()
        return logits.log_softmax(dim=-1) if self.beams > 1 else logits

    def follow(self, parents: np.ndarray) -> None:
        self.rows = np.take_along_axis(self.rows, parents, axis=1)

    def keep(self, rows: np.ndarray) -> None:
        self.rows = self.rows[rows]


class Ensemble:
    """The mean of several scorers' probabilities."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.scorers = scorers

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        return log_mean([scorer.next_log_probs(prefixes).log_softmax(dim=-1) for scorer in self.scorers])

    def follow(self, parents: np.ndarray) -> None:
        for scorer in self.scorers:
            scorer.follow(parents)

    def keep(self, rows: np.ndarray) -> None:
        for scorer in self.scorers:
            scorer.keep(rows)


@dataclass
class Sampling:
    """A sentence's draws follow from the seed, its tokens and how often it has come before, never from its batch."""

    temperature: float
    top_p: float
    seed: int
    seen: Counter[int] = field(default_factory=Counter)

    def draws(self, ids: Tensor, mask: Tensor, length: int) -> Tensor:
        """(sentences, length), uniform in [0, 1)."""
        rows = []
        for row, visible in zip(ids, mask.bool(), strict=True):
            source = tuple(row[visible].tolist())
            self.seen[hash(source)] += 1
            rows.append(np.random.default_rng([self.seed, self.seen[hash(source)], *source]).random(length))
        return torch.from_numpy(np.stack(rows))


class Sampled:
    """A scorer that allows one token: the one that was drawn. Greedy search does the rest."""

    def __init__(self, scorer: Scorer, sampling: Sampling, draws: Tensor) -> None:
        self.scorer, self.sampling, self.draws = scorer, sampling, draws

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        scores = self.scorer.next_log_probs(prefixes)[:, 0]
        # Apple's GPUs have no doubles, and in singles a long sum would lose the rare tokens.
        warped = scores.cpu().double() / self.sampling.temperature
        if self.sampling.top_p < 1:
            warped = TopPLogitsWarper(self.sampling.top_p)(None, warped)  # type: ignore[arg-type,assignment]
        cumulative = warped.softmax(dim=-1).cumsum(dim=-1)
        thresholds = self.draws[:, prefixes.shape[-1] - 1, None] * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, thresholds, right=True)
        return torch.full_like(scores, -math.inf).scatter_(1, tokens.to(scores.device), 0.0)[:, None]

    def follow(self, parents: np.ndarray) -> None:
        self.scorer.follow(parents)

    def keep(self, rows: np.ndarray) -> None:
        self.scorer.keep(rows)
        self.draws = self.draws[rows]
