"""What the page shows for a text. Nothing here knows of Gradio."""

from dataclasses import dataclass, replace

from ..errors import UserError
from ..inference import Prediction, classify
from ..inspection.explanation import explain
from ..inspection.maps import AttentionMaps, attention_maps
from ..inspection.sentences import Sentence
from ..tasks.loaded_model import LoadedModel
from ..tasks.searching import translator_for
from ..tasks.translations import answer_all
from ..text.cleaning import clean
from ..text.spans import PLACEHOLDERS, Masked

MAX_CHARACTERS = 2000  # One visitor's text must not keep the others waiting for long.


@dataclass(frozen=True)
class Translation:
    text: str
    warnings: list[str]
    sentences: list[tuple[str, Masked]]  # Each as it was typed, and as the text layer gave it to the model.


def translation_of(loaded: LoadedModel, text: str) -> Translation:
    (answer,) = answer_all(translator_for(loaded), [_checked(text)])
    if answer.too_long:
        raise UserError(f"The text {answer.too_long}")
    sentences = [
        (each.chosen.sentence, Masked(each.prefix + each.chosen.masked.text, each.chosen.masked.spans))
        for each in answer.sentences
        if each.chosen and each.chosen.needs_model
    ]
    return Translation(answer.hypotheses[0].text, [f"The text {warning}" for warning in answer.warnings], sentences)


def attention_page(loaded: LoadedModel, source: Masked) -> str:
    """No font has the placeholders, so each is drawn as the span that it stands for, in brackets and as one word."""
    spans = {ord(mark): "/".join(source.spans[at :: len(PLACEHOLDERS)]) for at, mark in enumerate(PLACEHOLDERS)}
    names = {mark: f"[{'␣'.join(span.split())}]" for mark, span in spans.items()}

    def named(sentence: Sentence) -> Sentence:
        tokens = (replace(token, text=token.text.translate(names)) for token in sentence.tokens)
        return Sentence(sentence.text.translate(names), tuple(tokens))

    found = attention_maps(loaded, source.text).kinds
    kinds = {name: replace(each, queries=named(each.queries), keys=named(each.keys)) for name, each in found.items()}
    return AttentionMaps(kinds["cross"].keys.text, kinds["cross"].queries.text, kinds).html()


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
