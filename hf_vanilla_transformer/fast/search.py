"""The search of `paper/search.py`, for a whole batch of sentences at once."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .kernels import top_k
from .scorer import Scorer

NO_TOKEN = -1


class BatchedBeamSearch:
    """Each tensor has a row for every sentence that is still open. One beam is greedy search.

    start: the start token's id, of shape (1, 1).
    limits: for each sentence, the most tokens to write.
    n_best: how many hypotheses to return, at most `beams`.
    stops_early: whether a sentence is done as soon as `beams` hypotheses have ended.
    """

    def __init__(
        self,
        scorer: Scorer,
        start: Tensor,
        end_id: int,
        limits: Tensor,
        beams: int,
        penalty: Callable[[int], float],
        n_best: int = 1,
        stops_early: bool = False,
    ) -> None:
        self.scorer, self.beams, self.end_id, self.n_best, self.stops_early = scorer, beams, end_id, n_best, stops_early
        count, longest, device = len(limits), int(limits.max()), start.device
        self.penalties = torch.tensor([penalty(length) for length in range(1, longest + 1)], device=device)

        self.sentences = torch.arange(count, device=device)  # Which input each row is.
        self.limits = limits
        # The search starts with one beam a sentence.
        self.tokens = start.expand(count, 1, 1)  # (sentences, beams, length)
        self.log_probs = torch.zeros(count, 1, device=device)  # (sentences, beams)
        self.finished_scores = torch.full((count, beams), -math.inf, device=device)  # The best so far, best first.
        self.finished = start.new_full((count, beams, longest), NO_TOKEN)  # For every input, open or not.

    def run(self) -> list[list[list[int]]]:
        """For each input its hypotheses, best first, without the start token."""
        while len(self.sentences):
            self._extend(self.scorer.next_log_probs(self.tokens))
            self._close(self._may_improve())
        best = self.finished[:, : self.n_best]
        best = torch.where(best[..., :1] == NO_TOKEN, best[:, :1], best)  # Forced tokens may leave too few.
        return [[[token for token in row if token != NO_TOKEN] for row in rows] for rows in best.tolist()]

    def _extend(self, next_log_probs: Tensor) -> None:
        """Add one token. Of twice as many candidates as beams, at least half do not end."""
        length, vocabulary = self.tokens.shape[-1], next_log_probs.shape[-1]
        log_probs, choices = top_k(next_log_probs.add_(self.log_probs[..., None]).flatten(1), 2 * self.beams)
        parents, last = choices // vocabulary, choices % vocabulary
        rows = torch.arange(len(parents), device=parents.device)[:, None]
        tokens = torch.cat([self.tokens[rows, parents], last[..., None]], dim=-1)

        ends = (last == self.end_id) | (self.limits[:, None] <= length)
        scores = torch.where(ends, log_probs / self.penalties[length - 1], -math.inf)
        self._record(tokens, scores[:, : self.beams])  # A candidate that would not have become a beam cannot finish.

        self.log_probs, kept = log_probs.masked_fill(ends, -math.inf).topk(self.beams)
        self.tokens = tokens[rows, kept]
        self.scorer.follow(parents[rows, kept])

    def _record(self, tokens: Tensor, scores: Tensor) -> None:
        """Merges the hypotheses that end here, whose scores are finite, into the finished ones."""
        rows = (scores.amax(dim=1) > -math.inf).nonzero()[:, 0]
        if not len(rows):
            return
        sentences, length = self.sentences[rows], tokens.shape[-1] - 1
        ending = tokens[rows, : self.beams, 1:].masked_fill(scores[rows, :, None] == -math.inf, NO_TOKEN)
        candidates = torch.cat([self.finished[sentences, :, :length], ending], dim=1)
        self.finished_scores[rows], ranked = torch.cat([self.finished_scores, scores], dim=1)[rows].topk(self.beams)
        self.finished[sentences, :, :length] = candidates.take_along_dim(ranked[..., None], dim=1)

    def _may_improve(self) -> Tensor:
        """Whether each sentence is worth another step."""
        leader, penalty = self.log_probs[:, 0], self.penalties[self.tokens.shape[-1] - 2]
        # The rule of `generate()`: go on while the best beam, if it ended here, would be among the finished ones.
        competes = leader / penalty > self.finished_scores[:, -1]
        if self.stops_early:
            competes &= self.finished_scores[:, -1] == -math.inf
        # Log-probability only falls, so a beam that loses even when divided by the largest penalty can never win.
        hope = leader / torch.maximum(penalty, self.penalties[self.limits - 1])
        return competes & (hope > self.finished_scores[:, self.n_best - 1])

    def _close(self, is_open: Tensor) -> None:
        """Drop finished sentences. The last open rows move into their places, so that little is copied."""
        count = int(is_open.sum())
        if count == len(is_open):
            return
        gaps, fillers = (~is_open[:count]).nonzero()[:, 0], is_open[count:].nonzero()[:, 0] + count
        rows = torch.arange(count, device=gaps.device).index_copy(0, gaps, fillers)
        self.scorer.keep(rows)
        self.sentences, self.limits, self.tokens = self.sentences[rows], self.limits[rows], self.tokens[rows]
        self.log_probs, self.finished_scores = self.log_probs[rows], self.finished_scores[rows]
