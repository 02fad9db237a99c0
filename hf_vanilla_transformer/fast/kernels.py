"""Faster kernels for a training step, and help with compiling it. There is no new mathematics here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..model.encoder_decoder import CheckpointedDecoderLayer
from ..paper.attention import MultiHeadAttention, scaled_dot_product_attention
from ..paper.loss import IGNORED
from .dropout import FastDropout, is_plain_cpu
from .known_modules import DECODER_HASH, decoder_hash
from .stock import is_stock

MULTIPLE = 8  # It suits a GPU's tensor cores, and leaves few shapes.


def cpu_capabilities() -> Mapping[str, Any]:
    """Empty for a PyTorch that is too old to tell."""
    return getattr(torch.cpu, "get_capabilities", dict)()


def attention_kernel(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    if not _fused_is_slow(keys):
        return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, dropout)
    if mask is not None and not mask.any(dim=-1).all():  # Only equation 1 as written allows a query with no key.
        return scaled_dot_product_attention(queries, keys, values, mask, dropout)[0]
    # Transposed, (..., keys, queries): a softmax along rows as short as a sentence would not be vectorised.
    scores = (keys @ queries.mT).float().mul_(keys.shape[-1] ** -0.5)
    if mask is not None:
        scores += torch.where(mask.mT, 0.0, -torch.inf)
    return nn.functional.dropout(scores.softmax(dim=-2).to(values.dtype), dropout).mT @ values


def causal_kernel(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """A GPU's fastest kernels take no mask, and hide the future by themselves."""
    if _fused_is_slow(keys) or not keys.requires_grad:  # The promise of `only_causal_masks` covers training alone.
        return attention_kernel(queries, keys, values, mask, dropout)
    return nn.functional.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout, is_causal=True)


def _fused_is_slow(keys: Tensor) -> bool:
    """On a CPU, the fused kernel's backward pass is slow in half precision."""
    return keys.requires_grad and keys.dtype.itemsize == 2 and is_plain_cpu(keys)


@contextmanager
def fast_kernels(model: nn.Module) -> Iterator[None]:
    """Inside this, the model trains faster on a CPU. Afterwards its modules are the stock ones again."""
    with ExitStack() as stack:
        stack.enter_context(_with_kernel(model.modules(), attention_kernel))
        for parent in [*model.modules()]:
            for name, child in [*parent.named_children()]:
                if isinstance(child, nn.Dropout) and is_stock(child, nn.Dropout):
                    parent.add_module(name, FastDropout(child.p).train(child.training))
                    stack.callback(_restore_dropout, parent, name, child)
        yield


def _restore_dropout(parent: nn.Module, name: str, stock: nn.Dropout) -> None:
    if isinstance(fast := getattr(parent, name), FastDropout):
        stock.p = fast.p
        parent.add_module(name, stock.train(fast.training))


@contextmanager
def only_causal_masks(model: nn.Module) -> Iterator[None]:
    """For a caller whose training batches need no other mask in the decoder's self-attention."""
    layers = [layer for layer in model.modules() if is_stock(layer, CheckpointedDecoderLayer)]
    attentions = [layer.get_submodule("self_attn") for layer in layers] if decoder_hash() == DECODER_HASH else []
    with _with_kernel(attentions, causal_kernel):
        yield


@contextmanager
def _with_kernel(modules: Iterable[nn.Module], kernel: Callable[..., Tensor]) -> Iterator[None]:
    earlier = {module: module.kernel for module in modules if is_stock(module, MultiHeadAttention)}
    for module in earlier:
        module.kernel = kernel  # type: ignore[assignment]
    try:
        yield
    finally:
        for module, previous in earlier.items():
            module.kernel = previous


def in_few_shapes(batch: dict[str, Tensor], pad_id: int, most_length: int) -> dict[str, Tensor]:
    """Pads the rows and the lengths to a multiple. The added rows repeat the first, and have no labels."""
    fillers, spare = {"input_ids": pad_id, "attention_mask": 0, "labels": IGNORED}, -len(batch["labels"]) % MULTIPLE
    padded = {}
    for name, tensor in batch.items():
        first = torch.full_like(tensor[:1], IGNORED) if name == "labels" else tensor[:1]
        tensor = torch.cat([tensor, *[first] * spare])
        if tensor.ndim == 2 and not tensor.is_floating_point():  # A classifier's labels have no length.
            length = tensor.shape[1]
            tensor = nn.functional.pad(tensor, (0, min(-length % MULTIPLE, most_length - length)), value=fillers[name])
        padded[name] = tensor
    return padded
