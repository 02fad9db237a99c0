"""Translating many texts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..data.columns import Columns
from ..data.inputs import Overlong, read_inputs
from ..data.selection import PAIRS
from ..errors import UserError
from ..model.decoding import BATCH_SIZE
from ..tasks.loaded_model import LoadedModel
from ..tasks.searching import SearchOptions, translator_for
from ..text.cleaning import clean, require_list
from ..text.translating import Hypothesis, TextTranslator
from .lines import Line, TooLong, numbered_groups, overlong_line
from .loading import ModelSource, load, load_ensemble, with_own_languages

FileAnswers = Iterator[list[Hypothesis] | TooLong | None]


def translate(
    model: ModelSource,
    texts: Iterable[str],
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    device: str | None = None,
    **search: Any,
) -> list[str]:
    """One translation for each text. `beams` and `split`, into sentences, default to the model's own settings.

    `search` takes `length_penalty`, `sample` with `top_p`, `temperature` and `seed`, and an `ensemble` of more models.
    """
    _refuse_n_best(search, "hypotheses")
    search |= {"n_best": None, "beams": beams, "batch_size": batch_size, "split": split, "device": device}
    return [best.text for best, *_ in hypotheses(model, texts, **search)]


def hypotheses(
    model: ModelSource, texts: Iterable[str], *, n_best: int | None = 1, device: str | None = None, **options: Any
) -> list[list[Hypothesis]]:
    """For each text, its `n_best` translations with their scores, best first. `options` are those of `translate`.

    A score is the log-probability, which beam search divides by its length penalty. `n_best=None` gives no scores.
    """
    return _translator(load(model, "translation", device), n_best=n_best, **options).translate(require_list(texts))


def translate_file(
    model: ModelSource,
    file: str | os.PathLike | None = None,
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    encoding: str = "utf-8",
    columns: Columns | None = None,
    device: str | None = None,
    **search: Any,
) -> Iterator[str | TooLong | None]:
    """One answer for each line or row of `file` or of standard input, as they arrive; None for a blank one."""
    _refuse_n_best(search, "hypotheses_file")
    columns = columns if encoding == "utf-8" else replace(columns or Columns(), encoding=encoding)
    search |= {"n_best": None, "beams": beams, "batch_size": batch_size, "split": split, "device": device}
    answers = hypotheses_file(model, file, columns=columns, **search)
    return (answer[0].text if isinstance(answer, list) else answer for answer in answers)


def hypotheses_file(
    model: ModelSource,
    file: str | os.PathLike | None = None,
    *,
    n_best: int | None = 1,
    columns: Columns | None = None,
    device: str | None = None,
    **options: Any,
) -> FileAnswers:
    """What `hypotheses` gives, for the lines or rows that `translate_file` reads."""
    loaded = load(model, "translation", device)
    columns = with_own_languages(loaded, columns)
    translator = _translator(loaded, columns.source_language, n_best=n_best, **options)
    groups = numbered_groups(read_inputs(file, columns, PAIRS))
    return (answer for number, lines in groups for answer in _translate_lines(translator, lines, number))


def _translator(
    loaded: LoadedModel,
    language: str | None = None,
    *,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    ensemble: Iterable[ModelSource] | None = None,
    **search: Any,
) -> TextTranslator:
    options = SearchOptions(ensemble=load_ensemble(loaded, ensemble), **search)
    return translator_for(loaded, options, batch_size=batch_size, split=split, language=language)


def _refuse_n_best(search: dict[str, Any], other: str) -> None:
    if search.get("n_best") not in (None, 1):
        raise UserError(f"This gives one string for each text. For `n_best` translations with scores, call {other}().")


def _translate_lines(translator: TextTranslator, lines: list[Line], first: int) -> FileAnswers:
    answers = translator.complete([translator.read(line if isinstance(line, str) else "") for line in lines])
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), first):
        if isinstance(line, Overlong):
            yield overlong_line(f"Line {number}")
        elif answer.too_long:
            yield TooLong(f"Line {number} {answer.too_long}")
        else:
            answer.warn(f"Line {number}")
            yield answer.hypotheses if clean(line) else None
