"""The texts that `translate` and `classify` answer: exactly one for each line or row, as it arrives."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from .columns import Columns
from .reading.aligned import sides_in
from .reading.cells import as_line
from .reading.files import MAX_LINE_LENGTH, STANDARD_INPUT, open_file
from .reading.lookalikes import SAMPLE_LINES, looks_like_table, refuse_fasttext
from .reading.tables import TABLE_ENDINGS, WORKBOOK_ENDINGS, Table, read_table
from .selection import LABELLED, Fields, select_rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overlong:
    """Stands for a line or a row of more than `MAX_LINE_LENGTH` characters."""

    number: int  # From 1. A table's rows count from below its header.


def read_inputs(
    file: str | os.PathLike | None, columns: Columns | None = None, fields: Fields = LABELLED
) -> Iterator[str | Overlong]:
    """Reads `file`, or standard input for `None` or "-". Its ending, `columns` or its first lines can make it a table.

    An empty line, an empty row, a repeated header and a row that `columns.where` leaves out each give "", so that
    output lines up.
    """
    columns = columns or Columns()
    needed = fields.columns_in(columns)[:-1]
    sides = None if file is None else sides_in(file, columns.languages)
    with open_file(sides[0] if sides else STANDARD_INPUT if file is None else file, columns.encoding) as opened:
        lines = opened.lines(cut_overlong=True)
        is_table = columns.describes_table or (opened.ending in TABLE_ENDINGS and columns.delimiter != "none")
        if not is_table and columns.delimiter != "none":
            count = SAMPLE_LINES if opened.binary.seekable() else 1  # A pipe's next line may be slow to come.
            refuse_fasttext(opened.name, top := list(islice(lines, count)))
            lines, is_table = chain(top, lines), looks_like_table(top, {fields.input})
        if not is_table:
            for number, line in enumerate(lines, 1):
                yield Overlong(number) if len(line) > MAX_LINE_LENGTH else as_line(line) if line.strip() else ""
            return
        table = read_table(opened, columns, needed, Counter(), cut_overlong=True, lines=lines)
        if table.header_is_row and opened.ending not in WORKBOOK_ENDINGS:
            table = replace(table, hint=f'{table.hint} If each line is one text, add `delimiter="none"`.')
        yield from _row_texts(table, fields, columns)


def _row_texts(table: Table, fields: Fields, columns: Columns) -> Iterator[str | Overlong]:
    for number, row in enumerate(select_rows(table, fields, columns, with_answer=False), 1):
        if any(isinstance(cell, str) and len(cell) > MAX_LINE_LENGTH for cell in row.cells):
            yield Overlong(number)
            continue
        if row.is_shifted:
            logger.warning(
                "Row %d has more cells than the table has columns, and gets no answer. Quote its text.", number
            )
        yield "" if row.is_unfit else row.text
