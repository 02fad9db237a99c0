"""`compare`, and `evaluate` with several references."""

import json
import shutil

import pytest
from sacrebleu import corpus_bleu, corpus_chrf

from hf_vanilla_transformer import UserError, compare, evaluate, load, train, translate

from .conftest import write_csv


def test_translators_are_compared_with_the_first(command, translator_folder, pairs_file, tmp_path):
    broken = load(translator_folder, device="cpu")
    broken.model.get_encoder().layers[0].feed_forward.fc2.weight.data.normal_()
    broken.save(tmp_path / "나쁨")
    arguments = ["compare", translator_folder, tmp_path / "나쁨", translator_folder, "--test", pairs_file]
    first, worse, same = json.loads(command(*arguments, "--metric", "chrf", "--json").out)

    assert first.items() >= evaluate(translator_folder, pairs_file).items()
    assert (first["model"], first["parameters"]) == (str(translator_folder), broken.model.num_parameters())
    assert (first["p_value"], worse["p_value"] < 0.001, same) == (None, True, first | {"p_value": 1})
    assert worse["interval"][0] < worse["chrf"] < worse["interval"][1] < first["interval"][0]
    lines = command(*arguments, "--metric", "exact_match").out.splitlines()
    assert ["*" in line for line in lines[1:4]] == [False, True, False]


def test_runs_that_differ_only_in_their_seed_are_grouped(command, labels_file, tmp_path):
    runs = {"a": {}, "b": {"config": {"d_ff": 8}}, "a1": {"seed": 1, "save_steps": 2}}
    for name, options in runs.items():
        train("classification", labels_file, tmp_path / name, max_steps=3, device="cpu", **options)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    models = [tmp_path / name for name in ("a", "b", "a1", "copy")]
    single, grouped = compare(models, labels_file), compare(models, labels_file, group_seeds=True)

    assert [[run["model"] for run in entry["runs"]] for entry in grouped] == [
        [str(tmp_path / name) for name in names] for names in (["a", "a1"], ["b"], ["copy"])
    ]
    assert grouped[0]["accuracy"] == pytest.approx((single[0]["accuracy"] + single[2]["accuracy"]) / 2)
    assert grouped[0]["seed_deviation"] == pytest.approx(abs(single[0]["accuracy"] - single[2]["accuracy"]) / 2**0.5)
    assert len(command("compare", *models, "--test", labels_file, "--group-seeds").out.splitlines()) == 6


def test_what_cannot_be_compared_is_refused(translator_folder, classifier_folder, pairs_file):
    with pytest.raises(UserError, match="at least two"):
        compare([translator_folder], pairs_file)
    with pytest.raises(UserError, match="Give one kind"):
        compare([translator_folder, classifier_folder], pairs_file)
    with pytest.raises(UserError, match="one of bleu, chrf, exact_match, cer"):
        compare([translator_folder] * 2, pairs_file, metric="accuracy")


def test_further_references_line_up_with_the_rows(command, translator_folder, pairs, tmp_path):
    sources = [source for source, _ in pairs[:12]]
    outputs, targets = translate(translator_folder, sources), [f"{target} 개" for _, target in pairs[:12]]
    second = [output if row % 3 else "" for row, output in enumerate(outputs)]
    rows = [*zip(sources, targets, strict=True)]
    data = write_csv(tmp_path / "a.csv", ["source", "target"], [*rows[:4], ("skipped", ""), *rows[4:]])
    (file := tmp_path / "b.txt").write_text("\r\n".join([*second[:4], "버림", *second[4:]]), encoding="utf-8-sig")
    scores = json.loads(command("evaluate", translator_folder, data, "--reference", file, "--json").out)

    streams = [targets, [text or None for text in second]]
    assert scores["bleu"] == pytest.approx(corpus_bleu(outputs, streams).score)
    assert scores["chrf"] == pytest.approx(corpus_chrf(outputs, streams).score)
    assert scores["exact_match"] == pytest.approx(100 * 8 / 12)
    file.write_text("\n".join(second), encoding="utf-8")
    assert (
        "12 lines, but the data has 13 rows"
        in command("evaluate", translator_folder, data, "--reference", file, status=1).err
    )
