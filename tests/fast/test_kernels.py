"""Each quicker route against the paper's plain one."""

import pytest
import torch
from hypothesis import given, strategies
from torch.nn import functional

from hf_vanilla_transformer import LoadedModel, UserError, fast_kernels, load, translate
from hf_vanilla_transformer.fast import chunked_loss, known_modules
from hf_vanilla_transformer.fast.decoding_step import explaining_compiler_errors
from hf_vanilla_transformer.fast.dropout import FastDropout
from hf_vanilla_transformer.model.code_hash import ATTENTION_HASH, attention_hash

from ..model.models import assert_close, batch, gradients, odd_settings, translator


def loss_and_gradients(model, inputs, **options):
    model.zero_grad()
    output = model(**inputs, **options)
    (3 * output.loss).backward()
    return output, gradients(model)


@given(odd_settings(), strategies.sampled_from([0.0, 0.1]), strategies.sampled_from([None, 17]))
def test_the_chunked_loss_and_its_gradients_equal_the_plain_ones(settings, smoothing, item_count):
    model = translator(**settings, label_smoothing=smoothing).train()
    inputs = batch([3] * 70, [9, 2] * 35) | {"num_items_in_batch": item_count}
    assert (inputs["labels"] != -100).sum() > chunked_loss.CPU_CHUNK_ROWS
    plain, plain_gradients = loss_and_gradients(model, inputs)
    fast, fast_gradients = loss_and_gradients(model, inputs, loss_only=True)
    assert fast.logits is None
    assert plain.logits is not None
    assert_close(fast.loss, plain.loss)
    assert_close(fast_gradients, plain_gradients, tolerance=1e-3)


@given(odd_settings(), strategies.sampled_from([7, 40]))
def test_the_fast_modules_give_the_papers_outputs_and_gradients(settings, length):
    model, inputs = translator(**settings).train(), batch([length, 4, 0]) | {"output_attentions": True}
    plain, plain_gradients = loss_and_gradients(model, inputs)
    with fast_kernels(model):
        assert type(model.get_encoder().dropout) is FastDropout
        fast, fast_gradients = loss_and_gradients(model, inputs)
    assert_close((fast.logits, fast.cross_attentions), (plain.logits, plain.cross_attentions))
    assert_close(fast_gradients, plain_gradients, tolerance=1e-3)


def test_the_modules_are_stock_ones_before_and_after_even_an_error():
    model = translator()
    before = [type(module) for module in model.modules()]
    assert {kind for kind in before if issubclass(kind, torch.nn.Linear | torch.nn.Dropout)} == {
        torch.nn.Linear,
        torch.nn.Dropout,
    }
    with pytest.raises(KeyError), fast_kernels(model), fast_kernels(model):
        raise KeyError
    assert [type(module) for module in model.modules()] == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_dynamic_quantisation_converts_every_layer_and_still_translates(translator_folder, pairs):
    loaded, texts = load(translator_folder, device="cpu"), [english for english, _ in pairs[:20]]
    quantised = torch.ao.quantization.quantize_dynamic(loaded.model, {torch.nn.Linear})
    assert not any(isinstance(module, torch.nn.Linear) for module in quantised.modules())
    found = translate(LoadedModel("translation", quantised, loaded.tokenizer), texts)
    assert sum(map(str.__eq__, found, translate(loaded, texts))) >= 17


def test_the_chunked_loss_survives_a_right_token_whose_probability_underflows():
    projection = torch.nn.Linear(4, 9)
    states, labels = 500 * torch.randn(2, 5, 4), torch.randint(9, (2, 5))
    expected = functional.cross_entropy(projection(states).flatten(0, 1), labels.flatten(), label_smoothing=0.1)
    assert expected > 104  # exp(-104) is 0 in fp32.
    assert_close(chunked_loss.chunked_cross_entropy(states, projection, labels, 0.1, None), expected)


def test_a_batch_without_labels_has_no_loss_and_no_gradient():
    inputs = batch() | {"labels": torch.full((3, 4), -100)}
    output, found = loss_and_gradients(translator(), inputs, loss_only=True)
    assert output.loss == 0
    assert found
    assert not any(gradient.any() for gradient in found.values())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bf16_gradients_point_the_same_way_as_fp32_ones(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    model = translator(label_smoothing=0.1, init_std=0.1).train().to(device)
    inputs = {name: tensor.to(device) for name, tensor in batch([5] * 40, [6] * 40).items()}
    plain, exact = loss_and_gradients(model, inputs)
    with fast_kernels(model), torch.autocast(device, torch.bfloat16):
        fast, rounded = loss_and_gradients(model, inputs, loss_only=True)
    assert_close(fast.loss, plain.loss, tolerance=1e-2)
    exact, rounded = (torch.cat([gradient.flatten() for gradient in each.values()]) for each in (exact, rounded))
    assert functional.cosine_similarity(exact, rounded, dim=0) > 0.99


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    output = FastDropout(rate)(torch.ones(400_001))
    dropped = (output == 0).float()
    assert dropped.mean() == pytest.approx(rate, abs=0.003)
    assert output.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    for distance in (1, 2, 3):  # Four neighbours come from one random number.
        assert (dropped[distance:] * dropped[:-distance]).mean() == pytest.approx(rate**2, abs=0.004)


def test_the_hashes_are_those_of_the_code():
    """If this fails, every model takes the slow route. `fast/known_modules.py` says what to do."""
    assert (known_modules.decoder_hash(), known_modules.loss_hash()) == (
        known_modules.DECODER_HASH,
        known_modules.LOSS_HASH,
    )
    assert attention_hash() == ATTENTION_HASH


@given(odd_settings(), strategies.sampled_from(["sinusoidal", "learned", "none"]), strategies.booleans())
def test_every_model_that_a_config_describes_takes_the_fast_routes(settings, positions, embedding_norm):
    model = translator(**settings, positions=positions, embedding_norm=embedding_norm, activation_function="swish")
    assert known_modules.decoder_is_stock(model)
    with fast_kernels(model):
        assert known_modules.decoder_is_stock(model)
        assert known_modules.loss_is_stock(model.lm_head)


def test_a_missing_triton_is_explained():
    error = getattr(pytest.importorskip("torch._inductor.exc"), "TritonMissing", None)
    if error is None:
        pytest.skip("this PyTorch reports it as any other failure of the compiler")
    with pytest.raises(UserError, match=r"on a GPU also Triton.*triton installation"), explaining_compiler_errors():
        raise error(None)
