"""A folder whose parts do not belong together is refused."""

import json
import os
import shutil

import pytest
from safetensors.torch import load_file, save_file

from hf_vanilla_transformer import UserError, load, train_tokenizer


@pytest.fixture
def folder(tmp_path, classifier_folder):
    load(classifier_folder).save(tmp_path)
    return tmp_path


def test_a_missing_tensor_is_named(folder):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    del tensors["classifier.weight"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(UserError, match=r"Missing: classifier\.weight\."):
        load(folder)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"encoder_layers": 3}, r"Missing: \S*layers\.2\."),
        ({"encoder_layers": 1}, r"Left over: \S*layers\.1\."),
        ({"d_ff": 50}, r"Of the wrong shape: \S*fc1"),
    ],
)
def test_an_edited_config_is_refused(folder, change, named):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UserError, match=named):
        load(folder)


@pytest.mark.parametrize("more_tokens", [-100, 0, 100])
def test_another_models_tokenizer_is_refused(folder, tokenizer, more_tokens):
    other = train_tokenizer(map(str, range(9000)), len(tokenizer) + more_tokens)
    assert len(other) == len(tokenizer) + more_tokens
    other.save_pretrained(folder)
    with pytest.raises(UserError, match="Put back the tokenizer"):
        load(folder)


def test_without_a_digest_the_sizes_tell(tmp_path, classifier_folder, caplog):
    folder = shutil.copytree(classifier_folder, tmp_path / "model")
    train_tokenizer(["a"], 259).save_pretrained(folder)
    load(folder)
    assert "another model's tokenizer" in caplog.text
    train_tokenizer(map(str, range(9000)), 900).save_pretrained(folder)
    with pytest.raises(UserError, match="its tokenizer has 900"):
        load(folder)
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ
