"""Two line-aligned text files → a table of two columns."""

import os
from collections.abc import Iterator
from itertools import chain, zip_longest

from ...errors import UserError
from .cells import Row
from .files import empty, open_file
from .tables import TABLE_ENDINGS


def read_aligned(first: str | os.PathLike, second: str | os.PathLike, encoding: str) -> Iterator[Row]:
    pairs = zip_longest(_lines(first, encoding), _lines(second, encoding))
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
            raise UserError(f"{path} is a table. Give one table file, or two plain text files with matching lines.")
        lines = file.lines()
        if (first := next(lines, None)) is None:
            raise empty(path)
        yield first
        yield from lines
