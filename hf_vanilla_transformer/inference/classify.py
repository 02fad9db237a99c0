"""Classifying texts, from a list, a file or a table, in batches of similar length."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..batching import Sources, segment_ids, without_dropout
from ..data.batches import fitted_ids
from ..data.columns import Columns
from ..data.inputs import (
    Input,
    Line,
    Overlong,
    TooLong,
    numbered_groups,
    overlong_line,
    read_inputs,
    refuse_too_long,
)
from ..data.selection import LABELLED, Text, clean_texts, texts_in
from ..errors import UserError, option
from ..fast.threads import encode_in_batches
from ..fields import as_probabilities, is_fitted, label_names, token_limit
from ..storage.answer_tables import is_table
from ..storage.load import AnyModel, columns_for, load_to_answer, require_input_form
from ..text.cleaning import require_list, require_text
from .prediction import Prediction
from .review import Review, describe_counts

if TYPE_CHECKING:  # The paper's own model answers without the seconds that importing transformers takes.
    from ..model.classifier import Classifier
    from ..model.configuration import VanillaTransformerConfig
    from ..storage.loaded_model import LoadedModel

logger = logging.getLogger(__name__)


def classify(
    model: AnyModel,
    texts: Any,
    *,
    columns: Columns | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[Prediction | None]:
    """One prediction for each text, or None for a blank one.

    texts: strings, or pairs of them for a model that takes two; or a table, as a DataFrame, a `Dataset`,
        a list of dicts or a file's `Path`.
    out: a table file to write, with the answers, a final label and a mark for review beside each row.
        A labelled row that the model learnt then gets the prediction of a fold that did not.
    """
    if is_table(texts, out):
        return refuse_too_long(classify_file(model, texts, columns, out=out, overwrite=overwrite, device=device))
    loaded = load_to_answer(model, "classification", device)
    if columns is not None and columns.describes_table:
        raise UserError(f"A list of texts has no columns. Leave out {option('columns')}, or give a table.")
    checked = [_checked(text, f"Text {number}") for number, text in enumerate(require_list(texts), 1)]
    for are_pairs in {isinstance(text, tuple) for text in checked}:
        require_input_form(loaded.model.config, are_pairs, "Give a list of (text, other text).")
    review = None if out is None else Review(loaded, checked, Columns(), out, overwrite)
    answers = _predict(loaded, checked, refuse_too_long(_tokenize(loaded, checked, 1, "Text")))
    return review.write(answers) if review else answers


def classify_file(
    model: AnyModel,
    file: Input = None,
    columns: Columns | None = None,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Iterator[Prediction | TooLong | None]:
    """One prediction for each line or row of `file` or of standard input, as they arrive; None for a blank one.

    With `out`, that file is written with the rows and their answers before this returns.
    """
    loaded = load_to_answer(model, "classification", device)
    columns = columns_for(loaded, columns)
    if out is None:
        return _counted(loaded, predict_lines(loaded, read_inputs(file, columns, LABELLED)))
    review = Review(loaded, file, columns, out, overwrite)
    return iter(review.write(predict_lines(loaded, review.table.lines)))


def predict_lines(loaded: LoadedModel[Classifier], lines: Iterable[Line]) -> Iterator[Any]:
    for number, group in numbered_groups(iter(lines)):
        yield from _predict(loaded, group, _tokenize(loaded, group, number, "Line"))


def _counted(loaded: LoadedModel, answers: Iterator[Any]) -> Iterator[Any]:
    counts: Counter[tuple[str, ...]] = Counter()
    for answer in answers:
        if isinstance(answer, Prediction):
            counts[tuple(answer.chosen)] += 1
        yield answer
    logger.info("%s", describe_counts(loaded.config, counts.elements()))


def _checked(text: object, name: str) -> Text:
    if isinstance(text, dict) and text.keys() == {"text", "text_pair"}:  # As transformers' pipeline takes them.
        text = text["text"], text["text_pair"]
    if isinstance(text, tuple | list) and len(text) == 2:
        return require_text(text[0], name), require_text(text[1], name)
    return require_text(text, name)


def _predict(loaded: LoadedModel[Classifier], lines: Sequence[Line], sources: list[Any]) -> list[Any]:
    are_pairs = any(isinstance(line, tuple) for line in lines)
    outputs = class_outputs(loaded.model, [source for source in sources if isinstance(source, list)], are_pairs)
    predictions = iter(as_predictions(loaded.model.config, *outputs))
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


def as_predictions(
    config: VanillaTransformerConfig, logits: Tensor, familiarity: Tensor | None = None
) -> list[Prediction]:
    """Only a fitted head measures familiarity. For any other model it is the highest probability."""
    probabilities = as_probabilities(config, logits)
    familiarity = probabilities.amax(dim=1) if familiarity is None else familiarity
    return [Prediction.of(config, *row) for row in zip(probabilities.tolist(), familiarity.tolist(), strict=True)]


@torch.inference_mode()
def class_outputs(model: Classifier, sources: Sources, are_pairs: bool = False) -> tuple[Tensor, Tensor | None]:
    """The logits (texts, labels) of tokenized texts, and their familiarity (texts,) if the model measures it."""
    config = model.config
    if len(label_names(config)) == 1 or config.problem_type == "regression":
        raise UserError('This model predicts numbers, not classes. Run it with pipeline("text-classification").')
    logits = torch.empty(len(sources), len(label_names(config)))
    familiarity = torch.empty(len(sources)) if is_fitted(config) else None

    def encode(indexes: list[int], ids: Tensor, mask: Tensor) -> None:
        output = model(ids, mask, token_type_ids=segment_ids(ids, config)) if are_pairs else model(ids, mask)
        logits[indexes] = output.logits.float().cpu()
        if familiarity is not None:
            familiarity[indexes] = output.familiarity.cpu()

    with without_dropout(model):
        encode_in_batches(model, encode, sources)
    return logits, familiarity


def logits_of(loaded: LoadedModel[Classifier], texts: Sequence[Text]) -> tuple[Tensor, int]:
    """The logits and the number of truncated texts. Leaving those texts out would flatter the model."""
    sources, is_cut = fitted_ids(loaded.tokenizer, [*map(clean_texts, texts)], token_limit(loaded.model.config))
    return class_outputs(loaded.model, sources, are_pairs=isinstance(texts[0], tuple))[0], int(is_cut.sum())
