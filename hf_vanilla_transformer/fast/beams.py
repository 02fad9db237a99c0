"""The search of `paper/search.py`, for a whole batch of sentences at once."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

# Which input each row is, and its candidates (sentences, candidates, length) → which of those end here.
Ending = Callable[[np.ndarray, np.ndarray], np.ndarray]
TOP_K_GROUP = 48  # Columns.


class Scorer(Protocol):
    """Anything that scores the next token for a batch of sentences. It may remember its earlier steps."""

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        """(sentences, beams, length) → (sentences, beams, vocabulary), which the search may overwrite."""

    def follow(self, parents: np.ndarray) -> None:
        """(sentences, beams): for each prefix of the next step, the beam of this step that it extends."""

    def keep(self, rows: np.ndarray) -> None:
        """Only these sentences go on, in this order."""


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` for (rows, columns). Only the k groups of columns with the best maxima need a search."""
    group_count = scores.shape[1] // TOP_K_GROUP
    if not scores.is_cpu or len(scores) == 1 or group_count < 4 * k:
        return scores.topk(k)
    grouped = group_count * TOP_K_GROUP
    groups = scores[:, :grouped].unflatten(1, (TOP_K_GROUP, group_count)).amax(dim=1).topk(k).indices
    members = (groups[..., None] + torch.arange(0, grouped, group_count)).flatten(1)
    columns = torch.cat([members, torch.arange(grouped, scores.shape[1]).expand(len(scores), -1)], dim=1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)


class BatchedBeamSearch:
    """One beam is greedy search.

    Each array has a row for every unfinished sentence. They are NumPy's, whose calls on small arrays cost a fraction
    of PyTorch's, so a GPU is read once a step.

    limits: for each sentence, the most tokens to write.
    width: how many candidates a step looks at. Enough that `beams` of them do not end with an end token.
    n_best: how many hypotheses to return, at most `beams`.
    stops_early: whether a sentence is done as soon as `beams` hypotheses have ended.
    scores_may_rise: whether the scorer can give a token more than 0, as a bias can.
    """

    def __init__(
        self,
        scorer: Scorer,
        start_id: int,
        ending: Ending,
        limits: np.ndarray,
        beams: int,
        width: int,
        penalty: Callable[[int], float],
        n_best: int = 1,
        stops_early: bool = False,
        scores_may_rise: bool = False,
    ) -> None:
        self.scorer, self.ending, self.beams, self.width = scorer, ending, beams, width
        self.n_best, self.stops_early, self.scores_may_rise = n_best, stops_early, scores_may_rise
        count = len(limits)
        self.penalties = np.array([penalty(length) for length in range(1, limits.max() + 1)], np.float32)

        self.sentences, self.limits = np.arange(count), limits  # `sentences` says which input each row is.
        # The search starts with one beam a sentence.
        self.tokens = np.full((count, 1, 1), start_id, np.int64)  # (sentences, beams, length)
        self.log_probs = np.zeros((count, 1), np.float32)  # (sentences, beams)
        self.finished_scores = np.full((count, beams), -math.inf, np.float32)  # The best so far, best first.
        self.finished: list[list[tuple[float, list[int]]]] = [[] for _ in limits]  # For every input, open or not.

    def run(self) -> list[list[list[int]]]:
        """For each input its hypotheses, best first, without the start token."""
        while len(self.sentences):
            self._extend(self.scorer.next_log_probs(self.tokens))
            self._close(self._may_improve())
        found = [[tokens for _, tokens in hypotheses] or [[]] for hypotheses in self.finished]
        return [(rows + rows[:1] * self.n_best)[: self.n_best] for rows in found]  # Forced tokens may leave too few.

    def _extend(self, next_log_probs: Tensor) -> None:
        """Adds one token."""
        length, rows = self.tokens.shape[-1], np.arange(len(self.tokens))[:, None]
        totals = next_log_probs.add_(torch.from_numpy(self.log_probs[..., None]).to(next_log_probs.device))
        log_probs, choices = (each.cpu().numpy() for each in top_k(totals.flatten(1), self.width))
        parents, last = np.divmod(choices, next_log_probs.shape[-1])
        tokens = np.concatenate([self.tokens[rows, parents], last[..., None]], axis=-1)

        ends = self.ending(self.sentences, tokens) | (self.limits[:, None] <= length)
        # A candidate that would not have become a beam cannot finish.
        for row, rank in zip(*np.nonzero((ends & (log_probs > -math.inf))[:, : self.beams]), strict=True):
            self._record(row, log_probs[row, rank] / self.penalties[length - 1], tokens[row, rank, 1:].tolist())

        kept = ends.argsort(axis=1, kind="stable")[:, : self.beams]
        self.log_probs, self.tokens = np.where(ends, -math.inf, log_probs)[rows, kept], tokens[rows, kept]
        self.scorer.follow(parents[rows, kept])

    def _record(self, row: int, score: float, tokens: list[int]) -> None:
        finished = self.finished[self.sentences[row]]
        finished[:] = sorted([*finished, (score, tokens)], key=lambda hypothesis: -hypothesis[0])[: self.beams]
        self.finished_scores[row, : len(finished)] = [each for each, _ in finished]

    def _may_improve(self) -> np.ndarray:
        """Whether each sentence is worth another step."""
        leader, penalty = self.log_probs[:, 0], self.penalties[self.tokens.shape[-1] - 2]
        # The rule of `generate()`: go on while the best beam, if it ended here, would be among the finished ones.
        competes = leader / penalty > self.finished_scores[:, -1]
        if self.stops_early or self.beams == 1:
            competes &= self.finished_scores[:, -1] == -math.inf
        # Log-probability only falls, so a beam that loses even when divided by the largest penalty can never win.
        hope = leader / np.maximum(penalty, self.penalties[self.limits - 1])
        return competes & ((hope > self.finished_scores[:, self.n_best - 1]) | self.scores_may_rise)

    def _close(self, is_open: np.ndarray) -> None:
        """Drops finished sentences. The last open rows move into their places, so that little is copied."""
        if (count := np.count_nonzero(is_open)) == len(is_open):
            return
        rows = np.arange(count)
        rows[~is_open[:count]] = np.flatnonzero(is_open[count:]) + count
        self.scorer.keep(rows)
        self.sentences, self.limits, self.tokens = self.sentences[rows], self.limits[rows], self.tokens[rows]
        self.log_probs, self.finished_scores = self.log_probs[rows], self.finished_scores[rows]
