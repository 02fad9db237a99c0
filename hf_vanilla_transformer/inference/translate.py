"""Translating texts and files: load the model, put the text layer around its search, and answer each text."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from ..data.columns import Columns
from ..data.files import STANDARD_INPUT, open_file
from ..data.inputs import Input, Line, Overlong, TooLong, numbered_groups, overlong_line, read_inputs, refuse_too_long
from ..data.selection import PAIRS
from ..errors import UserError, option
from ..storage.answer_tables import AnswerTable, is_table
from ..storage.atomic import new_file, require_new_file
from ..storage.load import AnyModel, columns_for, load, load_to_answer
from ..text.cleaning import clean, require_list
from ..text.layer import BATCH_SIZE, Answer, TextTranslator
from ..text.stand_ins import Hypothesis
from .search_options import open_translator

TABLE_ENDINGS = (".xlsx", ".csv", ".tsv", ".jsonl", ".parquet")
FileAnswers = Iterator[list[Hypothesis] | TooLong | None]


def translate(
    model: AnyModel,
    texts: Iterable[str],
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    bare: bool = False,
    to: str | None = None,
    document: bool = False,
    columns: Columns | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **search: Any,
) -> list[str]:
    """One translation for each text. `beams` and `split`, into sentences, default to the model's own settings.

    `to` is the target language of a model of both directions, which otherwise goes by each text's script.
    `bare=True` leaves the text layer out, and gives what `generate()` gives.
    `search` takes `length_penalty`, `sample` with `top_p`, `temperature` and `seed`, and an `ensemble` of more models.
    `compile=True` makes a long run of single sentences faster, after half a minute of compiling.
    `texts` may also be a DataFrame, a `Dataset` or a file's `Path`, which `document=True` reads as one text.
    `out` gets the rows with their translations.
    """
    _refuse_n_best(search, "hypotheses")
    search |= {"n_best": None, "beams": beams, "batch_size": batch_size, "split": split, "bare": bare, "to": to}
    if is_table(texts, out):
        search |= {"document": document, "columns": columns, "out": out, "overwrite": overwrite, "device": device}
        return [answer or "" for answer in refuse_too_long(translate_file(model, cast(Input, texts), **search))]
    if columns and columns.describes_table:
        raise UserError(f"{option('columns')} describes a table, and these are texts. Leave it out.")
    texts = require_list(texts)
    translator = open_translator(load_to_answer(model, "translation", device), **search)
    table = None if out is None else AnswerTable(out, overwrite, PAIRS, texts, Columns())
    translations = [best.text for best, *_ in translator.translate(texts)]
    return table.write(translations) if table else translations


def hypotheses(
    model: AnyModel, texts: Iterable[str], *, n_best: int | None = 1, device: str | None = None, **options: Any
) -> list[list[Hypothesis]]:
    """For each text, its `n_best` translations with their scores, best first. `options` are those of `translate`.

    A score is the log-probability, which beam search divides by its length penalty. `n_best=None` gives no scores.
    """
    return open_translator(load(model, "translation", device), n_best=n_best, **options).translate(require_list(texts))


def translate_file(
    model: AnyModel,
    file: Input = None,
    *,
    beams: int | None = None,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    bare: bool = False,
    to: str | None = None,
    document: bool = False,
    columns: Columns | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **search: Any,
) -> Iterator[str | TooLong | None]:
    """One answer for each line or row of `file` or of standard input, as they arrive; None for a blank one.

    With `document=True`, one answer for the whole file. With `out`, that file is written before this returns.
    """
    _refuse_n_best(search, "hypotheses_file")
    loaded = load_to_answer(model, "translation", device)
    columns = columns_for(loaded, columns, to)
    search |= {"n_best": None, "beams": beams, "batch_size": batch_size, "split": split, "bare": bare, "to": to}
    translator = open_translator(loaded, columns.source_language, **search)
    if document:
        return iter([_translate_document(translator, file, columns, out, overwrite)])
    table = None if out is None else AnswerTable(out, overwrite, PAIRS, file, columns)
    answers = _answers(translator, iter(table.lines) if table else read_inputs(file, columns, PAIRS))
    texts = (answer[0].text if isinstance(answer, list) else answer for answer in answers)
    return iter(table.write(texts)) if table else texts


def hypotheses_file(
    model: AnyModel,
    file: Input = None,
    *,
    n_best: int | None = 1,
    document: bool = False,
    columns: Columns | None = None,
    device: str | None = None,
    **options: Any,
) -> FileAnswers:
    """What `hypotheses` gives, for the lines or rows that `translate_file` reads."""
    loaded = load(model, "translation", device)
    columns = columns_for(loaded, columns, options.get("to"))
    translator = open_translator(loaded, columns.source_language, n_best=n_best, **options)
    if document:
        return iter(translator.translate([_read_document(file, columns)]))
    return _answers(translator, read_inputs(file, columns, PAIRS))


def _translate_document(
    translator: TextTranslator, file: Input, columns: Columns, out: str | os.PathLike | None, overwrite: bool
) -> str:
    if out is not None:
        if Path(out).suffix.lower() in TABLE_ENDINGS:
            raise UserError(f"{option('document', True)} gives one text, not a table. Let {option('out')} end in .txt.")
        if (
            isinstance(file, str | os.PathLike)
            and Path(file).expanduser().resolve() == Path(out).expanduser().resolve()
        ):
            raise UserError(f"{out} is the input, which would be lost. Choose another {option('out')}.")
        require_new_file(out, overwrite)
    [[translation]] = translator.translate([_read_document(file, columns)])
    if out is not None:
        with new_file(out, overwrite) as path:
            path.write_text(translation.text + "\n", encoding="utf-8")
    return translation.text


def _read_document(file: Input, columns: Columns) -> str:
    is_path = isinstance(file, str | os.PathLike)
    if columns.describes_table or (Path(file).suffix.lower() in TABLE_ENDINGS if is_path else file is not None):  # type: ignore[arg-type]
        raise UserError(f"{option('document', True)} reads a text file. In a table, each cell is one text already.")
    with open_file(file or STANDARD_INPUT, columns.encoding) as opened:  # type: ignore[arg-type]
        return "\n".join(opened.lines())


def _refuse_n_best(search: dict[str, Any], other: str) -> None:
    if search.get("n_best") not in (None, 1):
        raise UserError(f"This gives one string for each text. For {option('n_best')} with scores, call {other}().")


def _answers(translator: TextTranslator, lines: Iterator[Line]) -> FileAnswers:
    return (each for number, group in numbered_groups(lines) for each in _translate_lines(translator, group, number))


def _translate_lines(translator: TextTranslator, lines: list[Line], first: int) -> FileAnswers:
    answers = translator.complete([translator.read(line if isinstance(line, str) else "") for line in lines])
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), first):
        if isinstance(line, Overlong):
            yield overlong_line(f"Line {number}")
        elif answer.too_long:
            yield TooLong(f"Line {number} {answer.too_long}")
        else:
            answer.warn(f"Line {number}")
            yield answer.hypotheses if clean(str(line)) else None


def answer_all(translator: TextTranslator, texts: Iterable[str]) -> list[Answer]:
    """Without logging each one's warnings."""
    return translator.complete([translator.read(text) for text in texts])


def best_texts(translator: TextTranslator, texts: Iterable[str]) -> list[str]:
    return [answer.hypotheses[0].text for answer in answer_all(translator, texts)]
