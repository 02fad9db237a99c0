"""One model for both directions, and both directions as a way to learn one."""

import runpy

import pytest
import torch
from transformers import pipeline

from hf_vanilla_transformer import (
    Columns,
    UserError,
    align,
    attention_maps,
    evaluate,
    export_model,
    heads,
    load,
    score,
    train,
    translate,
)
from hf_vanilla_transformer.training.step import Learner

from ..prose import prose_pairs
from .conftest import weights, write_csv

SMALL = dict(encoder_layers=1, decoder_layers=1, d_model=48, d_ff=96, num_attention_heads=4)
ENGLISH, KOREAN = ["Tom likes pears.", "Do you want hats?"], ["톰은 배를 좋아해.", "모자를 원하니?"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("directions") / "pairs.csv", ["en", "ko"], prose_pairs(1000))


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder, columns = tmp_path_factory.mktemp("both"), Columns(source_column="en", target_column="ko")
    options = dict(config=SMALL | {"init_std": 0.1}, max_steps=600, batch_tokens=256, learning_rate=8e-3)
    options |= dict(dropout=0, r_drop=0, token_dropout=0)
    record = train("translation", data, folder, columns=columns, both_directions=True, **options)
    assert min(record.scores["bleu"], record.scores["reverse_bleu"]) > 70
    return folder


def test_each_text_goes_into_the_language_that_it_is_not_in(model):
    assert translate(model, [*ENGLISH, *KOREAN]) == [*KOREAN, *ENGLISH]
    assert translate(model, ["Anna는 배를 좋아해."]) == ["Anna likes pears."]
    assert [each["translation_text"] for each in pipeline("translation", str(model))(KOREAN)] == ENGLISH


def test_a_named_language_is_honoured_or_refused(model, command):
    assert translate(model, [ENGLISH[0], KOREAN[1]], to="en") == ENGLISH
    assert command("translate", model, "--text", ENGLISH[0], "--to", "ko").out == f"{KOREAN[0]}\n"
    assert pipeline("translation", str(model))(KOREAN[0], tgt_lang="en") == [{"translation_text": ENGLISH[0]}]
    with pytest.raises(UserError, match="translates into ko or en"):
        translate(model, ENGLISH, to="de")


def test_a_model_of_one_direction_refuses_the_other(translator_folder):
    loaded = load(translator_folder)
    loaded.config.languages = ["en", "ko"]
    assert translate(loaded, ["seven"], to="ko") == translate(loaded, ["seven"])
    with pytest.raises(UserError, match="translates into ko,"):
        translate(loaded, ["칠"], to="en")


def test_scores_go_backwards_too_and_know_that_targets_were_learnt(model, data):
    backwards = evaluate(model, data, Columns(languages=("ko", "en")))
    assert backwards["bleu"] > 70
    assert 800 < backwards["seen_rows"] < 1000
    [found] = score(model, [(KOREAN[0], ENGLISH[0])])
    loaded = load(model)
    by_hand = loaded.model(**loaded.tokenizer([f"<2en> {KOREAN[0]}"], text_target=ENGLISH[:1], return_tensors="pt"))
    assert found.log_probability == pytest.approx(-by_hand.loss.item() * found.tokens, abs=1e-3)


def test_inspection_goes_backwards_too_and_the_tag_is_no_word(model):
    loaded, pair = load(model), (KOREAN[0], ENGLISH[0])
    own, given = attention_maps(loaded, pair[0]), attention_maps(loaded, *pair, to="en")
    assert (own.source, own.target) == (given.source, given.target) == pair
    assert own.words().source_tokens == given.words().source_tokens == ["<2en>", *pair[0].split(), "</s>"]
    torch.testing.assert_close(own.cross, given.cross)
    with pytest.raises(UserError, match="translates into ko or en"):
        attention_maps(loaded, *pair, to="de")

    found, typed, translated = align(loaded, [pair, (f"<2en> {pair[0]}", pair[1]), (pair[0], None)])
    assert found == translated
    assert (found.source, len(found.links)) == (pair[0], 3)
    assert (0, 0) in found.links
    assert {(source - 1, target) for source, target in typed.links if source} <= {*found.links}

    unseen = [("톰은 배를 좋아해!", "Tom likes pears!")]
    [scored] = score(loaded, unseen)
    assert heads(loaded, unseen).loss == pytest.approx(-scored.log_probability / scored.tokens, abs=1e-4)


def test_an_export_has_both_directions(model, tmp_path):
    export_model(model, tmp_path / "export")
    assert translate(tmp_path / "export", [ENGLISH[0], KOREAN[1]]) == [KOREAN[0], ENGLISH[1]]
    assert runpy.run_path(str(tmp_path / "export" / "translate.py"))["translate"](KOREAN, to="en") == ENGLISH


def test_fine_tuning_keeps_both_directions_whichever_column_comes_first(model, tmp_path):
    turned = [(korean, english) for english, korean in prose_pairs(3000, seed=1)]
    train("translation", turned, tmp_path, init_from=model, max_steps=2)
    assert translate(tmp_path, [ENGLISH[0], KOREAN[1]]) == [KOREAN[0], ENGLISH[1]]


def test_both_directions_need_their_languages(tmp_path):
    with pytest.raises(UserError, match="needs two language codes"):
        train("translation", prose_pairs(50), tmp_path, both_directions=True)


def test_a_long_run_learns_backwards_first_and_resumes_exactly(tmp_path, monkeypatch):
    pairs, step, sources = prose_pairs(30), Learner.step, []
    options = dict(config=SMALL, max_steps=40, save_steps=7, batch_tokens=1024, robust=False)

    def watched(self, done, data, rows):
        sources.append(data.batch(rows)["input_ids"][0])
        return step(self, done, data, rows)

    monkeypatch.setattr(Learner, "step", watched)
    train("translation", pairs, tmp_path / "whole", **options)
    loaded = load(tmp_path / "whole")
    is_english = [loaded.tokenizer.decode(ids).isascii() for ids in sources]
    assert is_english == [True, False] * 10 + [True] * 20
    assert loaded.config.source_style["reverse"] is None

    monkeypatch.setattr(Learner, "step", lambda self, done, *rows: step(self, done, *rows) if done < 9 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train("translation", pairs, tmp_path / "stopped", **options)
    monkeypatch.undo()
    train("translation", pairs, tmp_path / "stopped", resume=True)
    torch.testing.assert_close(weights(tmp_path / "stopped"), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_rewriting_in_one_language_is_never_learnt_backwards(tmp_path):
    """With no tag, the model could not tell which way a pair goes."""
    pairs = [(english.lower(), english) for english, _ in prose_pairs(30)]
    record = train("translation", pairs, tmp_path, config=SMALL, max_steps=40, batch_tokens=1024)
    assert record.settings.two_way_steps == 0
