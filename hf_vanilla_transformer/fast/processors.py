"""Runs transformers' logits processors inside our search, in the order of `generate()`."""

import math
from collections.abc import Callable, Iterator

import torch
import transformers as hf
from torch import Tensor

from ..model.generation_settings import GenerationSettings
from .scorer import Scorer

Processor = Callable[..., Tensor]  # Prefixes (rows, length) and scores (rows, vocabulary) → new scores.
PROCESSOR_SETTINGS = {
    *("sequence_bias", "repetition_penalty", "no_repeat_ngram_size", "bad_words_ids", "min_length", "min_new_tokens"),
    *("forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens", "renormalize_logits"),
}


class Processed:
    """A scorer whose scores go through the processors that the settings ask for."""

    def __init__(self, scorer: Scorer, settings: GenerationSettings, limits: Tensor) -> None:
        self.scorer, self.settings, self.limits = scorer, settings, limits
        self.processors = list(self._processors())

    def next_log_probs(self, prefixes: Tensor) -> Tensor:
        scores = self.scorer.next_log_probs(prefixes).flatten(0, 1)
        for processor in self.processors:
            scores = processor(prefixes.flatten(0, 1), scores)
        return scores.unflatten(0, prefixes.shape[:2])

    def follow(self, parents: Tensor) -> None:
        self.scorer.follow(parents)

    def keep(self, rows: Tensor) -> None:
        self.scorer.keep(rows)
        self.limits = self.limits[rows]

    def _processors(self) -> Iterator[Processor]:
        get, device = self.settings.get, str(self.limits.device)
        end_id, first_id = get("eos_token_id"), get("forced_bos_token_id")
        if bias := get("sequence_bias"):
            yield hf.SequenceBiasLogitsProcessor(bias)
        if (penalty := get("repetition_penalty", 1.0)) != 1:
            yield hf.RepetitionPenaltyLogitsProcessor(penalty)
        if size := get("no_repeat_ngram_size"):
            yield hf.NoRepeatNGramLogitsProcessor(size)
        if bad_words := get("bad_words_ids"):
            yield hf.NoBadWordsLogitsProcessor(bad_words, end_id)
        if end_id is not None and (least := get("min_new_tokens", get("min_length", 0) - 1)) > 0:
            yield hf.MinLengthLogitsProcessor(1 + least, end_id, device)  # It counts the start token.
        if first_id is not None:
            yield hf.ForcedBOSTokenLogitsProcessor(first_id)
        if get("forced_eos_token_id") is not None:
            yield self._force_end
        if suppressed := get("suppress_tokens"):
            yield hf.SuppressTokensLogitsProcessor(suppressed, device)
        if suppressed := get("begin_suppress_tokens"):
            yield hf.SuppressTokensAtBeginLogitsProcessor(suppressed, 1 if first_id is None else 2, device)
        if get("renormalize_logits"):
            yield hf.LogitNormalization()

    def _force_end(self, prefixes: Tensor, scores: Tensor) -> Tensor:
        """The stock processor knows one limit for the whole batch, and each sentence has its own."""
        is_last = (self.limits == prefixes.shape[1]).repeat_interleave(len(scores) // len(self.limits))
        forced = torch.full_like(scores[0], -math.inf)
        forced[self.settings.get("forced_eos_token_id")] = 0
        scores[is_last] = forced
        return scores
