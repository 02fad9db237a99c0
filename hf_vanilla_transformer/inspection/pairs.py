"""The sentence pairs to align: exactly one for each line or row, so that the links stay in line with the file."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from ..data.columns import Columns
from ..data.inputs import Overlong, read_inputs
from ..data.reading.aligned import read_aligned
from ..data.reading.cells import as_text
from ..data.reading.files import open_file
from ..data.reading.tables import read_table
from ..data.selection import PAIRS, select_rows
from ..errors import UserError

logger = logging.getLogger(__name__)

Pair: TypeAlias = tuple[str, str | None]  # With no target, the model writes one.


def read_pairs(data: Any, columns: Columns, *, translate: bool) -> Iterator[Pair]:
    items = iter([data] if isinstance(data, str | os.PathLike) else data)
    top = list(islice(items, 3))
    if not top or not isinstance(top[0], str | os.PathLike):
        if translate:
            raise UserError("`translate=True` is for a file. In memory, give (source, None) pairs.")
        return _checked(chain(top, items))
    if translate:
        if len(top) > 1:
            raise UserError("`translate=True` takes one file of sentences. Give no second file.")
        return _sources(top[0], columns)
    if len(top) > 2:
        raise UserError("Give one table file, two text files with matching lines, or (source, target) pairs.")
    if len(top) == 1:
        return _table_rows(top[0], columns)
    if all(map(os.path.isfile, top)):  # Files that are out of step are refused before any link is printed.
        deque(read_aligned(top[0], top[1], columns), maxlen=0)
    return _checked(read_aligned(top[0], top[1], columns))


def _checked(pairs: Iterable[Any]) -> Iterator[Pair]:
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UserError(f"Expected (source, target) pairs, but found {str(pair)[:60]}. Pair them with zip().")
        yield pair[0], pair[1]


def _sources(path: str | os.PathLike, columns: Columns) -> Iterator[Pair]:
    for line in read_inputs(path, columns, PAIRS):
        if isinstance(line, Overlong):
            logger.warning("Line %d is too long to translate, and gets no links. Split it into sentences.", line.number)
        yield "" if isinstance(line, Overlong) else str(line), None


def _table_rows(path: str | os.PathLike, columns: Columns) -> Iterator[Pair]:
    """Training leaves out the rows that it cannot use. Here each of them is an empty pair."""
    with open_file(path, columns.encoding) as file:
        table = read_table(file, columns, PAIRS.needed(columns), Counter())
        if len(table.header) == 1:
            raise UserError(f"{file.name} has one column. Give a second file of translations, or add `translate=True`.")
        for number, row in enumerate(select_rows(table, PAIRS, columns), 1):
            if row.is_shifted:
                logger.warning("Row %d has more cells than the table has columns, and gets no links.", number)
            yield ("", "") if row.is_unfit else (str(row.text), as_text(row.answer))
