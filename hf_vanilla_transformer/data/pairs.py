"""Sources with their targets, for work that must keep its place in the file."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from ..errors import UserError
from .columns import Columns
from .examples import Data, open_table, parts_of
from .reading.cells import as_text
from .reading.files import open_file
from .selection import PAIRS, select_rows


def read_pairs(data: Data, columns: Columns) -> Iterator[tuple[str, str] | None]:
    """One for each line or row. It is None where `read_examples` would skip the row."""
    for part in parts_of(data):
        with open_table(PAIRS, part, columns, Counter()) as (table, _):
            for row in select_rows(table, PAIRS, columns):
                pair = str(row.text), as_text(row.answer)
                yield pair if all(pair) and not row.is_unfit else None


def read_references(files: Sequence[str | os.PathLike], data: Data, columns: Columns) -> list[list[str]]:
    """Each file has a line for every row of `data`. Returns, for each file, the lines of the rows that are used."""
    rows = list(read_pairs(data, columns))
    used = [number for number, pair in enumerate(rows) if pair]
    references = []
    for path in files:
        with open_file(path, columns.encoding) as file:
            lines = [as_text(line) for line in file.lines()]
        if len(lines) <= used[-1] or any(lines[len(rows) :]):  # Blank lines at the end put nothing out of line.
            raise UserError(
                f"{path} has {len(lines):,} lines, but the data has {len(rows):,} rows. "
                "A `reference` has one line for each row, which may be empty."
            )
        references.append([lines[number] for number in used])
    return references
