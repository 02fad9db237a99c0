import dataclasses
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from hf_vanilla_transformer import VanillaTransformerConfig, VanillaTransformerForConditionalGeneration, load
from hf_vanilla_transformer.data.batches import TokenBatches, encode_labelled, encode_pairs
from hf_vanilla_transformer.fast.kernels import fast_kernels
from hf_vanilla_transformer.training.recipe import Recipe
from hf_vanilla_transformer.training.settings import Settings
from hf_vanilla_transformer.training.step import Learner, own_accelerator
from hf_vanilla_transformer.training.translation import Translation

CPU = torch.device("cpu")


def plan(rows=29_000, **options):
    """The settings for a corpus of this many pairs, of 16 tokens each."""
    task = Translation(
        SimpleNamespace(training=SimpleNamespace(rows=range(rows)), text_bytes=140 * rows, back_tag=None)
    )
    task.forward = SimpleNamespace(style=SimpleNamespace(prose=False), has_two_languages=True)
    recipe, encoded = Recipe(task, options, CPU), SimpleNamespace(rows=range(rows), lengths=np.full(rows, 16))
    config = VanillaTransformerConfig.from_preset(recipe.settings.preset)
    recipe.fit_to_model(config)
    recipe.fit_to_tokens(encoded, config.d_model)
    recipe.regularise(encoded)
    recipe.fit_to_batches(max(1, 16 * rows // recipe.settings.batch_tokens), config.d_model)
    return recipe.settings


@pytest.mark.parametrize(
    ("preset", "d_model", "steps", "averaged", "dropout"),
    [({}, 512, 100_000, 5, 0.1), ({"preset": "big"}, 1024, 300_000, 20, 0.3)],
)
def test_the_papers_recipe_has_the_papers_values(preset, d_model, steps, averaged, dropout):
    settings = plan(recipe="paper", **preset)
    assert (settings.vocab_size, settings.batch_tokens, settings.max_steps) == (37_000, 25_000, steps)
    assert (settings.dropout, settings.subword_dropout, settings.token_dropout) == (dropout, 0, 0)
    assert (settings.adversarial_norm, settings.piece_sharing) == (0, False)
    assert sum(map(settings.is_averaged, range(1, steps + 1))) == averaged
    for step in (1, 100, 4000, 4001, steps):
        assert settings.rate_at(step) == pytest.approx(d_model**-0.5 * min(step**-0.5, step * 4000**-1.5))


@pytest.mark.parametrize(
    ("options", "warmup"),
    [
        ({"max_steps": 60}, 30),
        ({"max_steps": 200}, 100),
        ({"max_steps": 1200, "optimizer": "adam"}, 200),
        ({"max_steps": 600, "recipe": "thorough"}, 100),
        ({"max_steps": 200, "warmup_steps": 5}, 5),
    ],
)
def test_a_short_run_warms_up_long_enough_for_the_encoder_to_learn(options, warmup):
    assert plan(**options).warmup_steps == warmup


def test_the_defaults_grow_with_the_corpus_and_always_leave_warm_up():
    plans = [plan(rows) for rows in (300, 29_000, 4_500_000)]
    for name in ("batch_tokens", "max_steps"):
        small, middle, large = (getattr(settings, name) for settings in plans)
        assert small < middle < large
    for settings in plans:
        assert settings.warmup_steps < settings.max_steps / 4
        assert 0 < settings.rate_at(settings.max_steps) < settings.learning_rate / 100


def test_the_vocabulary_grows_with_the_corpus_and_piece_sharing_allows_a_large_one():
    sizes = [plan(rows, piece_sharing=False).vocab_size for rows in (300, 4000, 29_000, 4_500_000)]
    assert sizes == [1000, 2000, 6000, 32_000]
    assert plan(4000).vocab_size == plan(29_000, piece_sharing=True).vocab_size == 16_000


def test_a_translator_is_held_back_more_the_more_often_it_sees_each_pair():
    small, large, paper = plan(4000), plan(400_000), plan(4000, recipe="paper")
    assert small.dropout > large.dropout
    assert small.two_way_steps > large.two_way_steps == paper.two_way_steps == 0
    assert (small.optimizer, large.optimizer, paper.optimizer) == ("muon", "muon", "adam")
    assert plan(4000, dropout=0.0, optimizer="adam").dropout == 0


def step_by_hand(model, batch, adversarial_norm):
    model(**batch).loss.backward()
    if adversarial_norm:
        tokens = model.get_input_embeddings()(batch.pop("input_ids"))
        [slope] = torch.autograd.grad(model(inputs_embeds=tokens, **batch).loss, tokens)
        push = adversarial_norm * slope / slope.norm(dim=(1, 2), keepdim=True) / model.config.d_model**0.5
        model(inputs_embeds=tokens + push, **batch).loss.backward()


@pytest.mark.parametrize(
    ("task", "norm", "workers"),
    [("translation", 0, 1), ("translation", 0, 2), ("translation", 2, 1), ("classification", 2, 1)],
)
def test_our_steps_equal_plain_ones_however_they_divide_a_batch(request, monkeypatch, pairs, task, norm, workers):
    folder = request.getfixturevalue("translator_folder" if task == "translation" else "classifier_folder")
    if workers > 1:
        request.getfixturevalue("two_threads")
        monkeypatch.setattr("hf_vanilla_transformer.training.step.LEAST_TOKENS", 1)
    ours, plain = load(folder, device="cpu"), load(folder, device="cpu").model.train()
    for model in ours.model, plain:  # In fp32, Adam blows rounding errors up to the size of the tolerance.
        model.double()
    english, korean = zip(*pairs[:50], strict=True)
    table, rows = pa.table({"source": english, "target": korean[::-1], "text": english}), np.arange(50)
    if task == "translation":
        encoded = encode_pairs(table, rows, ours.tokenizer, ours.tokenizer, 99)
    else:
        encoded = encode_labelled(table, rows, ours.tokenizer, torch.arange(50) % 2, 99)
    settings = plan(max_steps=4, batch_tokens=48, precision="fp32", adversarial_norm=norm, warmup_steps=2)
    batches = TokenBatches(encoded, 48, settings.seed)
    # Eight passes a step, which is more than some batches have rows.
    settings = dataclasses.replace(settings, pass_tokens=6)
    with own_accelerator(CPU) as accelerator, fast_kernels(ours.model):
        learner = Learner(ours, settings, accelerator)
        assert learner.workers.count == workers
        for done, (data, rows) in enumerate(batches.epoch(0)[:4]):
            learner.step(done, data, rows)

    optimizer = torch.optim.Adam(plain.parameters(), betas=(0.9, 0.98), eps=1e-9)
    for step, (_, rows) in enumerate(batches.epoch(0)[:4], 1):
        optimizer.param_groups[0]["lr"] = settings.rate_at(step)
        step_by_hand(plain, encoded.batch(rows), norm)
        optimizer.step()
        optimizer.zero_grad()
    for (name, found), expected in zip(ours.model.named_parameters(), plain.parameters(), strict=True):
        if "k_proj.bias" not in name:  # Its true gradient is 0, and Adam blows rounding errors up to full steps.
            assert (found - expected).abs().mean() < 1e-6, name


@pytest.mark.parametrize(
    ("options", "workers"),
    [({}, 2), ({"r_drop": 3.0, "precision": "bf16"}, 2), ({"config": {"attention_dropout": 0.1}}, 1)],
    ids=str,
)
def test_threads_draw_the_dropout_that_passes_in_turn_would(tokenizer, pairs, two_threads, options, workers):
    fields = dict(d_model=16, d_ff=16, encoder_layers=1, decoder_layers=1, dropout=0.3) | options.get("config", {})
    config = VanillaTransformerConfig(vocab_size=len(tokenizer), num_attention_heads=2, **fields)
    model = VanillaTransformerForConditionalGeneration(config)
    table = pa.table(dict(zip(("source", "target"), zip(*pairs[:60], strict=True), strict=True)))
    encoded = encode_pairs(table, np.arange(60), tokenizer, tokenizer, 99)
    # At so low a learning rate, every step starts from the same weights.
    settings = Settings(max_steps=1, learning_rate=1e-60, batch_tokens=512, pass_tokens=512, **options)
    with own_accelerator(CPU) as accelerator, fast_kernels(model):
        learner = Learner(SimpleNamespace(model=model, config=config), settings, accelerator)
        assert learner.workers.count == workers
        first, second, again = (float(learner.step(done, encoded, encoded.rows)) for done in (0, 1, 0))
        assert first == again != second
        torch.set_num_threads(1)
        settings = dataclasses.replace(settings, pass_tokens=512 // workers)
        in_turn = Learner(SimpleNamespace(model=model, config=config), settings, accelerator)
        assert float(in_turn.step(0, encoded, encoded.rows)) == pytest.approx(first, rel=1e-5)
