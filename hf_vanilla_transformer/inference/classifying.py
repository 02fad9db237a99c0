"""Classifying many texts."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..data.columns import Columns
from ..data.inputs import Input, Line, Overlong, read_inputs, read_rows
from ..data.selection import LABELLED, Text, clean_texts, texts_in
from ..tasks.answers import Prediction, require_input_form
from ..tasks.classification import Classifier
from ..tasks.loaded_model import LoadedModel
from ..tasks.predictions import as_predictions, class_logits
from ..tasks.task import token_limit
from ..text.cleaning import require_list, require_text
from .answer_file import AnswerFile, is_table, rows_of
from .folders import ModelSource, load
from .lines import TooLong, numbered_groups, overlong_line, refuse_too_long
from .loading import columns_for


def classify(
    model: ModelSource,
    texts: Any,
    *,
    columns: Columns | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Prediction | None]:
    """One prediction for each text, or None for a blank one.

    texts: strings, or pairs of them for a model that takes two; or a DataFrame, a `Dataset` or a file's `Path`.
    out: a table file to write, with the answers beside the rows.
    """
    loaded = load(model, "classification", device)
    if is_table(texts, out):
        return refuse_too_long(classify_file(loaded, texts, columns, out=out, overwrite=overwrite))
    checked = [_checked(text, f"Text {number}") for number, text in enumerate(require_list(texts), 1)]
    for are_pairs in {isinstance(text, tuple) for text in checked}:
        require_input_form(loaded.model.config, are_pairs, "Give a list of (text, other text).")
    file = None if out is None else AnswerFile(out, overwrite, LABELLED, rows_of(checked, LABELLED), None)
    answers = _predict(loaded, checked, refuse_too_long(_tokenize(loaded, checked, 1, "Text")))
    return file.write(answers) if file else answers


def classify_file(
    model: ModelSource,
    file: Input = None,
    columns: Columns | None = None,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Iterator[Prediction | TooLong | None]:
    """Like `translate_file`."""
    loaded = load(model, "classification", device)
    columns = columns_for(loaded, columns)

    def answers(lines: Iterator[Line]) -> Iterator[Any]:
        for number, group in numbered_groups(lines):
            yield from _predict(loaded, group, _tokenize(loaded, group, number, "Line"))

    if out is None:
        return answers(read_inputs(file, columns, LABELLED))
    table = AnswerFile(out, overwrite, LABELLED, read_rows(file, columns, LABELLED), file)
    return iter(table.write(answers(iter(table.lines))))


def _checked(text: object, name: str) -> Text:
    if isinstance(text, dict) and text.keys() == {"text", "text_pair"}:  # As transformers' pipeline takes them.
        text = text["text"], text["text_pair"]
    if isinstance(text, tuple | list) and len(text) == 2:
        return require_text(text[0], name), require_text(text[1], name)
    return require_text(text, name)


def _predict(loaded: LoadedModel[Classifier], lines: Sequence[Line], sources: list[Any]) -> list[Any]:
    are_pairs = any(isinstance(line, tuple) for line in lines)
    logits = class_logits(loaded.model, [source for source in sources if isinstance(source, list)], are_pairs)
    predictions = iter(as_predictions(loaded.model.config, logits))
    return [next(predictions) if isinstance(source, list) else source for source in sources]


def _tokenize(loaded: LoadedModel, lines: Sequence[Line], first: int, noun: str) -> list[list[int] | TooLong | None]:
    texts: list[Any] = ["" if isinstance(line, Overlong) else clean_texts(line) for line in lines]
    encoded = loaded.tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"] if texts else []
    limit = token_limit(loaded.model.config)

    def check(name: str, line: Line, text: Text, ids: list[int]) -> list[int] | TooLong | None:
        if isinstance(line, Overlong):
            return overlong_line(name)
        if len(ids) > limit:
            return TooLong(f"{name} has {len(ids)} tokens, and the model takes at most {limit}. Split it.")
        return ids if all(texts_in(text)) else None

    rows = enumerate(zip(lines, texts, encoded, strict=True), first)
    return [check(f"{noun} {number}", *row) for number, row in rows]
