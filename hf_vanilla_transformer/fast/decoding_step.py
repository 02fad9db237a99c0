"""One decoding step as a function of tensors. It reads nothing back, so it can be compiled or captured on a GPU.

A small model's step is mostly the overhead of its calls, and modules make several times as many as are needed.
This calls none of them, so it serves only a decoder that `known_modules.py` knows to be unchanged.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import UserError, option
from ..paper.attention import scaled_dot_product_attention
from ..paper.embeddings import embedding_scale
from ..paper.layers import DecoderLayer


class Memory(NamedTuple):
    """What a step attends to. Each layer has its keys and values as (2, sentences, heads, keys, d_k)."""

    source: Sequence[Tensor]
    source_mask: Tensor  # (sentences, 1, 1, keys): 0 where a key is visible, and −∞ where not.
    target: Sequence[Tensor]
    target_mask: Tensor  # (sentences, 1, beams, keys)
    slots: Tensor | slice  # Which of the target's keys this step writes: one for each beam.
    logits: Tensor | None = None  # Where to write them. So large a tensor would come as new pages at every step.


# Each beam's newest token, (sentences × beams,), its position and the memory → logits, (sentences × beams, vocabulary).
Step = Callable[[Tensor, int, Memory], Tensor]


def step_of(decoder: Any, projection: nn.Linear, longest: int, compiles: bool) -> Step:
    flat = FlatDecoder(decoder, projection)
    positions = decoder.embed_positions.encode(torch.arange(longest, device=flat.tokens.device)).to(flat.tokens)
    run = _compiled(flat.tokens.is_cuda) if compiles else FlatDecoder.step
    return lambda ids, position, memory: run(flat, ids, positions[position], memory)


class FlatDecoder:
    """The weights of a decoder and its projection, and what those modules compute without dropout."""

    def __init__(self, decoder: Any, projection: nn.Linear) -> None:
        self.tokens = decoder.embed_tokens.weight
        # The decoder of `paper/` has none of these three settings.
        self.scale = getattr(decoder, "embed_scale", embedding_scale(self.tokens.shape[1]))
        self.first_norm, self.last_norm = (_norm(getattr(decoder, name, None)) for name in ("embed_norm", "final_norm"))
        self.layers, self.projection = [FlatLayer(layer) for layer in decoder.layers], _joined(projection)

    def step(self, ids: Tensor, position: Tensor, memory: Memory) -> Tensor:
        states = _normalised(torch.embedding(self.tokens, ids) * self.scale + position, self.first_norm)
        for layer, source, target in zip(self.layers, memory.source, memory.target, strict=True):
            states = layer.step(states, source, target, memory)
        return _product(_normalised(states, self.last_norm), *self.projection, out=memory.logits)


class FlatLayer:
    """States are (sentences × beams, d_model). The three sublayers count from 0."""

    def __init__(self, layer: DecoderLayer) -> None:
        own, cross, feed_forward = layer.self_attn, layer.cross_attn, layer.feed_forward
        self.inputs = _joined(own.q_proj, own.k_proj, own.v_proj), _joined(cross.q_proj), _joined(feed_forward.fc1)
        self.outputs = _joined(own.out_proj), _joined(cross.out_proj), _joined(feed_forward.fc2)
        norms = layer.self_attn_norm, layer.cross_attn_norm, layer.feed_forward_norm
        self.norms = [_norm(norm) for norm in norms]
        self.norm_first, self.activation = [norm.norm_first for norm in norms], feed_forward.activation

    def step(self, states: Tensor, source: Tensor, target: Tensor, memory: Memory) -> Tensor:
        _, sentences, heads, _, d_k = target.shape
        new = self._enter(0, states).view(sentences, -1, 3, heads, d_k).permute(2, 0, 3, 1, 4)
        target[:, :, :, memory.slots] = new[1:]
        states = self._leave(0, states, _attend(new[0], target, memory.target_mask))
        queries = self._enter(1, states).view(sentences, -1, heads, d_k).transpose(1, 2)
        states = self._leave(1, states, _attend(queries, source, memory.source_mask))
        return self._leave(2, states, self.activation.forward(self._enter(2, states)))

    def _enter(self, sublayer: int, states: Tensor) -> Tensor:
        states = _normalised(states, self.norms[sublayer]) if self.norm_first[sublayer] else states
        return _product(states, *self.inputs[sublayer])

    def _leave(self, sublayer: int, states: Tensor, inner: Tensor) -> Tensor:
        states = _product(inner, *self.outputs[sublayer]).add_(states)
        return states if self.norm_first[sublayer] else _normalised(states, self.norms[sublayer])


def _attend(queries: Tensor, stored: Tensor, mask: Tensor) -> Tensor:
    """(sentences, heads, beams, d_k) → (sentences × beams, d_model)"""
    if queries.is_mps:  # There the fused kernel misreads strided inputs (pytorch issues 163597 and 181133).
        heads, _ = scaled_dot_product_attention(queries, stored[0], stored[1], mask == 0)
    else:
        heads = nn.functional.scaled_dot_product_attention(queries, stored[0], stored[1], mask)
    return heads.transpose(1, 2).flatten(0, 1).flatten(1)


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor | None = None) -> Tensor:
    """For so few rows, a compiler's own loop is faster than a library's product, and fuses with its neighbours."""
    if not torch.compiler.is_compiling():
        return nn.functional.linear(inputs, weight, bias, out=out)  # type: ignore[call-arg]
    rows = [(weight * row).sum(dim=-1) for row in inputs]  # These become one loop, which reads each weight once.
    return torch.stack([row if bias is None else row + bias for row in rows])


def _joined(*modules: nn.Linear) -> tuple[Tensor, Tensor | None]:
    """Projections of the same input become one product."""
    if len(modules) == 1:
        return modules[0].weight, modules[0].bias
    return torch.cat([each.weight for each in modules]), torch.cat([each.bias for each in modules])


def _norm(module: nn.Module | None) -> Sequence[Any]:
    return (module.normalized_shape, module.weight, module.bias, module.eps) if isinstance(module, nn.LayerNorm) else ()


def _normalised(states: Tensor, norm: Sequence[Any]) -> Tensor:
    return torch.layer_norm(states, *norm) if norm else states


@contextmanager
def explaining_compiler_errors() -> Iterator[None]:
    from torch._dynamo import exc

    try:
        yield
    # Since PyTorch 2.7, a missing Triton raises another subclass of the first.
    except getattr(exc, "ShortenTraceback", exc.BackendCompilerFailed) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"Compiling failed. It needs a C++ compiler, and on a GPU also Triton. Install what is missing, or leave "
            f"out {option('compile')}. {cause}"
        ) from error


@cache
def _compiled(on_cuda: bool) -> Callable[..., Tensor]:
    """One graph serves every length. A GPU replays a CUDA graph for each of the few shapes."""
    options: Any = {"triton.cudagraphs": True} if on_cuda else {"cpp_wrapper": True}
    # Each model's sizes get a graph of their own, because one with dynamic sizes is slower than no graph.
    # No `fullgraph`: past PyTorch's limit on recompiles it would raise, where this runs uncompiled.
    return explaining_compiler_errors()(torch.compile(FlatDecoder.step, dynamic=False, options=options))
