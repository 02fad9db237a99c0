"""Mistakes that are refused before training, and what is never lost."""

import shutil

import pytest

from .conftest import weights, write_csv


@pytest.fixture
def files(tmp_path, monkeypatch, pairs_file, labels_file, classifier_folder):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pairs_file, "pairs.csv")
    shutil.copy(labels_file, "sizes.csv")
    (tmp_path / "classifier").symlink_to(classifier_folder)
    (tmp_path / "three.txt").write_text("a\nb\nc\n")
    (tmp_path / "two.txt").write_text("a\nb\n")
    (tmp_path / "empty.csv").touch()
    write_csv(tmp_path / "one-class.csv", ["text", "label"], [("a", "거대"), ("b", "거대")])


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("translation --train three.txt two.txt", ["3", "2"]),
        ("translation --train absent.csv", ["absent.csv"]),
        ("translation --train empty.csv", ["empty"]),
        ("translation --train pairs.csv --source-column english", ["english", "source"]),
        ("classification --train one-class.csv", ["one class", "거대"]),
        ("classification --train sizes.csv --valid one-class.csv", ["never saw", "거대"]),
        ("translation --train pairs.csv --init-from classifier", ["classifier", "translator"]),
        ("classification --train sizes.csv --init-from classifier --preset base", ["--preset"]),
        ("translation --train pairs.csv --preset dialogue", ["dialogue", "decoder"]),
        ("translation --train pairs.csv --preset huge", ["huge", "tiny"]),
        ("translation --train pairs.csv --out two.txt/model", ["two.txt/model"]),
        ("translation --train pairs.csv --epochs 1 --max-steps 1", ["--epochs", "--max-steps"]),
        ("translation --train pairs.csv --resume --overwrite", ["--resume", "--overwrite"]),
        ("translation --train pairs.csv --dropout 1", ["--dropout"]),
        ("translation --train pairs.csv --learning-rate nan", ["--learning-rate"]),
        ("translation --train pairs.csv --vocab-size 100", ["--vocab-size", "259"]),
        ("translation --train pairs.csv --max-length 6000", ["6000", "5000"]),
        ("translation --train pairs.csv --private", ["--push-to-hub"]),
        ("translation --train pairs.csv --push-to-hub a/b/c", ["a/b/c"]),
        ("translation --train pairs.csv --device abacus", ["abacus"]),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(command, tmp_path, flags, named):
    [message] = command("train", "--out", "model", *flags.split(), status=1).err.splitlines()
    assert all(text in message for text in named)
    assert not (tmp_path / "model").exists()


def test_a_model_is_replaced_only_when_asked_and_only_by_a_finished_one(
    command, tmp_path, labels_file, translator_folder
):
    out = shutil.copytree(translator_folder, tmp_path / "model")
    (out / "notes.txt").write_text("mine")
    original = (out / "model.safetensors").read_bytes()
    train = ["train", "classification", "--train", labels_file, "--out", out, "--init-from", out, "--max-steps", 2]
    assert "--overwrite" in command(*train, status=1).err
    assert "no run to resume" in command(*train, "--resume", status=1).err
    assert "NaN" in command(*train, "--overwrite", "--learning-rate", 1e30, status=1).err
    assert (out / "model.safetensors").read_bytes() == original

    command(*train, "--overwrite")
    assert "classifier.weight" in weights(out)
    assert not (out / "generation_config.json").exists()
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["README.md", "modeling_vanilla_transformer.py"])
def test_a_users_own_file_is_not_replaced_unasked(command, tmp_path, labels_file, name):
    (tmp_path / name).write_text("mine")
    assert name in command("train", "classification", "--train", labels_file, "--out", tmp_path, status=1).err
