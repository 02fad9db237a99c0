"""The texts that `translate` and `classify` answer: exactly one for each line or row, as it arrives."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .columns import Columns
from .reading.cells import as_line
from .reading.files import MAX_LINE_LENGTH, STANDARD_INPUT, File, open_file
from .reading.tables import TABLE_ENDINGS, read_table
from .selection import LABELLED, select_rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overlong:
    """Stands for a line or a row of more than `MAX_LINE_LENGTH` characters."""

    number: int  # From 1. A table's rows count from below its header.


def read_inputs(
    file: str | os.PathLike | None, columns: Columns | None = None, *, table: bool
) -> Iterator[str | Overlong]:
    """Reads `file`, or standard input for `None` or "-". With `table`, its ending or `columns` can make it a table.

    An empty line, an empty row and a row that `columns.where` leaves out each give "", so that output lines up.
    """
    columns = columns or Columns()
    with open_file(STANDARD_INPUT if file is None else file, columns.encoding) as opened:
        if table and (opened.ending in TABLE_ENDINGS or columns.describes_table):
            yield from _row_texts(opened, columns)
        else:
            for number, line in enumerate(opened.lines(cut_overlong=True), 1):
                yield Overlong(number) if len(line) > MAX_LINE_LENGTH else as_line(line) if line.strip() else ""


def _row_texts(file: File, columns: Columns) -> Iterator[str | Overlong]:
    table = read_table(file, columns, LABELLED.columns_in(columns)[:-1], Counter(), cut_overlong=True)
    for number, row in enumerate(select_rows(table, LABELLED, columns, with_answer=False), 1):
        if any(isinstance(cell, str) and len(cell) > MAX_LINE_LENGTH for cell in row.cells):
            yield Overlong(number)
            continue
        if row.is_shifted:
            logger.warning("Row %d has more cells than the table has columns, so its text may be cut short.", number)
        yield "" if row.mismatch else row.text
