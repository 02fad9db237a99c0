"""Two line-aligned text files → a table of two columns."""

import os
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from ...errors import UserError
from ..columns import Columns
from .cells import Row
from .files import empty, open_file
from .lookalikes import SAMPLE_LINES, are_both_tables, refuse_other_formats
from .tables import TABLE_ENDINGS

ONE_AT_A_TIME = "Two files side by side are paired line by line. To use several tables, give each as data of its own."


def read_aligned(first: str | os.PathLike, second: str | os.PathLike, columns: Columns) -> Iterator[Row]:
    if columns.describes_table and columns.header:
        raise UserError("Two line-aligned files have no columns. Choose none, or give one table file.")
    return _pairs(first, second, columns)


def _pairs(first: str | os.PathLike, second: str | os.PathLike, columns: Columns) -> Iterator[Row]:
    sides = [_lines(path, columns.encoding) for path in (first, second)]
    tops = [list(islice(lines, SAMPLE_LINES)) for lines in sides]
    if columns.delimiter != "none":
        for path, top in zip((first, second), tops, strict=True):
            refuse_other_formats(str(path), top)
        if are_both_tables(*tops):
            raise UserError(
                f"{first} and {second} both look like tables. {ONE_AT_A_TIME} "
                'If each line is one text after all, add `delimiter="none"`.'
            )
    pairs = zip_longest(*map(chain, tops, sides))
    for whole, pair in enumerate(pairs):
        if None not in pair:
            yield pair
            continue
        counts, has_text = [whole, whole], False
        for left, right in chain([pair], pairs):
            counts[left is None] += 1
            has_text = has_text or bool((left or right or "").strip())
        if has_text:  # Blank lines at the end of one file put nothing out of line.
            raise UserError(
                f"{first} has {counts[0]} lines but {second} has {counts[1]}. "
                "Each line of one must match the same line of the other: look for a missing or a broken line."
            )
        yield from [("", "")] * (max(counts) - whole)


def _lines(path: str | os.PathLike, encoding: str) -> Iterator[str]:
    with open_file(path, encoding) as file:
        if file.ending in TABLE_ENDINGS:
            raise UserError(f"{path} is a table. {ONE_AT_A_TIME}")
        lines = file.lines()
        if (first := next(lines, None)) is None:
            raise empty(path)
        yield first
        yield from lines
