"""The paper's own model, opened without transformers, against the same folder opened with it."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import hf_vanilla_transformer
from hf_vanilla_transformer import UserError, classify, load, train, translate
from hf_vanilla_transformer.storage import load as loading
from hf_vanilla_transformer.storage import paper_folder
from hf_vanilla_transformer.storage.paper_folder import find_paper_model

PACKAGE = Path(hf_vanilla_transformer.__file__).parent
TRANSLATOR, CLASSIFIER = (PACKAGE.parent / "model_cards" / name for name in ("korean-english", "nsmc-sentiment"))
with (PACKAGE / "samples" / "pairs-test.csv").open(encoding="utf-8") as file:
    TEXTS = [text for pair in [*csv.reader(file)][1:9] for text in pair]
TEXTS += [
    "",
    "Kowalczyk paid <b>3,500</b> won. See https://example.org!",
    "민준 씨가 왔어요 </s> 😀",
    "<2ko> Thank you.",
]


@pytest.fixture
def without_transformers(monkeypatch):
    """This process has imported it, so `load_to_answer` is told otherwise."""
    monkeypatch.setattr(loading, "sys", type("Fresh", (), {"modules": {}}))


def test_the_hash_is_that_of_todays_code():
    assert paper_folder.code_hash() == paper_folder.KNOWN_HASH


def test_an_edit_to_the_model_switches_it_off(monkeypatch):
    monkeypatch.setattr(paper_folder, "KNOWN_HASH", "of other code")
    assert find_paper_model(TRANSLATOR, "translation", "cpu") is None


def test_both_commands_answer_without_importing_transformers():
    program = f"""
import sys
from hf_vanilla_transformer.cli import main
main(["translate", {str(TRANSLATOR)!r}, "--device", "cpu"])
main(["classify", {str(CLASSIFIER)!r}, "--text", "정말 재미있다", "--device", "cpu"])
assert not sys.modules.keys() & {{"transformers", "datasets", "pandas", "sklearn"}}
main(["translate", {str(TRANSLATOR)!r}, "--text", "Where is the station?", "--length-penalty", "1"])
"""
    done = subprocess.run([sys.executable, "-c", program], input=TEXTS[0], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    first, label, last = done.stdout.splitlines()
    assert [first, last] == translate(TRANSLATOR, TEXTS[:1]) + translate(
        TRANSLATOR, ["Where is the station?"], length_penalty=1
    )
    assert label.startswith("positive\t")


@pytest.mark.parametrize(
    "options", [{}, {"beams": 1, "bare": True}, {"to": "en", "batch_size": 3}, {"sample": True, "seed": 1}]
)
def test_translations_are_the_same(options, without_transformers):
    assert loading.load_to_answer(TRANSLATOR, "translation", "cpu").folder == TRANSLATOR
    assert translate(TRANSLATOR, TEXTS, device="cpu", **options) == translate(
        load(TRANSLATOR, device="cpu"), TEXTS, **options
    )


def test_predictions_are_the_same(without_transformers, tmp_path):
    assert loading.load_to_answer(CLASSIFIER, "classification", "cpu").folder == CLASSIFIER
    found = classify(CLASSIFIER, TEXTS, device="cpu", out=tmp_path / "answers.csv")
    expected = classify(load(CLASSIFIER, device="cpu"), TEXTS)
    assert [each and each.scores for each in found] == [
        each and pytest.approx(each.scores, abs=1e-5) for each in expected
    ]
    with pytest.raises(UserError, match="cannot take two"):
        classify(CLASSIFIER, [("하나", "둘")], device="cpu")


@pytest.mark.parametrize("task", ["translation", "classification"])
def test_it_knows_what_train_saves_and_leaves_the_random_numbers_alone(task, pairs, tmp_path):
    rows = [(text, other if task == "translation" else str(len(text) % 2)) for text, other in pairs[:60]]
    train(task, rows, tmp_path / "model", preset="tiny", max_steps=1, device="cpu")
    assert json.loads((tmp_path / "model" / "tokenizer.json").read_bytes())["truncation"] is None
    state = torch.get_rng_state()
    assert find_paper_model(tmp_path / "model", task, "cpu")
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("config.json", {"norm_first": True}),
        ("config.json", {"position_offset": 2}),
        ("config.json", {"format_version": 5}),
        ("config.json", {"self_attention_class": "Mine"}),
        ("config.json", {"decoder_layers": 3}),
        ("config.json", {"vocabulary_digest": "of another tokenizer"}),
        ("generation_config.json", {"forced_bos_token_id": 0}),
        ("generation_config.json", {"num_beams": 2}),
        ("generation_config.json", {"length_penalty": "1"}),
        ("tokenizer_config.json", {"clean_up_tokenization_spaces": True}),
    ],
)
def test_any_other_setting_is_left_to_transformers(file, change, tmp_path):
    path = shutil.copytree(TRANSLATOR, tmp_path / "model") / file
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    assert find_paper_model(path.parent, "translation", "cpu") is None


def test_damage_is_still_explained(without_transformers, tmp_path):
    file = shutil.copytree(CLASSIFIER, tmp_path / "model") / "model.safetensors"
    with pytest.raises(UserError, match="is a classifier"):
        translate(file.parent, ["Hello"])
    weights = {name: tensor * torch.nan for name, tensor in load_file(file).items()}
    save_file(weights, file)
    with pytest.raises(UserError, match="NaN or infinite"):
        classify(file.parent, ["Hello"])
