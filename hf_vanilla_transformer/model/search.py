"""Beam search (§6.1). It finds what `generate()` finds, with the same layers, and does less work on the way."""

import math

import torch
from torch import Tensor

from .beam_cache import BeamCache
from .cache import LayerCache
from .cpu_kernels import top_k
from .translator import VanillaTransformerForConditionalGeneration


class BeamSearch:
    """Translates one batch. Each tensor has a row for every sentence that is still open; one beam is greedy search.

    limits: for each sentence, the most tokens to write.
    length_penalty: a finished hypothesis of n tokens scores its log-probability / n ** length_penalty.
    """

    def __init__(
        self,
        model: VanillaTransformerForConditionalGeneration,
        input_ids: Tensor,
        attention_mask: Tensor,
        *,
        beams: int,
        limits: Tensor,
        length_penalty: float,
        start_id: int,
        eos_id: int,
    ) -> None:
        self.decoder, self.projection = model.get_decoder(), model.lm_head
        self.beams, self.eos_id = beams, eos_id
        count, longest, device = len(input_ids), int(limits.max()), input_ids.device
        self.penalties = torch.tensor([n**length_penalty for n in range(1, longest + 1)], device=device)
        self.memory = model.get_encoder()(input_ids, attention_mask, return_dict=True).last_hidden_state
        self.caches = [(BeamCache(longest * beams), BeamCache()) for _ in self.decoder.layers]

        self.sentences = torch.arange(count, device=device)  # Which input each row is.
        self.limits = limits
        self.source_mask = attention_mask.bool()[:, None, None, :]
        # The search starts with one beam a sentence.
        self.tokens = input_ids.new_full((count, 1, 1), start_id)  # (sentences, beams, length)
        self.log_probs = torch.zeros(count, 1, device=device)  # (sentences, beams)
        self.ancestors = torch.ones(count, 1, 1, dtype=torch.bool, device=device)  # (sentences, beams, stored keys)
        self.finished_scores = torch.full((count, beams), -math.inf, device=device)  # The best so far, best first.
        self.best = input_ids.new_full((count, longest), -1)  # For every input, open or not.

    def run(self) -> list[list[int]]:
        """The best hypothesis for each input, without the start token."""
        while len(self.sentences):
            self._extend(self._next_log_probs())
            self._close(self._may_improve())
        return [[token for token in row if token >= 0] for row in self.best.tolist()]

    def _next_log_probs(self) -> Tensor:
        """(sentences, beams, vocabulary)"""
        count, beams, length = self.tokens.shape
        last = self.decoder.embed_tokens(self.tokens[:, :, -1].reshape(-1, 1))
        states = self.decoder.embed(last, start=length - 1).view(count, beams, -1)
        masks = self.ancestors[:, None], self.source_mask
        is_eager = states.is_cpu and count > 1  # For so few queries a head, equation 1 beats a CPU's fused kernel.
        for layer, caches in zip(self.decoder.layers, self.caches, strict=True):
            # Only the first step reads `memory`; after it the cache holds the source's keys and values.
            states, *_ = layer(states, self.memory, *masks, cache=LayerCache(*caches), need_weights=is_eager)
        logits = self.projection(self.decoder.final_norm(states)).float()
        return torch.log_softmax(logits, dim=-1, out=logits)

    def _extend(self, next_log_probs: Tensor) -> None:
        """Add one token. Of twice as many candidates as beams, at least half do not end."""
        length, vocabulary = self.tokens.shape[-1], next_log_probs.shape[-1]
        log_probs, choices = top_k(next_log_probs.add_(self.log_probs[..., None]).flatten(1), 2 * self.beams)
        parents, last = choices // vocabulary, choices % vocabulary
        rows = torch.arange(len(parents), device=parents.device)[:, None]
        tokens = torch.cat([self.tokens[rows, parents], last[..., None]], dim=-1)

        ends = (last == self.eos_id) | (self.limits[:, None] <= length)
        scores = torch.where(ends, log_probs / self.penalties[length - 1], -math.inf)
        self._record(tokens, scores[:, : self.beams])  # A candidate that would not have become a beam cannot finish.

        self.log_probs, kept = log_probs.masked_fill(ends, -math.inf).topk(self.beams)
        self.tokens = tokens[rows, kept]
        own_key = torch.eye(self.beams, dtype=torch.bool, device=rows.device).expand(len(rows), -1, -1)
        self.ancestors = torch.cat([self.ancestors[rows, parents[rows, kept]], own_key], dim=-1)

    def _record(self, tokens: Tensor, scores: Tensor) -> None:
        top_scores, top = scores.max(dim=1)
        better = (top_scores > self.finished_scores[:, 0]).nonzero()[:, 0]
        if len(better):  # A later hypothesis is longer, so it covers the earlier one.
            self.best[self.sentences[better], : tokens.shape[-1] - 1] = tokens[better, top[better], 1:]
        self.finished_scores = torch.cat([self.finished_scores, scores], dim=1).topk(self.beams).values

    def _may_improve(self) -> Tensor:
        """Whether each sentence is worth another step."""
        leader, penalty = self.log_probs[:, 0], self.penalties[self.tokens.shape[-1] - 2]
        # The rule of `generate()`: go on while the best beam, if it ended here, would be among the finished ones.
        competes = leader / penalty > self.finished_scores[:, -1]
        # Log-probability only falls, so a beam that loses even under the kindest penalty can never win.
        can_win = leader / torch.maximum(penalty, self.penalties[self.limits - 1]) > self.finished_scores[:, 0]
        return competes & can_win

    def _close(self, is_open: Tensor) -> None:
        """Drop finished sentences. The last open rows move into their places, so that little is copied."""
        count = int(is_open.sum())
        if count == len(is_open):
            return
        gaps, fillers = (~is_open[:count]).nonzero()[:, 0], is_open[count:].nonzero()[:, 0] + count
        for caches in self.caches:
            for cache in caches:
                cache.shrink(count, gaps, fillers)
        rows = torch.arange(count, device=gaps.device).index_copy(0, gaps, fillers)
        self.sentences, self.limits, self.source_mask = self.sentences[rows], self.limits[rows], self.source_mask[rows]
        self.tokens, self.log_probs, self.ancestors = self.tokens[rows], self.log_probs[rows], self.ancestors[rows]
        self.finished_scores = self.finished_scores[rows]
