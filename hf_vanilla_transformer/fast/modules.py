"""Faster subclasses of the paper's modules, and the switch that puts them in their place for a while."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..model.embeddings import PositionalEncoding
from ..paper.attention import MultiHeadAttention
from ..paper.layers import DecoderLayer
from .kernels import is_plain_cpu, linear, prefers_onednn

SHORT_ROW = 32  # Keys. Fewer cannot fill a CPU's vector registers.


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class ThriftyDropout(nn.Dropout):
    """Cuts each 64-bit random number into four draws. PyTorch makes one per element, on a single thread."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return input
        if self.p == 1 or not is_plain_cpu(input):
            return super().forward(input)
        count = input.numel()
        draws = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[:count].view(input.shape).ge_(min(math.ceil((self.p - 0.5) * 2**16), 2**15 - 1))
        scale = input.new_ones(()) / (1 - self.p)
        if scale.itemsize == 2:  # 0 or 1 times the scale's bits is the mask already, with no slow cast.
            return input * kept.mul_(scale.view(torch.int16)).view(input.dtype)
        return input * kept.to(input.dtype).mul_(scale)


class ShortRowAttention(MultiHeadAttention):
    """On a CPU, the fused kernel trains slowly on few keys and in half precision. Separate products are faster."""

    is_causal = False  # Set by `only_causal_masks`.

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        is_short, is_half = keys.shape[-2] < SHORT_ROW, keys.dtype.itemsize == 2
        if not (need_weights or (self.training and (is_short or is_half))) or not is_plain_cpu(keys):
            if self.is_causal and self.training and not need_weights:  # The fastest fused kernels take no mask.
                fused = nn.functional.scaled_dot_product_attention
                return fused(queries, keys, values, dropout_p=self.dropout, is_causal=True), None
            return super().attend(queries, keys, values, mask, need_weights)
        scores = (queries / math.sqrt(queries.shape[-1])) @ keys.transpose(-2, -1)
        if mask is not None:  # Adding needs no work in the backward pass, where filling would.
            sees_a_key = mask.any(dim=-1, keepdim=True)
            scores = scores + torch.where(sees_a_key & ~mask, -math.inf, 0.0).to(scores.dtype)
        if is_short and scores.requires_grad:  # With the keys first, many rows are worked side by side.
            weights = scores.movedim(-1, 0).softmax(dim=0).movedim(0, -1)
        else:
            weights = scores.softmax(dim=-1)
        if mask is not None and not sees_a_key.all():
            weights = weights * sees_a_key.to(scores.dtype)
        # Dropout follows the memory layout, which must not differ when checkpointing runs this again.
        kept = nn.functional.dropout(weights.contiguous(), self.dropout) if self.training and self.dropout else weights
        return kept @ values, weights


class HalfPrecisionPositions(PositionalEncoding):
    """Under autocast on a CPU, starts the residual stream in half precision, which saves a cast at every layer."""

    def forward(self, embeddings: Tensor, start: int = 0, real: Tensor | None = None) -> Tensor:
        states = super().forward(embeddings, start, real)
        is_cast = torch.is_autocast_enabled("cpu") and is_plain_cpu(states)
        return states.to(torch.get_autocast_dtype("cpu")) if is_cast else states


def faster_classes() -> dict[type[nn.Module], type[nn.Module]]:
    classes = [ThriftyDropout, ShortRowAttention, HalfPrecisionPositions, *([OneDnnLinear] if prefers_onednn() else [])]
    return {faster.__bases__[0]: faster for faster in classes}


@contextmanager
def fast_kernels(model: nn.Module) -> Iterator[None]:
    """Inside this, the model trains and runs faster on a CPU. Afterwards its modules are the stock ones again."""
    faster = faster_classes()
    stock = [(module, type(module)) for module in model.modules() if type(module) in faster]
    for module, kind in stock:
        module.__class__ = faster[kind]
    try:
        yield
    finally:
        for module, kind in stock:
            module.__class__ = kind


@contextmanager
def only_causal_masks(model: nn.Module) -> Iterator[None]:
    """With `fast_kernels`, for a caller whose training batches need no other mask in the decoder's self-attention."""
    attentions = [module.self_attn for module in model.modules() if isinstance(module, DecoderLayer)]
    for attention in attentions:
        vars(attention)["is_causal"] = True
    try:
        yield
    finally:
        for attention in attentions:
            del vars(attention)["is_causal"]
