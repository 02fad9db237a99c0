import copy
import json
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.testing import assert_close
from transformers import pipeline

from hf_vanilla_transformer import UserError, align, attention_maps, load, translate

from .models import AWKWARD, fsmt_tokenizer, untrained_classifier, untrained_translator, word_tokenizer

SHIPPED = Path(__file__).parents[2] / "model_cards" / "tatoeba-de-en"


def recorded_by_search(steps, origins, length):
    """(layers, heads, step, key) from what `generate` recorded, taking each step from the beam in `origins`."""
    rows = [torch.stack([layer[beam, :, -1] for layer in step]) for step, beam in zip(steps, origins, strict=False)]
    return torch.stack([torch.nn.functional.pad(row, (0, length - row.shape[-1])) for row in rows], dim=2)


def test_a_given_target_gives_the_models_own_weights(translator):
    source, target = "two hundred seven", "이백 칠"
    maps = attention_maps(translator, source, target)
    batch = translator.tokenizer(source, text_target=target, return_tensors="pt")
    expected = translator.model(**batch, output_attentions=True)
    for kind in ("encoder", "decoder", "cross"):
        assert_close(getattr(maps, kind), torch.cat(expected[f"{kind}_attentions"]))
    assert maps.source_tokens == ["two", "hundred", "seven", "</s>"]
    assert maps.target_tokens == ["이백", "칠", "</s>"]
    assert maps.decoder_input_tokens == ["<s>", "이백", "칠"]


def test_beam_search_maps_are_those_of_the_chosen_output(translator, pairs):
    # A blurred copy is less sure of itself, so that its best hypothesis moves between beams.
    blurred, tokenizer, changed_beam = copy.deepcopy(translator.model), translator.tokenizer, 0
    for weight in blurred.get_decoder().layers.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    for model, (source, _) in zip([translator.model] * 20 + [blurred] * 20, pairs[2000:], strict=False):
        maps = attention_maps((model, tokenizer), source, beams=4)
        inputs = tokenizer(source, return_tensors="pt")
        search = model.generate(
            **inputs, num_beams=4, output_attentions=True, output_scores=True, return_dict_in_generate=True
        )
        chosen, origins = search.sequences[:, 1:], search.beam_indices[0].tolist()
        assert maps.target == tokenizer.decode(chosen[0], skip_special_tokens=True)

        forced = model(**inputs, labels=chosen, output_attentions=True)
        for kind in ("decoder", "cross"):
            weights = getattr(maps, kind)
            assert_close(weights, torch.cat(forced[f"{kind}_attentions"]))
            recorded = recorded_by_search(search[f"{kind}_attentions"], origins, weights.shape[-1])
            assert_close(weights, recorded, atol=1e-4, rtol=0)
        changed_beam += any(origins)
    assert changed_beam, "Reading beam 0 at every step would have passed too."


@pytest.fixture(scope="module")
def shipped():
    return load(SHIPPED, device="cpu")


def test_the_maps_are_of_the_translation_that_the_user_gets(shipped):
    texts = [
        "Ich liebe dich 😀",
        "WO IST DER BAHNHOF?",
        "Herr Kowalczyk kommt morgen. Wir warten auf ihn!\n\n- Schreib an anna@example.org, bitte.",
        "Frau Özdemir hat 1.299,50 € bezahlt.",
    ]
    expected = translate(shipped, texts)
    assert [attention_maps(shipped, text).target for text in texts] == expected
    assert [each.target.split() for each in align(shipped, [(text, None) for text in texts])] == [
        *map(str.split, expected)
    ]
    with pytest.raises(UserError, match="no translation to draw"):
        attention_maps(shipped, "😀 https://example.org")


def test_each_sentence_is_a_block_and_each_span_stands_under_its_own_words(shipped):
    parts = ["Ich habe das Buch auf www.example.org gefunden.", "Schreib an anna@example.org, bitte."]
    maps, (first, second) = attention_maps(shipped, " ".join(parts)), (attention_maps(shipped, each) for each in parts)
    assert maps.target_tokens == first.target_tokens + second.target_tokens
    assert_close(maps.cross[1, 2], torch.block_diag(first.cross[1, 2], second.cross[1, 2]))
    assert_close(maps.decoder[1, 2], torch.block_diag(first.decoder[1, 2], second.decoder[1, 2]))

    words = maps.words()
    assert [word for word in words.source_tokens if word != "</s>"] == maps.source.split()
    assert [word for word in words.target_tokens if word != "</s>"] == maps.target.split()
    assert not any(
        "\ue000" <= letter <= "\uf8ff" for token in maps.source_tokens + maps.target_tokens for letter in token
    )
    for span in ("www.example.org", "anna@example.org"):
        row, column = (
            [span in word for word in side].index(True) for side in (words.target_tokens, words.source_tokens)
        )
        weights = words.cross[:, :, row].mean(dim=(0, 1)) * torch.tensor(
            [word != "</s>" for word in words.source_tokens]
        )
        assert weights.argmax() == column
    labels = [label.get_text() for label in first.figure("cross", 0, 0).axes[0].get_xticklabels()]
    assert [label for label in labels if "example" in label] == ["www.example.org"]  # Its stand-in is one token.


def test_a_long_text_gets_its_page_but_no_map_that_would_fill_the_memory(shipped):
    maps = attention_maps(shipped, "Wo ist der Bahnhof? " * 200, beams=1)
    assert "200 of 200" in maps.html()
    with pytest.raises(UserError, match=r"Save the \.html page"):
        maps.to_dict()


def test_words_sum_the_attention_they_get_and_average_what_they_pay(translator):
    maps = attention_maps(translator, "seven ö two", "똠 칠")
    words = maps.words()
    assert (words.source_tokens, words.target_tokens) == (["seven", "ö", "two", "</s>"], ["똠", "칠", "</s>"])
    assert words.decoder_input_tokens == ["<s>", "똠", "칠"]
    rows = [at for at, token in enumerate(maps.target_tokens) if token in "␣똠"]
    assert_close(words.cross[..., 0, 1], maps.cross[:, :, rows, 1:4].sum(dim=-1).mean(dim=-1))
    for weights in (words.encoder, words.decoder, words.cross):
        assert_close(weights.sum(dim=-1), torch.ones(weights.shape[:-1]))
    assert_close(words.words().cross, words.cross)


def test_in_the_decoder_a_word_sees_only_the_words_before_it(translator):
    maps = attention_maps(translator, "seven two", "똠방 칠 각하")
    words = maps.words()
    assert not words.decoder.triu(diagonal=1).any()
    seven = maps.target_tokens.index("칠")  # The tokens before it are all of the first word.
    assert_close(words.decoder[..., 1, 1], maps.decoder[..., seven, 1 : seven + 1].sum(dim=-1))


def test_an_output_that_never_ends_keeps_every_step(tokenizer):
    model = untrained_translator(len(tokenizer))
    model.generation_config.update(max_new_tokens=5, suppress_tokens=[0, 1, 2])
    maps = attention_maps((model, tokenizer), "seven")
    assert maps.cross.shape == (3, 2, 5, 2)
    assert_close(maps.words().decoder.sum(dim=-1).mean(), torch.tensor(1.0))


def test_json_holds_tokens_and_nested_weights(translator, classifier, tmp_path):
    maps = attention_maps(translator, AWKWARD, "칠")
    saved = json.loads(maps.save(tmp_path / "new folder" / "a.JSON").read_text(encoding="utf-8"))
    assert (saved["source"], saved["source_tokens"]) == (AWKWARD, maps.source_tokens)
    assert saved["target_tokens"] == ["칠", "</s>"]
    for kind in ("encoder", "decoder", "cross"):
        assert_close(torch.tensor(saved[kind]), getattr(maps, kind))

    saved = attention_maps(classifier, "twenty seven").to_dict()
    assert saved.keys() == {"source", "source_tokens", "encoder", "label", "scores"}
    (expected,) = pipeline("text-classification", model=classifier.model, tokenizer=classifier.tokenizer)(
        "twenty seven"
    )
    assert saved["label"] == expected["label"] == "있음"
    assert saved["scores"]["있음"] == pytest.approx(expected["score"])


def test_a_model_is_taken_in_any_form(translator_folder):
    expected = attention_maps(translator_folder, "forty two", device="cpu")
    piped = pipeline("translation", model=str(translator_folder), device="cpu")
    assert expected.target == piped("forty two")[0]["translation_text"]
    assert_close(attention_maps(piped, "forty two").cross, expected.cross)
    adapted = get_peft_model(piped.model, LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q_proj"]))
    assert_close(attention_maps((adapted, piped.tokenizer), "forty two").cross, expected.cross)


def test_a_model_in_training_is_read_without_dropout_and_left_in_training(tokenizer):
    model = untrained_translator(len(tokenizer), dropout=0.5)
    expected = attention_maps((model, tokenizer), "seven", "칠")
    model.train().get_encoder().eval()
    assert_close(attention_maps((model, tokenizer), "seven", "칠").cross, expected.cross)
    assert (model.get_decoder().training, model.get_encoder().training) == (True, False)


def test_half_precision_can_be_saved(tokenizer):
    maps = attention_maps((untrained_translator(len(tokenizer)).bfloat16(), tokenizer), "seven", "칠")
    assert maps.cross.dtype == torch.float32
    assert "칠" in maps.html()


def test_two_vocabularies(tmp_path):
    source, target = word_tokenizer("a dog runs"), word_tokenizer("개가 달린다")
    model = untrained_translator(len(source), decoder_vocab_size=len(target), share_encoder_decoder_embeddings=False)
    model.target_tokenizer = target
    assert attention_maps((model, source), "a dog", "개가 달린다").target_tokens == ["개가", "달린다", "</s>"]
    model.generation_config.update(max_new_tokens=2, suppress_tokens=[0, 1, 2, 3, 4])
    assert attention_maps((model, source), "a dog").target_tokens == ["달린다", "달린다"]

    model = untrained_translator(13, pad_token_id=1, bos_token_id=0, decoder_start_token_id=2)
    maps = attention_maps((model, fsmt_tokenizer(tmp_path)), "a dog", "Hund")
    assert (maps.source_tokens, maps.decoder_input_tokens) == (["a", "do", "g", "</s>"], ["</s>", "Hu", "n", "d"])


def test_padding_that_a_converted_classifier_sees_is_shown(tokenizer):
    model = untrained_classifier(len(tokenizer), fixed_length=6)
    maps = attention_maps((model, tokenizer), "twenty seven")
    assert maps.source_tokens == ["twenty", "seven", "</s>", "<pad>", "<pad>", "<pad>"]
    assert maps.words().source_tokens == ["twenty", "seven", "</s>", "<pad>"]
    assert_close(maps.words().encoder[..., 0, 3], maps.encoder[..., 0, 3:].sum(dim=-1))
    with pytest.raises(UserError, match="has 7 tokens, and this model's limit is 6"):
        attention_maps((model, tokenizer), "seven " * 6)


@pytest.mark.parametrize(("threshold", "expected"), [(None, ["c"]), (0.2, ["c", "a"]), (0.95, [])])
def test_a_multi_label_classifier_names_the_labels_over_its_threshold(tokenizer, threshold, expected):
    settings = dict(id2label=dict(enumerate("abc")), problem_type="multi_label_classification")
    model = untrained_classifier(len(tokenizer), **settings, **({"threshold": threshold} if threshold else {}))
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([0.3, 0.1, 0.9]).logit()
    maps = attention_maps((model, tokenizer), "seven")
    assert maps.label == expected
    assert ("none reaches" in maps.html()) == (not expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(text=" \n"), "text is empty. Give a sentence"),
        (dict(text="one", target=""), "target is empty.*no target"),
        (dict(text=["one", "two"]), "one call for each sentence"),
        (dict(text="caf\udce9"), "UTF-8"),
        (dict(text="seven " * 256), "257 tokens, and the limit is 256.*`max_tokens`"),
        (dict(text="one", target="칠 " * 9, max_tokens=9), "target has 10 tokens"),
        (dict(text="one", target="일", beams=2), "Leave out `beams`"),
        (dict(text="one", beams=0), "Give 1 for greedy"),
    ],
)
def test_bad_text_names_the_remedy(translator, arguments, message):
    with pytest.raises(UserError, match=message):
        attention_maps(translator, **arguments)


def test_bad_models_and_views_name_the_remedy(translator, classifier, tokenizer, tmp_path):
    with pytest.raises(UserError, match=r"\(model, tokenizer\)"):
        attention_maps(translator.model, "one")
    with pytest.raises(UserError, match="not this package's translator or classifier"):
        attention_maps((translator.model.base_model, tokenizer), "one")
    with pytest.raises(UserError, match="Leave out `target`"):
        attention_maps(classifier, "one", "일")
    with pytest.raises(UserError, match=r"no cross attention\. Choose encoder"):
        attention_maps(classifier, "one").figure("cross")
    diverged = untrained_classifier(len(tokenizer))
    diverged.get_input_embeddings().weight.data.fill_(torch.nan)
    with pytest.raises(UserError, match="earlier checkpoint"):
        attention_maps((diverged, tokenizer), "one")

    maps, kept = attention_maps((untrained_translator(len(tokenizer)), tokenizer), "one", "일"), tmp_path / "kept.html"
    kept.write_text("older")
    for view, message in [
        (dict(layer=3), "no layer 3. Choose a layer from 0 to 2"),
        (dict(kind="encoder", layer=2), "from 0 to 1"),
        (dict(head=-3), "no head -3. Choose a head from 0 to 1"),
    ]:
        with pytest.raises(UserError, match=message):
            maps.save(kept, **view)
    assert kept.read_text() == "older"
