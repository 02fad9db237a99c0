"""Translating and classifying many texts, by the fast paths."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .data.columns import Columns
from .data.inputs import MAX_LINE_LENGTH, Overlong, read_inputs
from .data.streaming import as_they_arrive, in_even_groups
from .errors import UserError
from .loading import LoadedModel, ModelSource, load
from .model.decoding import BATCH_SIZE, sorted_batches, without_dropout
from .model.translating import require_count, text_translator
from .text.cleaning import clean, require_list, require_text
from .text.translating import TextTranslator

CLASSIFIER_BATCH_SIZE = 128
LINES_AT_ONCE = 2048  # The more there are to sort, the more alike are the lengths in a batch.
Line = str | Overlong
Sources = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Prediction:
    label: str | list[str]  # A list for a multi-label model.
    scores: dict[str, float]  # The probability of every label.


@dataclass(frozen=True)
class TooLong:
    """Stands in a stream of answers for a line that the model cannot take."""

    message: str


def translate(
    model: ModelSource,
    texts: Iterable[str],
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    device: str | None = None,
) -> list[str]:
    """One translation for each text. `beams` and `split`, into sentences, default to the model's own settings."""
    translator = translator_for(load(model, "translation", device), beams, batch_size=batch_size, split=split)
    return [best.text for best, *_ in translator.translate(require_list(texts))]


def classify(model: ModelSource, texts: Iterable[str], *, device: str | None = None) -> list[Prediction | None]:
    """One prediction for each text, or None for a blank one."""
    loaded = load(model, "classification", device)
    checked = [require_text(text, f"Text {number}") for number, text in enumerate(require_list(texts), 1)]
    sources = _tokenize(loaded, checked, 1, "Text")
    for source in sources:
        if isinstance(source, TooLong):
            raise UserError(source.message)
    return _predict_some(loaded, sources)


def translate_file(
    model: ModelSource,
    file: str | os.PathLike | None = None,
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    encoding: str = "utf-8",
    device: str | None = None,
) -> Iterator[str | TooLong | None]:
    """One answer for each line of `file` or of standard input, as the lines arrive; None for a blank one."""
    translator = translator_for(load(model, "translation", device), beams, batch_size=batch_size, split=split)
    groups = _numbered_groups(read_inputs(file, Columns(encoding=encoding), table=False))
    return (answer for number, lines in groups for answer in _translate_lines(translator, lines, number))


def classify_file(
    model: ModelSource,
    file: str | os.PathLike | None = None,
    columns: Columns | None = None,
    *,
    device: str | None = None,
) -> Iterator[Prediction | TooLong | None]:
    """Like `translate_file`, for lines or for the rows of a table."""
    loaded = load(model, "classification", device)
    groups = _numbered_groups(read_inputs(file, columns, table=True))
    return (each for number, rows in groups for each in _predict_some(loaded, _tokenize(loaded, rows, number, "Line")))


def translator_for(loaded: LoadedModel, beams: int | None, **options: Any) -> TextTranslator:
    return text_translator(loaded.model, loaded.tokenizer, **beam_options(beams), **options)


def beam_options(beams: int | None) -> dict[str, Any]:
    if beams is None:
        return {}
    require_count("beams", beams, "Give 1 for greedy search, or more for beam search.")
    return {"num_beams": beams}


@torch.inference_mode()
def class_probabilities(model: Any, sources: Sources) -> Tensor:
    """(texts, labels)"""
    config = model.config
    if config.num_labels == 1 or config.problem_type == "regression":
        raise UserError('This model predicts numbers, not classes. Run it with pipeline("text-classification").')
    logits = torch.empty(len(sources), config.num_labels)
    with without_dropout(model):
        for indexes, ids, mask in sorted_batches(sources, CLASSIFIER_BATCH_SIZE, config.pad_token_id, model.device):
            logits[indexes] = model(ids, mask).logits.float().cpu()
    return logits.sigmoid() if is_multi_label(config) else logits.softmax(dim=-1)


def is_multi_label(config: Any) -> bool:
    return config.problem_type == "multi_label_classification"


def threshold_of(config: Any) -> float:
    """The probability from which a multi-label model gives a label."""
    return getattr(config, "threshold", 0.5)


def token_limit(config: Any) -> int:
    return config.fixed_length or config.max_position_embeddings


def _predict(loaded: LoadedModel, sources: Sources) -> list[Prediction]:
    config = loaded.model.config
    names = [config.id2label[index] for index in range(config.num_labels)]
    multi_label, threshold = is_multi_label(config), threshold_of(config)
    predictions = []
    for row in class_probabilities(loaded.model, sources).tolist():
        scores = dict(zip(names, row, strict=True))
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        label = [name for name in ranked if scores[name] >= threshold] if multi_label else ranked[0]
        predictions.append(Prediction(label, scores))
    return predictions


def _numbered_groups(lines: Iterator[Line]) -> Iterator[tuple[int, list[Line]]]:
    """Lines to answer together, with the number of the first."""
    number = 1
    for arrived in as_they_arrive(lines, LINES_AT_ONCE):
        for group in in_even_groups(arrived, lambda line: len(line) if isinstance(line, str) else 0):
            yield number, group
            number += len(group)


def _translate_lines(translator: TextTranslator, lines: list[Line], first: int) -> Iterator[str | TooLong | None]:
    answers = translator.complete([translator.read(line if isinstance(line, str) else "") for line in lines])
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), first):
        if isinstance(line, Overlong):
            yield _overlong(f"Line {number}")
        elif answer.too_long:
            yield TooLong(f"Line {number} {answer.too_long}")
        else:
            answer.warn(f"Line {number}")
            yield answer.hypotheses[0].text if clean(line) else None


def _predict_some(loaded: LoadedModel, sources: list[list[int] | TooLong | None]) -> list[Any]:
    predictions = iter(_predict(loaded, [source for source in sources if isinstance(source, list)]))
    return [next(predictions) if isinstance(source, list) else source for source in sources]


def _tokenize(loaded: LoadedModel, lines: Sequence[Line], first: int, noun: str) -> list[list[int] | TooLong | None]:
    limit, texts = token_limit(loaded.model.config), [clean(line) if isinstance(line, str) else "" for line in lines]
    encoded = loaded.tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"] if texts else []

    def check(name: str, line: Line, text: str, ids: list[int]) -> list[int] | TooLong | None:
        if isinstance(line, Overlong):
            return _overlong(name)
        if len(ids) > limit:
            return TooLong(f"{name} has {len(ids)} tokens, and the model takes at most {limit}. Split it.")
        return ids if text else None

    rows = enumerate(zip(lines, texts, encoded, strict=True), first)
    return [check(f"{noun} {number}", *row) for number, row in rows]


def _overlong(name: str) -> TooLong:
    return TooLong(f"{name} has more than {MAX_LINE_LENGTH:,} characters. Split it.")
