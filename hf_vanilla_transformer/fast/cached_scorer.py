"""The next token's scores from the flat step, with the keys and values that it attends to."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .decoding_step import Memory, step_of

BLOCK = 16  # Steps that the cache has room for at first. A compiled step's source is padded to a multiple of it.


class CachedScorer:
    """Runs only the newest token of each beam through the decoder.

    The beams of a sentence go side by side, as if they were positions of one sequence. So the source's keys and values
    are projected once a sentence. Each step stores one key a beam, and nothing is ever reordered: a mask tells each
    beam which of the stored keys are its own ancestors.

    memory: the encoder's output, and `visible` its mask.
    compiles: whether a lone sentence goes through the compiled step, which wants the same shapes at every step.
    """

    def __init__(
        self,
        decoder: Any,
        projection: nn.Linear,
        memory: Tensor,
        visible: Tensor,
        beams: int,
        longest: int,
        compiles: bool = False,
    ) -> None:
        self.beams, self.compiles, self.device = beams, compiles and len(memory) == 1, memory.device
        self.step = step_of(decoder, projection, longest, self.compiles)
        if self.compiles:
            spare = -memory.shape[1] % BLOCK
            memory, visible = nn.functional.pad(memory, (0, 0, 0, spare)), nn.functional.pad(visible, (0, spare))
        cross: list[Any] = [layer.cross_attn for layer in decoder.layers]
        self.source = [torch.stack([each.split_heads(f(memory)) for f in (each.k_proj, each.v_proj)]) for each in cross]
        self.source_mask = self._as_mask(np.where(visible.cpu()[:, None], 0, -math.inf))
        self.target = [stored[..., :0, :] for stored in self.source]
        self.logits = memory.new_empty(len(memory) * beams, len(projection.weight))
        self.ancestors = np.empty((len(memory), 1, 0), np.float32)  # The mask, as (sentences, beams, keys).

    def next_log_probs(self, prefixes: np.ndarray) -> Tensor:
        count, beams, length = prefixes.shape
        newest = prefixes[:, :, -1]
        if self.compiles and beams < self.beams:  # The first step has one beam, and must look like the others.
            newest, self.ancestors = newest.repeat(self.beams, axis=1), self.ancestors.repeat(self.beams, axis=1)
        ids = torch.from_numpy(newest.flatten()).to(self.device)
        logits = self.step(ids, length - 1, self._memory(length))[: count * beams].view(count, beams, -1).float()
        # A lone beam has no rival, so logits will do. `generate()` processes those too.
        return torch.log_softmax(logits, dim=-1, out=logits) if self.beams > 1 else logits

    def follow(self, parents: np.ndarray) -> None:
        self.ancestors = self.ancestors[np.arange(len(parents))[:, None], parents]

    def keep(self, rows: np.ndarray) -> None:
        """The search moves few rows, and only those are copied."""
        gaps = np.flatnonzero(rows != np.arange(len(rows)))
        if len(gaps):
            places, origins = (torch.from_numpy(each).to(self.device) for each in (gaps, rows[gaps]))
            for stored in self.source + self.target:
                stored[:, places] = stored[:, origins]
        self.source, self.target = ([each[:, : len(rows)] for each in side] for side in (self.source, self.target))
        self.source_mask = self.source_mask[rows]
        self.ancestors = self.ancestors[rows]

    def _memory(self, length: int) -> Memory:
        """With a free slot for each beam's new key, which that beam alone sees."""
        first, end = (length - 1) * self.beams, length * self.beams
        if end > (room := self.ancestors.shape[-1]):
            more = max(room, BLOCK * self.beams)
            self.target = [nn.functional.pad(stored, (0, 0, 0, more)) for stored in self.target]
            self.ancestors = np.pad(self.ancestors, ((0, 0), (0, 0), (0, more)), constant_values=-math.inf)
        beams = np.arange(self.ancestors.shape[1])
        self.ancestors[:, beams, first + beams] = 0
        if not self.compiles:
            mask, written = self._as_mask(self.ancestors[..., :end]), slice(first, first + len(beams))
            target, logits = [each[..., :end, :] for each in self.target], self.logits[: len(mask) * len(beams)]
            return Memory(self.source, self.source_mask, target, mask, written, logits)
        slots = torch.from_numpy(first + beams).to(self.device)
        memory = Memory(self.source, self.source_mask, self.target, self._as_mask(self.ancestors), slots)
        for tensor in (*self.source, *self.target, memory.source_mask, memory.target_mask):
            torch._dynamo.maybe_mark_dynamic(tensor, 3)  # The number of keys.
        for stored in self.target if self.device.type == "cuda" else ():  # Or a CUDA graph could not write to it.
            torch._dynamo.mark_static_address(stored, guard=False)
        return memory

    def _as_mask(self, mask: np.ndarray) -> Tensor:
        return torch.from_numpy(mask[:, None].copy()).to(self.source[0])
