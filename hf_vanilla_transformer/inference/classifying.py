"""Classifying many texts."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..data.columns import Columns
from ..data.inputs import Overlong, read_inputs
from ..data.selection import LABELLED
from ..errors import UserError
from ..tasks.classification import Classifier
from ..tasks.loaded_model import LoadedModel
from ..tasks.predictions import Prediction, as_predictions, class_logits
from ..tasks.task import token_limit
from ..text.cleaning import clean, require_list, require_text
from .lines import Line, TooLong, numbered_groups, overlong_line
from .loading import ModelSource, load


def classify(model: ModelSource, texts: Iterable[str], *, device: str | None = None) -> list[Prediction | None]:
    """One prediction for each text, or None for a blank one."""
    loaded = load(model, "classification", device)
    checked = [require_text(text, f"Text {number}") for number, text in enumerate(require_list(texts), 1)]
    sources = _tokenize(loaded, checked, 1, "Text")
    for source in sources:
        if isinstance(source, TooLong):
            raise UserError(source.message)
    return _predict_some(loaded, sources)


def classify_file(
    model: ModelSource,
    file: str | os.PathLike | None = None,
    columns: Columns | None = None,
    *,
    device: str | None = None,
) -> Iterator[Prediction | TooLong | None]:
    """Like `translate_file`."""
    loaded = load(model, "classification", device)
    groups = numbered_groups(read_inputs(file, columns, LABELLED))
    return (each for number, rows in groups for each in _predict_some(loaded, _tokenize(loaded, rows, number, "Line")))


def _predict_some(loaded: LoadedModel[Classifier], sources: list[list[int] | TooLong | None]) -> list[Any]:
    logits = class_logits(loaded.model, [source for source in sources if isinstance(source, list)])
    predictions = iter(as_predictions(loaded.model.config, logits))
    return [next(predictions) if isinstance(source, list) else source for source in sources]


def _tokenize(loaded: LoadedModel, lines: Sequence[Line], first: int, noun: str) -> list[list[int] | TooLong | None]:
    limit, texts = token_limit(loaded.model.config), [clean(line) if isinstance(line, str) else "" for line in lines]
    encoded = loaded.tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"] if texts else []

    def check(name: str, line: Line, text: str, ids: list[int]) -> list[int] | TooLong | None:
        if isinstance(line, Overlong):
            return overlong_line(name)
        if len(ids) > limit:
            return TooLong(f"{name} has {len(ids)} tokens, and the model takes at most {limit}. Split it.")
        return ids if text else None

    rows = enumerate(zip(lines, texts, encoded, strict=True), first)
    return [check(f"{noun} {number}", *row) for number, row in rows]
