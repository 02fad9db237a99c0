"""The encoder and the decoder: the paper's layers, with the arguments and the outputs that transformers expects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_outputs import BaseModelOutput, BaseModelOutputWithPastAndCrossAttentions
from transformers.utils import can_return_tuple

from ..batching import segment_ids
from ..paper.attention import MultiHeadAttention
from ..paper.embeddings import embedding_scale
from ..paper.layers import DecoderLayer, EncoderLayer, LayerCache
from ..paper.masks import as_attention_mask, hide_future, padding_mask
from .checks import check_ids, check_mask, is_free_to_read
from .code_hash import attention_is_edited
from .configuration import VanillaTransformerConfig
from .frozen import Int8Embedding
from .positions import positional_encoding
from .pretrained import VanillaTransformerPreTrainedModel
from .windows import hide_other_windows

HeadMask = Tensor | Sequence[Sequence[float]] | None  # (layers, heads): 1 keeps a head, and 0 switches it off.
ATTENTION_CLASSES: dict[str, type[MultiHeadAttention]] = {}


def register_attention(attention: type[MultiHeadAttention]) -> type[MultiHeadAttention]:
    """A class decorator. A config can then name the class as `self_attention_class` or `cross_attention_class`."""
    ATTENTION_CLASSES[attention.__name__] = attention
    return attention


def new_attention(name: str, config: VanillaTransformerConfig) -> MultiHeadAttention:
    if name not in ATTENTION_CLASSES:
        raise ValueError(
            f"This model's attention is the class {name}, which is not registered. "
            "First import the file that defines it under @register_attention."
        )
    return ATTENTION_CLASSES[name](config.d_model, config.num_attention_heads, config.attention_dropout)


class CheckpointedEncoderLayer(GradientCheckpointingLayer, EncoderLayer):
    """After `gradient_checkpointing_enable()`, it runs again in the backward pass instead of keeping its states."""


class CheckpointedDecoderLayer(GradientCheckpointingLayer, DecoderLayer):
    """Likewise for the decoder."""


class VanillaStack(VanillaTransformerPreTrainedModel):
    """The parts that both stacks have: embeddings, positions and N layers."""

    input_prefix = ""  # How the model's caller names this stack's arguments.

    def __init__(self, config: VanillaTransformerConfig, vocab_size: int, layer: Any, depth: int, d_ff: int) -> None:
        super().__init__(config)
        options = dict(
            attention_dropout=config.attention_dropout,
            activation_dropout=config.activation_dropout,
            norm_first=config.norm_first,
            layer_norm_eps=config.layer_norm_eps,
            activation=config.activation_function,
        )
        sizes = config.d_model, config.num_attention_heads, d_ff, config.dropout
        norm = partial(nn.LayerNorm, config.d_model, config.layer_norm_eps)
        has_final_norm = config.norm_first if config.final_norm is None else config.final_norm

        self.embed_tokens: Any = (Int8Embedding if config.int8_tokens else nn.Embedding)(vocab_size, config.d_model)
        self.embed_scale = embedding_scale(config.d_model) if config.scale_embedding else 1.0
        layers = [layer(*sizes, **options) for _ in range(depth)]
        for each in layers:
            if config.self_attention_class:
                each.self_attn = new_attention(config.self_attention_class, config)
            if config.cross_attention_class and isinstance(each, DecoderLayer):
                each.cross_attn = new_attention(config.cross_attention_class, config)
        self.embed_positions = positional_encoding(config)
        self.dropout = nn.Dropout(config.dropout if config.embedding_dropout is None else config.embedding_dropout)
        self.layers = nn.ModuleList(layers)
        self.final_norm = norm() if has_final_norm else nn.Identity()  # Pre-norm layers need one.
        self.embed_norm = norm() if config.embedding_norm else None  # BERT has one.

    def look_up(self, input_ids: Tensor | None, inputs_embeds: Tensor | None, checks: bool = True) -> Tensor:
        """(batch, length) → (batch, length, d_model)"""
        prefix = self.input_prefix
        if input_ids is not None and inputs_embeds is None:
            if checks or is_free_to_read(input_ids):
                check_ids(input_ids, self.embed_tokens.weight.shape[0], f"{prefix}input_ids")
            tokens = self.embed_tokens(input_ids.long())
        elif inputs_embeds is not None and input_ids is None:
            tokens = inputs_embeds
        else:
            raise ValueError(f"Pass exactly one of {prefix}input_ids and {prefix}inputs_embeds.")
        if tokens.dim() != 3 or tokens.shape[1] == 0:
            raise ValueError(f"The input must be (batch, length), at least 1 long, not {tuple(tokens.shape[:-1])}.")
        return tokens

    def embed(self, tokens: Tensor, start: int = 0, mask: Tensor | None = None) -> Tensor:
        """Dropout(embedding × √d_model + position) (§3.4, §5.4)."""
        states = self.embed_positions(tokens * self.embed_scale, start, padding_mask(mask))
        return self.dropout(states if self.embed_norm is None else self.embed_norm(states))

    def layer_rows(self, head_mask: HeadMask, name: str, states: Tensor) -> Sequence[Tensor | None]:
        """Each layer's row of a head mask. A mask of (layers, batch, heads) gives each example its own."""
        layers, heads = len(self.layers), self.config.num_attention_heads
        if head_mask is None:
            return [None] * layers
        rows = torch.as_tensor(head_mask).to(states)
        if rows.shape not in ((layers, heads), (layers, len(states), heads)):
            raise ValueError(f"{name} must have shape ({layers}, {heads}), (layers, heads), not {tuple(rows.shape)}.")
        return rows.unbind()

    def avoids_fused_kernel(self, tokens: Tensor) -> bool:
        """PyTorch's kernel knows nothing of an edit to equation 1. On Apple's GPUs, some releases get it wrong."""
        return self.is_eager or tokens.is_mps or attention_is_edited()

    def is_on(self, name: str, argument: bool | None) -> bool:
        """A switch such as `output_attentions`: the argument if there is one, or else the config's value."""
        return bool(getattr(self.config, name) if argument is None else argument)


class VanillaEncoder(VanillaStack):
    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config, config.vocab_size, CheckpointedEncoderLayer, config.encoder_layers, config.d_ff)
        self.embed_segments = nn.Embedding(config.type_vocab_size, config.d_model) if config.type_vocab_size else None
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        token_type_ids: Tensor | None = None,
        head_mask: HeadMask = None,
        check_ids: bool = True,
    ) -> BaseModelOutput:
        keep_weights = self.is_on("output_attentions", output_attentions)
        keep_states = self.is_on("output_hidden_states", output_hidden_states)
        tokens = self.add_segments(self.look_up(input_ids, inputs_embeds, check_ids), input_ids, token_type_ids)
        check_mask(attention_mask, tokens.shape[0], tokens.shape[1], "attention_mask")
        mask, need_weights = as_attention_mask(attention_mask), keep_weights or self.avoids_fused_kernel(tokens)

        states, inputs, attentions = self.embed(tokens, 0, mask), [], []
        mask = hide_other_windows(mask, tokens, self.config.attention_window, self.config.opening_tokens)
        for layer, heads in zip(self.layers, self.layer_rows(head_mask, "head_mask", tokens), strict=True):
            if keep_states:
                inputs.append(states)
            states, weights = layer(states, mask, need_weights=need_weights, head_mask=heads)
            if keep_weights:
                attentions.append(weights)
        states = self.final_norm(states)
        return BaseModelOutput(
            last_hidden_state=states,
            hidden_states=(*inputs, states) if keep_states else None,
            attentions=tuple(attentions) if keep_weights else None,
        )

    def add_segments(self, tokens: Tensor, input_ids: Tensor | None, token_type_ids: Tensor | None) -> Tensor:
        """BERT adds a vector that tells the two texts of a pair apart."""
        if token_type_ids is not None:
            among = "the segment table (type_vocab_size)"
            check_ids(token_type_ids, max(1, self.config.type_vocab_size), "token_type_ids", among)
        if self.embed_segments is None:
            return tokens
        if token_type_ids is None and self.config.text_pairs and input_ids is not None:
            token_type_ids = segment_ids(input_ids, self.config)
        elif token_type_ids is None:
            token_type_ids = tokens.new_zeros(1, 1, dtype=torch.long)
        return tokens + self.embed_segments(token_type_ids)


class VanillaDecoder(VanillaStack):
    input_prefix = "decoder_"

    def __init__(self, config: VanillaTransformerConfig) -> None:
        d_ff = config.decoder_d_ff or config.d_ff
        super().__init__(config, config.target_vocab_size, CheckpointedDecoderLayer, config.decoder_layers, d_ff)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        inputs_embeds: Tensor | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        past_key_values: EncoderDecoderCache | None = None,
        head_mask: HeadMask = None,
        cross_attn_head_mask: HeadMask = None,
        check_ids: bool = True,
    ) -> BaseModelOutputWithPastAndCrossAttentions:
        """With a `cache` (or `past_key_values`, its older name), pass only the tokens that it has not seen."""
        if (memory := encoder_hidden_states) is None:
            raise ValueError("The decoder attends to the encoder's output. Pass it as encoder_hidden_states.")
        keep_weights = self.is_on("output_attentions", output_attentions)
        keep_states = self.is_on("output_hidden_states", output_hidden_states)
        cache = self._choose_cache(past_key_values if cache is None else cache, use_cache)
        start = 0 if cache is None else int(cache.get_seq_length())
        tokens = self.look_up(input_ids, inputs_embeds, check_ids)

        batch_size, length = tokens.shape[:2]
        key_count = length if cache is None else cache.get_mask_sizes(length, 0)[0]
        check_mask(attention_mask, batch_size, key_count, "decoder_attention_mask")
        check_mask(encoder_attention_mask, batch_size, memory.shape[1], "attention_mask")
        mask = hide_future(attention_mask, torch.arange(start, start + length, device=tokens.device), key_count)
        memory_mask, need_weights = (
            as_attention_mask(encoder_attention_mask),
            keep_weights or self.avoids_fused_kernel(tokens),
        )
        own_heads = self.layer_rows(head_mask, "decoder_head_mask", tokens)
        cross_heads = self.layer_rows(cross_attn_head_mask, "cross_attn_head_mask", tokens)

        states, inputs, attentions, cross_attentions = self.embed(tokens, start, attention_mask), [], [], []
        for index, layer in enumerate(self.layers):
            if keep_states:
                inputs.append(states)
            slots = None if cache is None else LayerCache(CacheSlot(cache, index, False), CacheSlot(cache, index, True))
            heads = dict(head_mask=own_heads[index], cross_head_mask=cross_heads[index])
            states, own, cross = layer(
                states, memory, mask, memory_mask, cache=slots, need_weights=need_weights, **heads
            )
            if keep_weights:
                attentions.append(own)
                cross_attentions.append(cross)
        states = self.final_norm(states)
        return BaseModelOutputWithPastAndCrossAttentions(
            last_hidden_state=states,
            cache=cache,
            hidden_states=(*inputs, states) if keep_states else None,
            attentions=tuple(attentions) if keep_weights else None,
            cross_attentions=tuple(cross_attentions) if keep_weights else None,
        )

    def suits_a_cache(self) -> bool:
        """A cached step shows a layer only the newest token. A changed layer may count on seeing them all."""
        return not attention_is_edited() and all(
            type(layer) is CheckpointedDecoderLayer
            and type(layer.self_attn) is type(layer.cross_attn) is MultiHeadAttention
            for layer in self.layers
        )

    def _choose_cache(self, cache: EncoderDecoderCache | None, use_cache: bool | None) -> EncoderDecoderCache | None:
        checkpoints = any(getattr(layer, "gradient_checkpointing", False) for layer in self.layers)
        if checkpoints and self.training and torch.is_grad_enabled():
            return None  # A checkpointed layer runs twice, and would add its keys twice.
        if use_cache is None:  # Neither training nor a traced graph has a next step to cache for.
            use_cache = self.config.use_cache and not self.training and not torch.compiler.is_compiling()
        if cache is None and use_cache:
            return EncoderDecoderCache(DynamicCache(), DynamicCache())
        if cache is not None and not isinstance(cache, EncoderDecoderCache):
            raise TypeError(f"The cache must be an EncoderDecoderCache, not a {type(cache).__name__}.")
        return cache


class CacheSlot:
    """One attention module's part of a transformers cache, as a `KeyValueCache`."""

    def __init__(self, cache: EncoderDecoderCache, layer: int, holds_source: bool) -> None:
        self.store = cache.cross_attention_cache if holds_source else cache.self_attention_cache
        self.completed, self.layer, self.holds_source = cache.is_updated, layer, holds_source

    @property
    def is_complete(self) -> bool:
        return self.holds_source and self.completed.get(self.layer, False)

    def read(self) -> tuple[Tensor, Tensor]:
        stored: Any = self.store.layers[self.layer]
        return stored.keys, stored.values

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self.holds_source:
            self.completed[self.layer] = True
        return self.store.update(keys, values, self.layer)
