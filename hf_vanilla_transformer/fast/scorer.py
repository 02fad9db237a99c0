"""What a search asks about the next token, and the model's answer to it."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..model.scoring import log_mean
from ..paper.layers import LayerCache
from ..paper.transformer import Transformer


class Scorer(Protocol):
    """Anything that scores the next token for a batch of sentences. It may remember its earlier steps."""

    def next_log_probs(self, prefixes: Tensor) -> Tensor:
        """(sentences, beams, length) → (sentences, beams, vocabulary), which the search may overwrite."""

    def follow(self, parents: Tensor) -> None:
        """(sentences, beams): for each prefix of the next step, the beam of this step that it extends."""

    def keep(self, rows: Tensor) -> None:
        """Only these sentences go on, in this order."""


class BeamCache:
    """A `KeyValueCache` in storage that is allocated once. Without a `capacity` it holds the source."""

    def __init__(self, capacity: int | None = None) -> None:
        self.capacity = capacity
        self.length = 0
        self.storage: Tensor  # (keys and values, sentences, heads, capacity, d_k)

    @property
    def is_complete(self) -> bool:
        return self.capacity is None and self.length > 0

    def read(self) -> tuple[Tensor, Tensor]:
        keys, values = self.storage[:, :, :, : self.length]
        return keys, values

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        sentences, heads, count, d_k = keys.shape
        if not self.length:
            self.storage = keys.new_empty(2, sentences, heads, self.capacity or count, d_k)
        self.length += count
        all_keys, all_values = self.read()
        all_keys[:, :, -count:], all_values[:, :, -count:] = keys, values
        return all_keys, all_values

    def shrink(self, count: int, gaps: Tensor, fillers: Tensor) -> None:
        """Move the sentences at `fillers` to `gaps`, and keep the first `count`. The others are not copied."""
        if len(gaps):
            used = self.storage[:, :, :, : self.length]
            used.index_copy_(1, gaps, used.index_select(1, fillers))
        self.storage = self.storage[:, :count]


class CachedScorer:
    """Runs only the newest token of each beam through the decoder.

    The beams of a sentence go side by side, as if they were positions of one sequence. So the source's keys and values
    are projected once a sentence. Each step appends one key a beam, and nothing is ever reordered: a mask tells each
    beam which of the stored keys are its own ancestors.
    """

    def __init__(self, transformer: Transformer, source: Tensor, real: Tensor, beams: int, max_length: int) -> None:
        self.transformer = transformer
        self.normalises = beams > 1  # A lone beam has no rival, so logits will do. `generate()` processes those too.
        self.memory = transformer.encode(source, real)
        self.source_mask = real[:, None, None, :]
        self.caches = [(BeamCache(max_length * beams), BeamCache()) for _ in transformer.decoder.layers]
        self.ancestors = real.new_ones(len(source), 1, 1)  # (sentences, beams, stored keys)

    def next_log_probs(self, prefixes: Tensor) -> Tensor:
        decoder, (count, beams, length) = self.transformer.decoder, prefixes.shape
        newest = decoder.embed_tokens(prefixes[:, :, -1].reshape(-1, 1))
        states = decoder.decode(
            decoder.embed(newest, start=length - 1).view(count, beams, -1),
            self.memory,  # Only the first step reads it. After that the caches hold its keys and values.
            self.ancestors[:, None],
            self.source_mask,
            caches=[LayerCache(*pair) for pair in self.caches],
            need_weights=newest.is_cpu and count > 1,  # For so few queries a head, a CPU's fused kernel is the slower.
        )
        logits = self.transformer.projection(states).float()
        return torch.log_softmax(logits, dim=-1, out=logits) if self.normalises else logits

    def follow(self, parents: Tensor) -> None:
        count, beams = parents.shape
        inherited = self.ancestors[torch.arange(count, device=parents.device)[:, None], parents]
        own_key = torch.eye(beams, dtype=torch.bool, device=parents.device).expand(count, -1, -1)
        self.ancestors = torch.cat([inherited, own_key], dim=-1)

    def keep(self, rows: Tensor) -> None:
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
        origins = rows[moved]
        for pair in self.caches:
            for cache in pair:
                cache.shrink(len(rows), moved, origins)
        self.source_mask, self.ancestors = self.source_mask[rows], self.ancestors[rows]


class Ensemble:
    """The mean of several scorers' probabilities."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.scorers = scorers

    def next_log_probs(self, prefixes: Tensor) -> Tensor:
        return log_mean([scorer.next_log_probs(prefixes).log_softmax(dim=-1) for scorer in self.scorers])

    def follow(self, parents: Tensor) -> None:
        for scorer in self.scorers:
            scorer.follow(parents)

    def keep(self, rows: Tensor) -> None:
        for scorer in self.scorers:
            scorer.keep(rows)
