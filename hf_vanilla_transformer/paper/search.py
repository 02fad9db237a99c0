"""Beam search (§6.1)."""

from collections.abc import Callable

import torch
from torch import Tensor

MAX_EXTRA_LENGTH = 50  # An output is at most this much longer than its input.


def length_penalty(length: int, alpha: float = 0.6) -> float:
    """Of Wu et al. (2016). Every token lowers a log-probability, so without this short texts would win."""
    return ((5 + length) / 6) ** alpha


def beam_search(
    next_log_probs: Callable[[Tensor], Tensor],
    start: Tensor,
    end_id: int,
    max_length: int,
    beams: int = 4,
    penalty: Callable[[int], float] = length_penalty,
) -> list[int]:
    """The translation of one sentence with the best log-probability / penalty(length) that the search finds.

    next_log_probs: prefixes (beams, length) → the log-probability of each next token, (beams, vocabulary).
    start: the start token's id, of shape (1, 1). It is not part of the result.
    """
    prefixes, log_probs = start, torch.zeros(1, device=start.device)
    finished: list[tuple[float, list[int]]] = []  # Scores and tokens, best first.
    for length in range(1, max_length + 1):
        # Extend every prefix by every token. Of twice as many candidates as beams, at least half do not end.
        totals = log_probs[:, None] + next_log_probs(prefixes)
        log_probs, choices = totals.flatten().topk(2 * beams)
        parents, tokens = choices // totals.shape[1], choices % totals.shape[1]
        prefixes = torch.cat([prefixes[parents], tokens[:, None]], dim=1)

        # A candidate that ends is finished if it is among the best `beams`. The best of the others go on.
        ends = (tokens == end_id) | (length == max_length)
        for rank in ends[:beams].nonzero()[:, 0]:
            finished.append((float(log_probs[rank]) / penalty(length), prefixes[rank, 1:].tolist()))
        finished = sorted(finished, key=lambda hypothesis: -hypothesis[0])[:beams]
        prefixes, log_probs = prefixes[~ends][:beams], log_probs[~ends][:beams]

        # Stop early if the best prefix cannot win at any length, or would not now rank among the finished ones.
        if finished and length < max_length:
            leader = float(log_probs[0])
            cannot_win = leader / max(penalty(length), penalty(max_length)) <= finished[0][0]
            if cannot_win or (len(finished) == beams and leader / penalty(length) <= finished[-1][0]):
                break
    return finished[0][1]
