"""With the package imported, so nothing here passes `trust_remote_code`."""

import shutil

import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, pipeline

from hf_vanilla_transformer import UserError, train_tokenizer

from .models import TUTORIAL, assert_close, classifier, translator


@pytest.fixture(scope="module")
def translate(translator_folder):
    return pipeline("translation", model=translator_folder)


def texts_of(results):
    return [result["translation_text"] for result in results]


def test_one_text_gives_a_list_of_one(translate, pairs):
    assert translate(pairs[0][0]) == [{"translation_text": pairs[0][1]}]


@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "batch_size": 8}])
def test_unseen_texts_come_back_translated_and_in_order(options, translate, pairs):
    english, korean = zip(*pairs[-40:], strict=True)
    results = texts_of(translate(list(english), **options))
    assert sum(result == wanted for result, wanted in zip(results, korean, strict=True)) >= 30


def test_options_hold_from_building_until_a_call_overrides_them(translator_folder, tokenizer, pairs):
    english, korean = max(pairs[:5], key=lambda pair: len(pair[1]))
    short = pipeline("translation", model=translator_folder, max_new_tokens=2)
    assert texts_of(short(english)) == [tokenizer.decode(tokenizer(korean)["input_ids"][:2])]
    assert texts_of(short(english, max_new_tokens=30)) == [korean]


def test_each_text_can_have_several_translations(translate, pairs):
    results = translate([english for english, _ in pairs[:2]], num_beams=3, num_return_sequences=3)
    assert [len(set(texts_of(result))) for result in results] == [3, 3]
    assert [result[0]["translation_text"] for result in results] == [korean for _, korean in pairs[:2]]


def test_too_long_a_text_is_an_error_unless_truncated(translator_folder):
    limited = pipeline("translation", model=translator_folder, model_kwargs={"max_position_embeddings": 8})
    with pytest.raises(ValueError, match=r"21 tokens.*is 8"):
        limited("one" + " one" * 19)
    assert limited("one" + " one" * 19, truncation=True) == limited("one" + " one" * 6)


def test_classification_gives_the_softmax_of_the_logits(classifier_folder, tokenizer):
    texts = ["two hundred seven", "forty two"]
    results = pipeline("text-classification", model=classifier_folder)(texts, batch_size=2)
    model = AutoModelForSequenceClassification.from_pretrained(classifier_folder)
    expected = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(dim=-1).amax(dim=-1)
    assert [result["label"] for result in results] == ["있음", "없음"]
    assert_close(torch.tensor([result["score"] for result in results]), expected)


@pytest.mark.parametrize(
    ("problem", "function"), [("multi_label_classification", torch.sigmoid), ("regression", torch.clone)]
)
def test_other_tasks_get_their_own_scores_and_take_text_pairs(problem, function, tokenizer):
    model = classifier(vocab_size=len(tokenizer), problem_type=problem)
    results = pipeline("text-classification", model, tokenizer=tokenizer)({"text": "a", "text_pair": "b"}, top_k=None)
    scores = [result["score"] for result in sorted(results, key=lambda result: result["label"])]
    assert_close(torch.tensor(scores), function(model(**tokenizer("a", "b", return_tensors="pt")).logits[0]))


@pytest.mark.parametrize("kind", ["translator_folder", "classifier_folder"])
def test_features_are_the_encoders_states(kind, request, tokenizer):
    folder = request.getfixturevalue(kind)
    expected = AutoModel.from_pretrained(folder).get_encoder()(**tokenizer("forty two", return_tensors="pt"))
    assert_close(torch.tensor(pipeline("feature-extraction", model=folder)("forty two")), expected.last_hidden_state)


def test_empty_text_passes_through_every_pipeline(translate, translator_folder, classifier_folder, pairs):
    assert texts_of(translate("")) == [""]
    assert texts_of(translate(["", pairs[0][0]], batch_size=2)) == ["", pairs[0][1]]
    assert 0.5 <= pipeline("text-classification", model=classifier_folder)("")[0]["score"] <= 1
    features = pipeline("feature-extraction", model=translator_folder)("", return_tensors=True)
    assert features.shape == (1, 1, 48)
    assert features.isfinite().all()


def test_a_saved_pipeline_loads_again(translate, pairs, tmp_path):
    translate.save_pretrained(tmp_path)
    assert texts_of(pipeline("translation", model=tmp_path)(pairs[0][0])) == [pairs[0][1]]


def test_a_target_tokenizer_travels_with_the_model_and_reads_its_output(tokenizer, tmp_path):
    target = train_tokenizer(["안녕 안녕"], vocab_size=300)
    model = translator(**TUTORIAL | {"vocab_size": len(tokenizer), "decoder_vocab_size": len(target)})
    model.lm_head.bias.data[target("안녕")["input_ids"][0]] = 100
    model.target_tokenizer = target
    for folder in (tmp_path / "first", tmp_path / "again"):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        assert texts_of(pipeline("translation", model=folder)("hello", max_new_tokens=2)) == ["안녕 안녕"]
        model = AutoModelForSeq2SeqLM.from_pretrained(folder)

    shutil.rmtree(folder / "target_tokenizer")
    with pytest.raises(ValueError, match="no target tokenizer"):
        pipeline("translation", model=folder)


def test_a_program_for_transformers_4_runs(translate, translator_folder, tokenizer, pairs):
    english, korean = pairs[0]
    named = pipeline("translation_en_to_ko", model=translator_folder, padding=True)
    assert texts_of(named(english, src_lang="en", tgt_lang="ko", clean_up_tokenization_spaces=True)) == [korean]
    first, rest = english.split(" ", 1)
    assert texts_of(named(rest, prefix=f"{first} ")) == [korean]

    [found] = translate(english, return_tensors=True)
    generated = translate.model.generate(**tokenizer(english, return_tensors="pt"))
    assert {name: ids.tolist() for name, ids in found.items()} == {"translation_token_ids": generated[0].tolist()}
    with pytest.raises(KeyError, match="Unknown task"):
        pipeline("translation_en", model=translator_folder)


def test_other_languages_than_the_models_get_a_warning(translator_folder, caplog):
    languages = {"model_kwargs": {"languages": ["en", "ko"]}}
    pipeline("translation_en_to_ko", model=translator_folder, **languages)("one", src_lang="eng_Latn", tgt_lang="ko_KR")
    assert not caplog.text
    pipeline("translation_en_to_de", model=translator_folder, **languages)
    assert "translates from en to ko" in caplog.text


def test_a_score_is_the_sum_of_the_log_probabilities_that_generate_reports(translate, tokenizer, pairs):
    texts, expected = [english for english, _ in pairs[-3:]], []
    for text in texts:
        output = translate.model.generate(
            **tokenizer(text, return_tensors="pt"), output_scores=True, return_dict_in_generate=True
        )
        expected.append(
            translate.model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True).sum()
        )
    assert_close(torch.tensor([each["score"] for each in translate(texts, return_scores=True)]), torch.stack(expected))
    [joined] = translate("\n".join(texts), return_scores=True, split=True)
    assert joined["score"] == pytest.approx(float(sum(expected)), abs=1e-4)


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [(["one", float("nan")], {}, "Text 2 is nan"), ("\udc80", {}, "surrogate"), ("one", {"num_beams": 0}, "num_beams")],
    ids=["nan", "surrogate", "beams"],
)
def test_a_users_mistake_is_a_user_error(translate, texts, options, cause):
    with pytest.raises(UserError, match=cause):
        translate(texts, **options)
