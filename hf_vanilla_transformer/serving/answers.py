"""What the page shows for a text. Nothing here knows of Gradio."""

from dataclasses import dataclass

from ..errors import UserError
from ..inference import Prediction, classify
from ..inspection.explanation import explain
from ..inspection.maps import attention_maps
from ..tasks.loaded_model import LoadedModel
from ..tasks.searching import translator_for
from ..tasks.translations import answer_all
from ..text.cleaning import clean

MAX_CHARACTERS = 2000  # One visitor's text must not keep the others waiting for long.


@dataclass(frozen=True)
class Translation:
    text: str
    warnings: list[str]
    sentences: list[tuple[str, str]]  # Each as it was typed, and as the text layer gave it to the model.


def translation_of(loaded: LoadedModel, text: str) -> Translation:
    (answer,) = answer_all(translator_for(loaded), [_checked(text)])
    if answer.too_long:
        raise UserError(f"The text {answer.too_long}")
    sentences = [
        (each.chosen.sentence, each.prefix + each.chosen.masked.text)
        for each in answer.sentences
        if each.chosen and each.chosen.needs_model
    ]
    return Translation(answer.hypotheses[0].text, [f"The text {warning}" for warning in answer.warnings], sentences)


def attention_page(loaded: LoadedModel, source: str) -> str:
    return attention_maps(loaded, source).html()


def prediction_for(loaded: LoadedModel, text: str, pair: str | None) -> Prediction:
    (prediction,) = classify(loaded, [_checked(text) if pair is None else (_checked(text), _checked(pair))])
    assert prediction is not None
    return prediction


def explanation_page(loaded: LoadedModel, text: str, pair: str | None, label: str) -> str:
    return explain(loaded, text, label, pair=pair, method="gradients").html()


def _checked(text: object) -> str:
    if isinstance(text, str) and len(text) > MAX_CHARACTERS:
        raise UserError(f"The text has {len(text):,} characters, and this page takes {MAX_CHARACTERS:,}. Shorten it.")
    if not isinstance(text, str) or not clean(text):
        raise UserError("Type a text first.")
    return text
