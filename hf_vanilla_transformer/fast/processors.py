"""Runs transformers' logits processors and stopping criteria inside our search, in the order of `generate()`.

Some of them know a sentence by its row, and our search drops and moves rows. Those get every sentence in its place.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
import transformers as hf
from torch import Tensor

from ..model.generation import GenerationSettings
from .beams import Scorer

Processor = Callable[..., Tensor]  # Prefixes (rows, length) and scores (rows, vocabulary) → new scores.
ROW_BOUND_SETTINGS = {
    *("encoder_repetition_penalty", "encoder_no_repeat_ngram_size", "prefix_allowed_tokens_fn", "logits_processor"),
}
RAISING_SETTINGS = {"sequence_bias", "exponential_decay_length_penalty", "logits_processor"}
PROCESSOR_SETTINGS = {
    *ROW_BOUND_SETTINGS,
    *RAISING_SETTINGS,
    *("repetition_penalty", "no_repeat_ngram_size", "bad_words_ids", "min_length", "min_new_tokens"),
    *("forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens", "renormalize_logits"),
    *("remove_invalid_values", "stopping_criteria", "max_time"),
}


def end_ids(settings: GenerationSettings) -> list[int]:
    return np.atleast_1d(settings.get("eos_token_id", [])).tolist()


class Processed:
    """A scorer whose scores go through the processors that the settings ask for."""

    def __init__(
        self, scorer: Scorer, settings: GenerationSettings, source: Tensor, source_mask: Tensor, limits: np.ndarray
    ) -> None:
        self.scorer, self.settings, self.source, self.source_mask, self.limits = (
            scorer,
            settings,
            source,
            source_mask,
            limits,
        )
        self.sentences, self.beams = np.arange(len(limits)), settings.get("num_beams", 1)
        self.processors = list(self._processors())
        self.is_row_bound = any(settings.get(name) for name in ROW_BOUND_SETTINGS)

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        scores = self.scorer.next_log_probs(prefixes)
        if not self.processors:
            return scores
        ids = torch.from_numpy(prefixes).to(scores.device)
        if self.is_row_bound:
            ids, scores = (_in_place(each, self.sentences, len(self.limits), self.beams) for each in (ids, scores))
        rows = scores.flatten(0, 1)
        for processor in self.processors:
            rows = processor(ids.flatten(0, 1), rows)
        scores = rows.unflatten(0, ids.shape[:2])
        return scores[self.sentences, : prefixes.shape[1]] if self.is_row_bound else scores

    def follow(self, parents: np.ndarray) -> None:
        self.scorer.follow(parents)

    def keep(self, rows: np.ndarray) -> None:
        self.scorer.keep(rows)
        self.sentences = self.sentences[rows]

    def _processors(self) -> Iterator[Processor]:
        """The caller's own come last, but one takes the place of a stock processor of its class."""
        own = list(self.settings.get("logits_processor", []))
        for stock in self._stock_processors():
            namesake = next((each for each in own if type(each) is type(stock)), None)
            yield stock if namesake is None else own.pop(own.index(namesake))
        yield from own
        if self.settings.get("renormalize_logits"):
            yield hf.LogitNormalization()

    def _stock_processors(self) -> Iterator[Processor]:
        get, device = self.settings.get, str(self.source.device)
        ends, first_id = end_ids(self.settings), get("forced_bos_token_id")
        if bias := get("sequence_bias"):
            yield hf.SequenceBiasLogitsProcessor(bias)
        if (penalty := get("encoder_repetition_penalty", 1.0)) != 1:
            tokens = self.source.where(self.source_mask, self.source[:, :1])  # Or it would favour the padding too.
            yield hf.EncoderRepetitionPenaltyLogitsProcessor(penalty, tokens)  # type: ignore[arg-type]
        if (penalty := get("repetition_penalty", 1.0)) != 1:
            yield hf.RepetitionPenaltyLogitsProcessor(penalty)
        if size := get("no_repeat_ngram_size"):
            yield hf.NoRepeatNGramLogitsProcessor(size)
        if size := get("encoder_no_repeat_ngram_size"):
            yield hf.EncoderNoRepeatNGramLogitsProcessor(size, self.source)  # type: ignore[arg-type]
        if bad_words := get("bad_words_ids"):
            yield hf.NoBadWordsLogitsProcessor(bad_words, ends or None)
        if ends and (least := get("min_new_tokens", get("min_length", 0) - 1)) > 0:
            yield hf.MinLengthLogitsProcessor(1 + least, ends, device)  # It counts the start token.
        if allowed := get("prefix_allowed_tokens_fn"):
            yield hf.PrefixConstrainedLogitsProcessor(allowed, self.beams)
        if first_id is not None:
            yield hf.ForcedBOSTokenLogitsProcessor(first_id)
        if get("forced_eos_token_id") is not None:
            yield self._force_end
        if get("remove_invalid_values"):
            yield hf.InfNanRemoveLogitsProcessor()
        if decay := get("exponential_decay_length_penalty"):
            yield hf.ExponentialDecayLengthPenalty(decay, ends, 1)
        if suppressed := get("suppress_tokens"):
            yield hf.SuppressTokensLogitsProcessor(suppressed, device)
        if suppressed := get("begin_suppress_tokens"):
            yield hf.SuppressTokensAtBeginLogitsProcessor(suppressed, 1 if first_id is None else 2, device)

    def _force_end(self, prefixes: Tensor, scores: Tensor) -> Tensor:
        """The stock processor knows one limit for the whole batch, and each sentence has its own."""
        limits = self.limits if self.is_row_bound else self.limits[self.sentences]
        if (is_last := limits == prefixes.shape[1]).any():
            forced = torch.full_like(scores[0], -math.inf)
            forced[self.settings.get("forced_eos_token_id")] = 0
            scores[is_last.repeat(len(scores) // len(limits))] = forced
        return scores


class Endings:
    """The search's `Ending`: an end token, or any of the stopping criteria."""

    def __init__(self, settings: GenerationSettings, source: Tensor) -> None:
        self.ids, self.source, self.is_greedy = np.array(end_ids(settings)), source, settings.get("num_beams", 1) == 1
        self.criteria = hf.StoppingCriteriaList(settings.get("stopping_criteria", []))
        if (seconds := settings.get("max_time")) is not None:
            self.criteria.append(hf.MaxTimeCriteria(seconds))

    def __call__(self, sentences: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        ends = (candidates[:, :, -1:] == self.ids).any(axis=-1)
        if not self.criteria:
            return ends
        shown = torch.from_numpy(candidates[:, :1] if self.is_greedy else candidates).to(self.source.device)
        shown = _in_place(shown, sentences, len(self.source), shown.shape[1])
        stops = self.criteria(shown.flatten(0, 1), None)  # type: ignore[arg-type]
        return ends | stops.view(len(self.source), -1).cpu().numpy()[sentences]


def _in_place(rows: Tensor, sentences: np.ndarray, count: int, beams: int) -> Tensor:
    """(open sentences, 1 or beams, …) → (all sentences, beams, …). A finished sentence's place holds another's copy."""
    origins = np.zeros(count, np.int64)
    origins[sentences] = np.arange(len(sentences))
    return rows.expand(-1, beams, -1)[origins]
