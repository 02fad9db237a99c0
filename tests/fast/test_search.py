"""The batched search against the paper's plain one, and against `generate()`."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy.stats import chisquare
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList, pipeline

from hf_vanilla_transformer import load
from hf_vanilla_transformer.batching import padded_batches
from hf_vanilla_transformer.fast import batched_search, decoding_step
from hf_vanilla_transformer.fast.batched_search import search_all
from hf_vanilla_transformer.fast.beams import BatchedBeamSearch, top_k
from hf_vanilla_transformer.fast.scorer import Sampling
from hf_vanilla_transformer.inference.classify import logits_of
from hf_vanilla_transformer.model.decoding import generate_all
from hf_vanilla_transformer.paper.search import beam_search, length_penalty

from ..model.models import odd_settings, row_lengths, translator


def decode(model, sources, batch_size=32, **options):
    return search_all(model, sources, batch_size, options)


def generated(model, sources, **options):
    return [model.generate(torch.tensor([ids]), **options)[:, 1:].tolist() for ids in sources]


def searched(model, sources, batch_size=32, **options):
    """Fails if the work is handed to `generate()`."""
    model.generate = None
    try:
        return decode(model, sources, batch_size, **options)
    finally:
        del model.generate


@pytest.fixture(scope="module")
def trained(translator_folder):
    return load(translator_folder, device="cpu")


@pytest.fixture(scope="module")
def sources(trained, pairs):
    """Scrambled words too, on which the model is unsure and the beams compete."""
    texts = [english for english, _ in pairs[-15:]]
    return trained.tokenizer(texts + [" ".join(sorted(text.split())) for text in texts])["input_ids"]


@given(
    odd_settings(),
    row_lengths,
    strategies.integers(1, 5),
    strategies.sampled_from([-0.5, 0.0, 0.6, 2.0]),
    strategies.sampled_from(["paper", "power"]),
    strategies.sampled_from([{"max_extra_length": 4}, {"max_new_tokens": 6}, {"max_length": 5}]),
)
def test_random_models_get_what_generate_finds(settings, lengths, beams, penalty, form, limit):
    model = translator(**settings)
    sources = [torch.randint(3, 23, (length,)).tolist() for length in lengths]
    options = dict(num_beams=beams, length_penalty=penalty, length_penalty_form=form, **limit)
    assert searched(model, sources, **options) == generated(model, sources, **options)


@given(odd_settings(), row_lengths, strategies.integers(1, 5), strategies.sampled_from([-0.5, 0.6, 2.0]))
@torch.no_grad()
def test_random_models_get_what_the_papers_search_finds_without_a_cache(settings, lengths, beams, alpha):
    model, sources = translator(**settings), [torch.randint(3, 23, (length,)).tolist() for length in lengths]

    def plain(source):
        def next_log_probs(prefixes):
            ids = torch.tensor([source] * len(prefixes))
            return model(ids, decoder_input_ids=prefixes).logits[:, -1].log_softmax(dim=-1)

        return [beam_search(next_log_probs, torch.tensor([[1]]), 2, 6, beams, partial(length_penalty, alpha=alpha))]

    options = dict(num_beams=beams, length_penalty=alpha, length_penalty_form="paper", max_new_tokens=6)
    assert searched(model, sources, **options) == searched(model, sources, 1, **options) == [*map(plain, sources)]


PROCESSORS = [
    {"min_new_tokens": 4},
    {"min_length": 4},
    {"repetition_penalty": 1.7},
    {"no_repeat_ngram_size": 2},
    {"bad_words_ids": [[21], [12, 12]], "renormalize_logits": True},
    {"sequence_bias": [[[9], 5.0], [[9, 4], 9.0]]},
    {"forced_bos_token_id": 9, "begin_suppress_tokens": [*range(4, 20)]},
    {"suppress_tokens": [*range(4, 12)], "forced_eos_token_id": 2},
    {"encoder_repetition_penalty": 9.0},
    {"encoder_no_repeat_ngram_size": 1, "sequence_bias": [[[token], 3.0] for token in range(5, 20)]},
    {"exponential_decay_length_penalty": (1, 3.0)},
    {"eos_token_id": [2, *range(9, 13)], "sequence_bias": [[[10], 2.0]]},
    {"prefix_allowed_tokens_fn": lambda row, prefix: [2, len(prefix) + 3, len(prefix) + 8]},
    {"logits_processor": LogitsProcessorList([lambda ids, scores: scores.roll(1, dims=1)])},
    {"stopping_criteria": StoppingCriteriaList([lambda ids, scores: ids[:, -1] % 2 == ids.shape[1] % 2])},
    {"max_time": 0.0},
]


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("option", PROCESSORS, ids=lambda option: ",".join(option))
def test_logits_processors_run_inside_the_search(option, beams):
    model, sources = translator(output_bias=True), [torch.randint(3, 23, (length,)).tolist() for length in (2, 7, 4, 1)]
    model.lm_head.bias.data[2] += 4 * ("min" in str(option))  # So that it would rather end at once.
    plain = {"num_beams": beams, "max_extra_length": 4}
    expected = generated(model, sources, **plain, **option)
    assert searched(model, sources, **plain, **option) == searched(model, sources, 1, **plain, **option) == expected
    assert expected != generated(model, sources, **plain)


@pytest.mark.parametrize("beams", [1, 3])
def test_processors_and_criteria_find_each_sentence_in_its_row(beams):
    """As the sentences finish, the search moves its rows."""
    model, sources, lengths = translator(), [[5, 6, 7]] * 4, torch.tensor([3, 6, 2, 5])
    options = dict(
        num_beams=beams,
        max_new_tokens=8,
        prefix_allowed_tokens_fn=lambda row, prefix: range(4 + 4 * row, 8 + 4 * row),
        stopping_criteria=[lambda ids, scores: (ids.shape[1] > lengths).repeat_interleave(len(ids) // 4)],
    )
    found = searched(model, sources, **options)
    assert found == generate_all(model, sources, 32, options)
    assert [(len(ids), {token // 4 for token in ids}) for [ids] in found] == [(3, {1}), (6, {2}), (2, {3}), (5, {4})]


def test_a_hook_in_the_decoder_takes_effect():
    model, sources, options = translator(), [[5, 6, 7], [9, 4]], dict(num_beams=3, max_new_tokens=20, min_new_tokens=18)
    usual = searched(model, sources, **options)
    model.get_decoder().layers[-1].feed_forward.register_forward_hook(lambda _, inputs, output: output - 9 * inputs[0])
    assert searched(model, sources, **options) == generated(model, sources, **options) != usual


def test_one_compiled_graph_serves_every_length_of_one_model(monkeypatch):
    graphs, compile = [], torch.compile
    backend = lambda graph, inputs: graphs.append(graph) or graph  # noqa: E731
    monkeypatch.setattr(torch, "compile", lambda step, options, **others: compile(step, backend=backend, **others))
    monkeypatch.setattr(decoding_step, "_compiled", functools.cache(decoding_step._compiled.__wrapped__))
    options = dict(num_beams=3, max_new_tokens=20, min_new_tokens=18)
    sources = [torch.randint(3, 23, (length,)).tolist() for length in (2, 7, 19)]
    for count, model in enumerate([translator(), translator(d_model=12)], 1):
        assert searched(model, sources, 1, compile=True, **options) == generated(model, sources, **options)
        assert len(graphs) == count
    first, second = (
        sum(isinstance(node.meta["example_value"], torch.SymInt) for node in each.graph.find_nodes(op="placeholder"))
        for each in graphs
    )
    assert first == second  # Only lengths are dynamic, and not the second model's sizes.


@given(row_lengths, strategies.integers(2, 5), strategies.sampled_from([0.0, 0.6, 2.0]), strategies.booleans())
def test_the_n_best_are_those_of_generate(lengths, beams, penalty, stops_early):
    model, sources = translator(), [torch.randint(3, 23, (length,)).tolist() for length in lengths]
    options = dict(num_beams=beams, num_return_sequences=min(beams, len(lengths)), length_penalty=penalty)
    options |= dict(max_new_tokens=7, sequence_bias=[[[2], 2.5]], early_stopping=stops_early)
    assert searched(model, sources, **options) == generate_all(model, sources, 1, options)


@torch.no_grad()
def test_an_ensemble_searches_the_mean_of_the_probabilities():
    models, sources = [translator(), translator(d_model=12, decoder_layers=1)], [[5, 6, 7, 8], [9, 4], [11, 3, 20]]

    def plain(source):
        def next_log_probs(prefixes):
            ids = torch.tensor([source] * len(prefixes))
            each = [model(ids, decoder_input_ids=prefixes).logits[:, -1].softmax(dim=-1) for model in models]
            return (sum(each) / 2).log()

        return [beam_search(next_log_probs, torch.tensor([[1]]), 2, 6, 3, lambda length: length)]

    options = dict(num_beams=3, max_new_tokens=6)
    assert search_all(models[0], sources, 32, options, models[1:]) == [*map(plain, sources)]
    assert all(decode(model, sources, **options) != [*map(plain, sources)] for model in models)


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.5, 1.0), (2.0, 0.6)])
@torch.no_grad()
def test_samples_follow_the_models_distribution(temperature, top_p):
    model, source, count = translator(), [5, 6, 7], 3000
    sampling = Sampling(temperature, top_p, seed=1)
    drawn = torch.tensor(search_all(model, [source] * count, count, {"max_new_tokens": 1}, sampling=sampling)).flatten()

    logits = model(torch.tensor([source]), decoder_input_ids=torch.tensor([[1]])).logits[0, 0]
    ranked, tokens = (logits.double() / temperature).softmax(dim=0).sort(descending=True)
    kept = ranked.cumsum(dim=0) - ranked < top_p
    counts = drawn.bincount(minlength=23)[tokens]
    assert not counts[~kept].any()
    assert chisquare(counts[kept], count * ranked[kept] / ranked[kept].sum()).pvalue > 0.01


def test_the_search_takes_any_scorer():
    class Counting:
        """After token n, n + 1 is the likeliest."""

        follow = keep = staticmethod(lambda rows: None)

        def next_log_probs(self, prefixes):
            return (9.0 * torch.nn.functional.one_hot(torch.tensor(prefixes[..., -1] + 1) % 8, 8)).log_softmax(dim=-1)

    beams = BatchedBeamSearch(Counting(), 1, lambda _, ids: ids[..., -1] == 6, np.array([2, 9]), 2, 4, length_penalty)
    assert beams.run() == [[[2, 3]], [[2, 3, 4, 5, 6]]]


@pytest.mark.parametrize("beams", [1, 4])
def test_a_trained_model_gets_what_generate_finds(trained, sources, beams):
    options = dict(num_beams=beams, length_penalty=0.6, length_penalty_form="paper")
    found = searched(trained.model, sources, **options)
    assert found == generated(trained.model, sources, **options)
    assert len({len(ids) for [ids] in found}) > 2  # So sentences did leave the batch at different steps.


def test_batch_size_and_order_change_nothing(trained, sources):
    expected = searched(trained.model, sources, num_beams=4)
    assert searched(trained.model, sources, 1, num_beams=4) == expected
    assert searched(trained.model, sources[::-1], 7, num_beams=4) == expected[::-1]


def test_threads_share_the_batch_and_leave_no_trace(trained, sources, two_threads, monkeypatch):
    expected, calls, one_batch = searched(trained.model, sources, num_beams=4), [], batched_search._search

    def noting(models, ids, *others):
        calls.append((threading.current_thread() is threading.main_thread(), torch.get_num_threads(), len(ids)))
        return one_batch(models, ids, *others)

    monkeypatch.setattr(batched_search, "_search", noting)
    assert searched(trained.model, sources * 3, 64, num_beams=4) == expected * 3
    assert sorted(calls) == [(False, 1, 26), (False, 1, 32), (False, 1, 32)]
    with ThreadPoolExecutor() as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


@pytest.mark.parametrize("has_hook", [False, True])
def test_a_classifier_gives_the_same_answers_on_threads(classifier_folder, pairs, two_threads, monkeypatch, has_hook):
    loaded, texts, threads = load(classifier_folder, device="cpu"), [english for english, _ in pairs[:150]], set()
    with torch.no_grad():
        expected = loaded.model(**loaded.tokenizer(texts, padding=True, return_tensors="pt")).logits
    if has_hook:
        loaded.model.classifier.register_forward_hook(lambda *arguments: None)
    forward = type(loaded.model).forward
    noting = lambda *arguments: threads.add(threading.current_thread()) or forward(*arguments)  # noqa: E731
    monkeypatch.setattr(type(loaded.model), "forward", noting)
    torch.testing.assert_close(logits_of(loaded, texts)[0], expected, atol=1e-4, rtol=0)
    assert (threading.main_thread() in threads) == has_hook


def test_a_users_own_code_stays_on_the_calling_thread(two_threads):
    model, sources, threads = translator(), [[5, 6]] * 64, []
    note = lambda *arguments: threads.append(threading.current_thread())  # noqa: E731
    searched(model, sources, 64, max_new_tokens=1, logits_processor=[lambda ids, scores: note() or scores])
    model.get_encoder().layers[0].feed_forward.register_forward_hook(note)
    searched(model, sources, 64, max_new_tokens=1)
    assert threads == [threading.main_thread()] * 2


def test_the_output_stops_where_the_positions_end():
    model, sources = translator(max_position_embeddings=8, eos_token_id=None), [[5, 6, 7]]
    assert searched(model, sources, num_beams=2) == generated(model, sources, num_beams=2)


@pytest.mark.parametrize(
    "option",
    [{"min_new_tokens": 12}, {"exponential_decay_length_penalty": (1, 9.0)}, {"num_return_sequences": 2}],
    ids=str,
)
@pytest.mark.parametrize("place", ["argument", "given config", "model's config"])
def test_no_setting_is_ignored(translator_folder, sources, option, place):
    model, plain = load(translator_folder, device="cpu").model, {"num_beams": 2, "max_new_tokens": 14}
    usual, expected = (generated(model, sources[:1], **options) for options in (plain, plain | option))
    options = plain | option
    if place == "given config":
        options = {"generation_config": GenerationConfig(**options)}
    elif place == "model's config":
        model.generation_config.update(**options)
        options = {}
    assert decode(model, sources[:1], **options) == expected != usual


def test_a_misspelt_setting_is_refused(trained, sources):
    with pytest.raises(ValueError, match="num_beam"):
        decode(trained.model, sources, num_beam=3)


def test_the_pipeline_uses_the_search(trained, pairs, monkeypatch):
    translate = pipeline("translation", model=trained.model, tokenizer=trained.tokenizer, device="cpu")
    monkeypatch.setattr(trained.model, "generate", None)
    english, korean = pairs[0]
    assert translate([english, " "], num_beams=4) == [{"translation_text": korean}, {"translation_text": ""}]


def test_long_texts_get_smaller_batches():
    texts = [[5] * 3] * 4 + [[5] * 9000] * 2
    batches = list(padded_batches(texts, 3, 0, torch.device("cpu")))
    assert [indexes for indexes, _, _ in batches] == [[5], [4], [3], [0, 1, 2]]


def test_the_route_for_apples_gpus_finds_the_same_without_the_kernels_that_fail_there(monkeypatch):
    sources, options = [[5, 6, 7], [9, 4], [8]], dict(num_beams=3, max_extra_length=3)
    expected = searched(translator(), sources, **options)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.setattr(torch.Tensor, "index_copy_", None)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", None)
    assert searched(translator(), sources, **options) == expected


@given(strategies.integers(8, 9000), strategies.integers(1, 8), strategies.booleans())
def test_top_k_equals_the_stock_one(columns, k, best_come_last):
    scores = torch.stack([torch.randperm(columns) for _ in range(3)]).float()
    scores = scores.sort().values if best_come_last else scores
    torch.testing.assert_close(top_k(scores, k), tuple(scores.topk(k)))
