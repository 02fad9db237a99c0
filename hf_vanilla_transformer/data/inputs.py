"""The texts that `translate` and `classify` answer: exactly one for each line or row, as it arrives."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from .columns import Columns
from .reading.aligned import sides_in
from .reading.arrow_tables import kind_in_memory, read_in_memory
from .reading.cells import Row, as_line
from .reading.files import MAX_LINE_LENGTH, STANDARD_INPUT, open_file
from .reading.header import wanted_names
from .reading.lookalikes import SAMPLE_LINES, looks_like_table, refuse_fasttext
from .reading.tables import TABLE_ENDINGS, WORKBOOK_ENDINGS, Table, read_table
from .selection import LABELLED, Fields, Text, select_rows

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overlong:
    """Stands for a line or a row of more than `MAX_LINE_LENGTH` characters."""

    number: int  # From 1. A table's rows count from below its header.


Input: TypeAlias = Union[str, os.PathLike, "Dataset", "DataFrame", None]
Line: TypeAlias = Text | Overlong


def read_inputs(file: Input, columns: Columns | None = None, fields: Fields = LABELLED) -> Iterator[Line]:
    """Reads `file`, or standard input for `None` or "-". Its ending, `columns` or its first lines can make it a table.

    An empty line, an empty row, a repeated header and a row that `columns.where` leaves out each give "", so that
    output lines up.
    """
    return (line for _, line in islice(read_rows(file, columns or Columns(), fields), 1, None))


def read_rows(file: Any, columns: Columns, fields: Fields) -> Iterator[tuple[Row, Line]]:
    """The header, and then what `read_inputs` gives, each with the cells of its row."""
    needed = fields.needed(columns, with_answer=False)
    if kind := kind_in_memory(file):
        yield from table_rows(Table.from_rows(f"The {kind}", read_in_memory(file)), fields, columns)
        return
    sides = None if file is None else sides_in(file, columns.languages)
    with open_file(sides[0] if sides else STANDARD_INPUT if file is None else file, columns.encoding) as opened:
        lines = opened.lines(cut_overlong=True)
        is_table = columns.describes_table or (opened.ending in TABLE_ENDINGS and columns.delimiter != "none")
        if not is_table and columns.delimiter != "none":
            count = SAMPLE_LINES if opened.binary.seekable() else 1  # A pipe's next line may be slow to come.
            refuse_fasttext(opened.name, top := list(islice(lines, count)))
            lines, is_table = chain(top, lines), looks_like_table(top, wanted_names(needed))
        if not is_table:
            yield [fields.input], ""
            for number, line in enumerate(lines, 1):
                is_overlong = len(line) > MAX_LINE_LENGTH
                yield [line], Overlong(number) if is_overlong else as_line(line) if line.strip() else ""
            return
        table = read_table(opened, columns, needed, Counter(), cut_overlong=True, lines=lines)
        if table.header_is_row and opened.ending not in WORKBOOK_ENDINGS:
            table = replace(table, hint=f'{table.hint} If each line is one text, add `delimiter="none"`.')
        yield from table_rows(table, fields, columns)


def table_rows(table: Table, fields: Fields, columns: Columns, with_answer: bool = False) -> Iterator[tuple[Row, Line]]:
    yield table.header, ""
    for number, row in enumerate(select_rows(table, fields, columns, with_answer=with_answer), 1):
        if any(isinstance(cell, str) and len(cell) > MAX_LINE_LENGTH for cell in row.cells):
            yield row.cells, Overlong(number)
            continue
        if row.is_shifted:
            logger.warning(
                "Row %d has more cells than the table has columns, and gets no answer. Quote its text.", number
            )
        yield row.cells, "" if row.is_unfit else row.text
