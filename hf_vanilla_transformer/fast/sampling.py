"""Draws each token by its probability, where a search would take the likeliest."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from .scorer import Scorer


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
        for row, real in zip(ids, mask.bool(), strict=True):
            source = tuple(row[real].tolist())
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
