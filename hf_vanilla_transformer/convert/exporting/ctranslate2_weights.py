"""Fills CTranslate2's description of a Transformer with a translator's weights.

Its ready-made Marian loader would zero the start token's embedding, so the description is filled directly.
"""

from typing import Any

import torch
from ctranslate2 import specs
from torch import Tensor, nn

from ...errors import UserError
from ...tasks.translation import Translator

ACTIVATIONS = {"relu": specs.Activation.RELU, "gelu": specs.Activation.GELU, "swish": specs.Activation.SWISH}


def transformer_spec(model: Translator) -> Any:
    config = model.config
    if config.activation_function not in ACTIVATIONS:
        raise UserError(f"CTranslate2 cannot express activation_function={config.activation_function!r}.")
    if config.type_vocab_size:
        raise UserError(f"CTranslate2 cannot express type_vocab_size={config.type_vocab_size}.")
    spec = specs.TransformerSpec.from_config(
        (config.encoder_layers, config.decoder_layers),
        config.num_attention_heads,
        pre_norm=True,
        no_final_norm=not isinstance(model.get_encoder().final_norm, nn.LayerNorm),
        activation=ACTIVATIONS[config.activation_function],
        layernorm_embedding=config.embedding_norm,
    )
    # Set afterwards: the engine runs a final norm after post-norm layers too, but the constructor would omit it.
    spec.encoder.pre_norm = spec.decoder.pre_norm = config.norm_first
    spec.config.layer_norm_epsilon = config.layer_norm_eps
    _fill_stack(spec.encoder, spec.encoder.embeddings[0], model.get_encoder())
    _fill_stack(spec.decoder, spec.decoder.embeddings, model.get_decoder())
    _fill_linear(spec.decoder.projection, model.lm_head)
    return spec


def _fill_stack(spec: Any, embeddings: Any, stack: Any) -> None:
    embeddings.weight = _array(stack.embed_tokens.weight)
    spec.scale_embeddings = stack.config.scale_embedding
    # CTranslate2's own sinusoids are not the paper's, so it gets ours as a table.
    positions = torch.arange(stack.config.max_position_embeddings)
    spec.position_encodings.encodings = _array(stack.embed_positions.encode(positions))
    if stack.embed_norm is not None:
        _fill_norm(spec.layernorm_embedding, stack.embed_norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        _fill_layer(layer_spec, layer)
    if isinstance(stack.final_norm, nn.LayerNorm):
        _fill_norm(spec.layer_norm, stack.final_norm)


def _fill_layer(spec: Any, layer: Any) -> None:
    attention = layer.self_attn
    _fill_linear(spec.self_attention.linear[0], attention.q_proj, attention.k_proj, attention.v_proj)
    _fill_linear(spec.self_attention.linear[1], attention.out_proj)
    _fill_norm(spec.self_attention.layer_norm, layer.self_attn_norm)
    if attention := getattr(layer, "cross_attn", None):
        _fill_linear(spec.attention.linear[0], attention.q_proj)
        _fill_linear(spec.attention.linear[1], attention.k_proj, attention.v_proj)
        _fill_linear(spec.attention.linear[2], attention.out_proj)
        _fill_norm(spec.attention.layer_norm, layer.cross_attn_norm)
    _fill_linear(spec.ffn.linear_0, layer.feed_forward.fc1)
    _fill_linear(spec.ffn.linear_1, layer.feed_forward.fc2)
    _fill_norm(spec.ffn.layer_norm, layer.feed_forward_norm)


def _fill_linear(spec: Any, *projections: nn.Linear) -> None:
    """Projections of the same input become one matrix."""
    spec.weight = _array(torch.cat([projection.weight for projection in projections]))
    if projections[0].bias is not None:
        spec.bias = _array(torch.cat([projection.bias for projection in projections]))


def _fill_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: Tensor) -> Any:
    """A copy, because CTranslate2 quantises in place."""
    return tensor.detach().float().cpu().numpy().copy()
