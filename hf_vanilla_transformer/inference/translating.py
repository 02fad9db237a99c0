"""Translating many texts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..data.columns import Columns
from ..data.inputs import Overlong, read_inputs
from ..data.selection import PAIRS
from ..model.decoding import BATCH_SIZE
from ..tasks.translation import translator_for
from ..text.cleaning import clean, require_list
from ..text.translating import TextTranslator
from .lines import Line, TooLong, numbered_groups, overlong_line
from .loading import ModelSource, load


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
) -> Iterator[str | TooLong | None]:
    """One answer for each line or row of `file` or of standard input, as they arrive; None for a blank one."""
    columns = columns or Columns()
    columns = columns if encoding == "utf-8" else replace(columns, encoding=encoding)
    loaded = load(model, "translation", device)
    translator = translator_for(loaded, beams, batch_size=batch_size, split=split, language=columns.source_language)
    groups = numbered_groups(read_inputs(file, columns, PAIRS))
    return (answer for number, lines in groups for answer in _translate_lines(translator, lines, number))


def _translate_lines(translator: TextTranslator, lines: list[Line], first: int) -> Iterator[str | TooLong | None]:
    answers = translator.complete([translator.read(line if isinstance(line, str) else "") for line in lines])
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), first):
        if isinstance(line, Overlong):
            yield overlong_line(f"Line {number}")
        elif answer.too_long:
            yield TooLong(f"Line {number} {answer.too_long}")
        else:
            answer.warn(f"Line {number}")
            yield answer.hypotheses[0].text if clean(line) else None
