"""Each block alone, against the paper's formula or PyTorch's own module."""

import math

import pytest
import torch
from torch import nn

from hf_vanilla_transformer import (
    DecoderLayer,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    PositionalEncoding,
    scaled_dot_product_attention,
)

from ..model.models import IMPLEMENTATIONS, assert_close, padded, sources, translator


def torch_attention_weights(ours):
    projections = (ours.q_proj, ours.k_proj, ours.v_proj)
    return {
        "in_proj_weight": torch.cat([projection.weight for projection in projections]),
        "in_proj_bias": torch.cat([projection.bias for projection in projections]),
        **ours.out_proj.state_dict(prefix="out_proj."),
    }


def copy_layer(ours, theirs):
    theirs.self_attn.load_state_dict(torch_attention_weights(ours.self_attn))
    theirs.linear1.load_state_dict(ours.feed_forward.fc1.state_dict())
    theirs.linear2.load_state_dict(ours.feed_forward.fc2.state_dict())
    norms = [ours.self_attn_norm, ours.feed_forward_norm]
    if isinstance(ours, DecoderLayer):
        theirs.multihead_attn.load_state_dict(torch_attention_weights(ours.cross_attn))
        norms.insert(1, ours.cross_attn_norm)
    for number, norm in enumerate(norms, start=1):
        getattr(theirs, f"norm{number}").load_state_dict(norm.state_dict())
    return theirs


def sinusoids(length, width):
    def entry(position, column):
        return (math.cos if column % 2 else math.sin)(position / 10000 ** (column // 2 * 2 / width))

    return torch.tensor([[entry(position, column) for column in range(width)] for position in range(length)])


def future(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def test_attention_on_numbers_worked_by_hand():
    query, key = torch.tensor([[2.0, 0, 0, 0]]), torch.tensor([[math.log(3), 0, 0, 0], [0, 1, 0, 0], [9, 9, 9, 9]])
    value = torch.tensor([[4.0], [8.0], [100.0]])
    output, weights = scaled_dot_product_attention(query, key, value, mask=torch.tensor([1, 1, 0]))
    assert_close(weights, torch.tensor([[0.75, 0.25, 0]]))
    assert_close(output, torch.tensor([[5.0]]))


@pytest.mark.parametrize("need_weights", [True, False])
def test_multi_head_attention_matches_pytorchs(need_weights):
    ours, theirs = MultiHeadAttention(15, 3), nn.MultiheadAttention(15, 3, batch_first=True)
    theirs.load_state_dict(torch_attention_weights(ours))
    query, key, value = torch.randn(2, 4, 15), torch.randn(2, 6, 15), torch.randn(2, 6, 15)
    real = padded([6, 3]) != 0
    expected, expected_weights = theirs(query, key, value, key_padding_mask=~real, average_attn_weights=False)
    output, weights = ours(query, key, value, real, need_weights=need_weights)
    assert_close(output, expected)
    if need_weights:
        assert_close(weights, expected_weights)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match=r"d_model \(10\).*num_heads \(3\)"):
        MultiHeadAttention(10, 3)


@pytest.mark.parametrize("width", [8, 15])
def test_positions_are_interleaved_sinusoids(width):
    embeddings = torch.randn(2, 300, width)
    assert_close(PositionalEncoding(width)(embeddings), embeddings + sinusoids(300, width))


def test_feed_forward_is_equation_2():
    block, states = FeedForward(5, 7), torch.randn(2, 3, 5)
    hidden = (states @ block.fc1.weight.T + block.fc1.bias).clamp(min=0)
    assert_close(block(states), hidden @ block.fc2.weight.T + block.fc2.bias)


@pytest.mark.parametrize("norm_first", [False, True])
def test_layers_match_pytorchs_and_the_decoders_is_causal_unasked(norm_first):
    sizes, options = (15, 3, 19, 0.0), {"norm_first": norm_first}
    source, target = torch.randn(2, 6, 15), torch.randn(2, 4, 15)
    encoder, decoder = EncoderLayer(*sizes, **options), DecoderLayer(*sizes, **options)
    their_encoder = copy_layer(encoder, nn.TransformerEncoderLayer(*sizes, batch_first=True, **options))
    their_decoder = copy_layer(decoder, nn.TransformerDecoderLayer(*sizes, batch_first=True, **options))
    assert_close(encoder(source)[0], their_encoder(source))
    assert_close(decoder(target, source)[0], their_decoder(target, source, tgt_mask=future(4)))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("norm_first", [False, True])
def test_the_model_matches_torch_nn_transformer(norm_first, implementation):
    model = translator(norm_first=norm_first, final_norm=True, attn_implementation=implementation)
    theirs = nn.Transformer(15, 3, 2, 3, 19, dropout=0.0, batch_first=True, norm_first=norm_first)
    for our_stack, their_stack in [(model.get_encoder(), theirs.encoder), (model.get_decoder(), theirs.decoder)]:
        their_stack.norm.load_state_dict(our_stack.final_norm.state_dict())
        for our_layer, their_layer in zip(our_stack.layers, their_stack.layers, strict=True):
            copy_layer(our_layer, their_layer)

    matrix = model.get_input_embeddings().weight
    inputs, target = sources(), padded([5, 5, 5])
    padding = inputs["attention_mask"] == 0
    embedded = (matrix[ids] * math.sqrt(15) + sinusoids(ids.shape[1], 15) for ids in (inputs["input_ids"], target))
    states = theirs(*embedded, tgt_mask=future(5), src_key_padding_mask=padding, memory_key_padding_mask=padding)
    assert_close(model(**inputs, decoder_input_ids=target).logits, states @ matrix.T)
