"""Which models the shortcuts here may serve: those whose modules and code they know.

The flat step and the chunked loss call no module. So a hook, a subclass, an adapter or an edit must switch them off.
After a change to the hashed code, make it in `decoding_step.py` or `chunked_loss.py` too, and then update the hash.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from ..model import encoder_decoder, losses, positions
from ..model.code_hash import source_hash
from ..model.modeling import VanillaTransformerModel
from ..model.translator import Translator
from ..paper import attention, embeddings, layers, loss, masks
from .dropout import FastDropout
from .stock import is_stock

DECODER_HASH = "04e5b747c3cb"
LOSS_HASH = "e3405c43a852"
# The classes that the flat step knows, by a module's name in its parent.
STOCK_CLASSES: dict[str, tuple[type, ...]] = {
    "embed_tokens": (nn.Embedding,),
    "table": (nn.Embedding,),
    "embed_positions": (positions.PositionalEncoding, positions.LearnedPositions, positions.NoPositions),
    "dropout": (nn.Dropout, FastDropout),
    "layers": (nn.ModuleList,),
    "feed_forward": (layers.FeedForward,),
    "activation": (nn.ReLU, nn.GELU, nn.SiLU),
    **dict.fromkeys(("self_attn", "cross_attn"), (attention.MultiHeadAttention,)),
    **dict.fromkeys(("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"), (nn.Linear,)),
    **dict.fromkeys(("self_attn_norm", "cross_attn_norm", "feed_forward_norm"), (layers.AddAndNorm,)),
    **dict.fromkeys(("embed_norm", "final_norm"), (nn.LayerNorm, nn.Identity)),
}


def decoder_is_stock(model: Any) -> bool:
    """The encoder may be anything, because it is always called."""
    return (
        is_stock(model, Translator)
        and is_stock(model.model, VanillaTransformerModel)
        and is_stock(model.model.decoder, encoder_decoder.VanillaDecoder)
        and is_stock(model.lm_head, nn.Linear)
        and _children_are_stock(model.model.decoder, model.config.num_attention_heads)
        and not torch.is_autocast_enabled(model.lm_head.weight.device.type)
        and decoder_hash() == DECODER_HASH
    )


def changed_modules(model: Any) -> list[str]:
    """The names of those that a new model from the same config would not have: swapped, added or hooked ones."""
    with torch.device("meta"):
        classes = {name: type(module) for name, module in type(model)(model.config).named_modules()}
    return [name or "the model" for name, each in model.named_modules() if not is_stock(each, classes.get(name, type))]


def loss_is_stock(projection: nn.Module) -> bool:
    return is_stock(projection, nn.Linear) and loss_hash() == LOSS_HASH


def _children_are_stock(parent: nn.Module, heads: int) -> bool:
    return all(
        is_stock(module, *STOCK_CLASSES.get(name, (encoder_decoder.CheckpointedDecoderLayer,)))
        and vars(module).get("num_heads", heads) == heads
        and _children_are_stock(module, heads)
        for name, module in parent.named_children()
    )


def decoder_hash() -> str:
    classes = attention.MultiHeadAttention, layers.FeedForward, layers.AddAndNorm, layers.DecoderLayer
    forwards = encoder_decoder.VanillaDecoder.forward, VanillaTransformerModel.forward, Translator.forward
    return source_hash(
        *_methods(*classes),
        *(getattr(forward, "__wrapped__", None) for forward in forwards),  # Without transformers' decorator.
        attention.scaled_dot_product_attention,
        masks.hide_future,
        encoder_decoder.hide_future,
        embeddings.Sinusoids.forward,
        positions.PositionalEncoding.forward,
        encoder_decoder.VanillaStack.embed,
    )


def loss_hash() -> str:
    return source_hash(loss.smoothed_loss, losses.cross_entropy)


def _methods(*classes: type) -> Iterator[object]:
    return (method for each in classes for method in vars(each).values() if inspect.isfunction(method))
