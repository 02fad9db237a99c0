"""Padding changes nothing, wherever it stands."""

import pytest
import torch
from transformers import DataCollatorForSeq2Seq

from hf_vanilla_transformer import load

from .models import IMPLEMENTATIONS, assert_close, classifier, sources, translator


def on_the_left(rows, is_real):
    return torch.stack([row.roll(int((~real).sum())) for row, real in zip(rows, is_real, strict=True)])


@pytest.mark.parametrize("beams", [1, 3])
def test_left_padding_gives_the_same_translations(translator_folder, pairs, beams):
    loaded, texts = load(translator_folder), [english for english, _ in pairs[-30:]]
    left, right = (
        loaded.tokenizer(texts, padding=True, padding_side=side, return_tensors="pt") for side in ("left", "right")
    )
    expected = loaded.model.generate(**right, num_beams=beams).tolist()
    assert loaded.model.generate(**left, num_beams=beams).tolist() == expected
    assert loaded.model.generate(left["input_ids"], num_beams=beams).tolist() == expected


@pytest.mark.parametrize("settings", [{"classifier_pooling": "last"}, {"fixed_length": 9}], ids=str)
def test_a_classifier_ignores_padding_on_the_left_and_in_the_middle(settings):
    model, right = classifier(**settings), sources()
    left = {name: on_the_left(rows, right["attention_mask"].bool()) for name, rows in right.items()}
    middle = {name: torch.cat([rows[:, :1], 0 * rows[:, :2], rows[:, 1:]], dim=1) for name, rows in right.items()}
    assert_close(model(**left).logits, model(**right).logits)
    assert_close(model(**middle).logits, model(**right).logits)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("collator_shifts", [False, True])
def test_left_padded_labels_give_the_same_loss(tokenizer, pairs, monkeypatch, implementation, collator_shifts):
    model = translator(vocab_size=len(tokenizer), attn_implementation=implementation)
    rows = [dict(tokenizer(english, text_target=korean)) for english, korean in pairs[:8]]
    collator = DataCollatorForSeq2Seq(tokenizer, model if collator_shifts else None)
    expected = model(**collator(rows)).loss
    monkeypatch.setattr(tokenizer, "padding_side", "left")
    assert (collator(rows)["labels"][:, 0] == -100).any()
    assert_close(model(**collator(rows)).loss, expected)


def test_a_prompt_whose_labels_are_ignored_is_still_seen():
    model, inputs = translator(), sources((5,)) | {"decoder_input_ids": torch.tensor([[1, 7, 8, 9]])}
    assert_close(model(**inputs, labels=torch.tensor([[-100, -100, 9, 2]])).logits, model(**inputs).logits)


def test_a_left_padded_prompt_is_continued_as_it_is_alone():
    model, source = translator(), sources((5,))
    alone = model.generate(**source, decoder_input_ids=torch.tensor([[1, 7]]), max_new_tokens=6)
    prompts = {
        "decoder_input_ids": torch.tensor([[0, 0, 1, 7], [1, 4, 5, 6]]),
        "decoder_attention_mask": torch.tensor([[0, 0, 1, 1], [1, 1, 1, 1]]),
    }
    both = model.generate(**{name: rows.repeat(2, 1) for name, rows in source.items()}, **prompts, max_new_tokens=6)
    assert both[0, 2 : 2 + alone.shape[1]].tolist() == alone[0].tolist()
