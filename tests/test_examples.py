"""The two scripts that train with the stock Trainer, on files as people have them."""

import csv
import re
import runpy
from pathlib import Path

import pytest
import sacrebleu
from transformers import pipeline

SCRIPTS = Path(__file__).parents[1] / "scripts"


def run(task, *arguments):
    runpy.run_path(f"{SCRIPTS}/example_{task}.py")["main"]([str(argument) for argument in arguments])


def printed_score(capsys, name):
    return float(re.search(rf"^{name}: ([\d.]+)", capsys.readouterr().out, re.MULTILINE)[1])


def write_lines(path, lines):
    path.write_text("".join(f"{line}\r\n" for line in lines), encoding="utf-8-sig", newline="")
    return path


def test_the_translator_learns_and_its_printed_score_is_the_saved_models(tmp_path, capsys):
    source = ['"One dog sleeps here', "Two children play outside", "She reads her book"]
    target = ['"Ein Hund schläft hier', "Zwei Kinder\tspielen draußen", "Sie liest\u00a0ihr Buch"]
    references = [*target[:2], "Etwas ganz anderes"]
    train = write_lines(tmp_path / "train.en", source), write_lines(tmp_path / "train.de", target)
    test = write_lines(tmp_path / "test.en", source), write_lines(tmp_path / "test.de", references)
    recipe = ["--epochs", 40, "--learning-rate", 1e-3, "--warmup-steps", 5]
    run("translation", "--train", *train, "--test", *test, "--out", tmp_path / "out", *recipe)

    translations = [result["translation_text"] for result in pipeline("translation", tmp_path / "out")(source)]
    assert translations == target
    expected = sacrebleu.corpus_bleu(translations, [references]).score
    assert printed_score(capsys, "test BLEU") == pytest.approx(expected, abs=0.01)


def test_files_of_different_lengths_are_refused(tmp_path):
    files = write_lines(tmp_path / "a.en", "abc"), write_lines(tmp_path / "a.de", "ab")
    with pytest.raises(SystemExit, match=r"a\.en has 3 lines and .*a\.de has 2"):
        run("translation", "--train", *files, "--out", tmp_path / "out")


def test_an_empty_file_is_named(tmp_path):
    files = write_lines(tmp_path / "a.en", "ab"), write_lines(tmp_path / "a.de", "")
    with pytest.raises(SystemExit, match=r"a\.de is empty"):
        run("translation", "--train", *files, "--out", tmp_path / "out")


@pytest.mark.parametrize("name", ["rows.csv", "rows.txt"])
def test_the_classifier_learns_and_its_printed_score_is_the_saved_models(name, tmp_path, capsys):
    def write(path, rows):
        if name.endswith(".txt"):
            return write_lines(path, ["\t".join(row) for row in [("문장", "감정"), *rows]])
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([("문장", "감정"), *rows])
        return path

    rows = [('"좋아요, 정말', "01"), ("007", "01  "), ("NA", "None"), ("", "None")]
    train = write(tmp_path / name, [*rows * 4, ("no label yet", "")])
    test = write(tmp_path / f"test-{name}", [*rows[:3], ("", "01")])
    options = ["--text-column", "문장", "--label-column", "감정", "--epochs", 20, "--dropout", 0]
    run("classification", "--train", train, "--test", test, "--out", tmp_path / "out", *options)

    results = pipeline("text-classification", tmp_path / "out")([text for text, _ in rows])
    assert [result["label"] for result in results] == ["01", "01", "None", "None"]
    assert printed_score(capsys, "test accuracy") == 75


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (["sentence,label", "a,x"], r"has \['sentence', 'label'\], not \['text'\]"),
        ([], r"train\.csv is empty"),
        (["text,label"], r"train\.csv is empty"),
        (["text,label", "a,x"], "needs two or more"),
        (["text,label", "a,x", "b,y"], r"lacks: \['z'\]"),
    ],
)
def test_tables_that_cannot_work_are_refused(train, message, tmp_path):
    files = write_lines(tmp_path / "train.csv", train), write_lines(tmp_path / "test.csv", ["text,label", "c,z"])
    with pytest.raises(SystemExit, match=message):
        run("classification", "--train", files[0], "--test", files[1], "--out", tmp_path / "out")
