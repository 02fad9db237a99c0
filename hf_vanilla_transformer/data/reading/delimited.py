"""CSV and its relatives, as people save them: any common delimiter, with or without quoting."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from .files import MAX_LINE_LENGTH
from .header import HEADER_SEARCH_ROWS, names_all, usual_width

logger = logging.getLogger(__name__)

DELIMITERS = "\t,;|"  # A tie goes to the earlier: prose has commas, but hardly any tabs.
QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')  # Of a tab-separated file.


@dataclass(frozen=True)
class Layout:
    """What a delimiter makes of a file's first lines."""

    delimiter: str
    width: int = 0
    cells: Set[str] = frozenset()
    fit: tuple[bool, int] = (False, 0)  # Whether it reveals the header, and how many rows it cuts to `width`.


def read_delimited(lines: Iterator[str], wanted: Set[str], *, lookahead: int) -> Iterator[list[str]]:
    """The rows of a file, whose dialect must show within `lookahead` lines. `wanted` are names in its header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    top = list(islice(lines, min(lookahead, HEADER_SEARCH_ROWS)))
    layout = max((_lay_out(top, delimiter, wanted) for delimiter in DELIMITERS), key=lambda layout: layout.fit)
    lines, delimiter = chain(top, lines), layout.delimiter
    for plain_lines, line in enumerate(lines):
        if '"' not in line:
            yield _cut(line, delimiter)
            continue
        # The first quotation mark may come late, as in a corpus that is sorted by length.
        sample = [line, *islice(lines, lookahead - 1)]
        quoting = delimiter != "\t" or _tabs_are_quoted(sample, plain_lines)
        rest = chain(sample, lines)
        yield from _split(rest, layout) if quoting else (_cut(line, delimiter) for line in rest)


def _lay_out(lines: list[str], delimiter: str, wanted: Set[str]) -> Layout:
    rows = list(_split(lines, Layout(delimiter)))
    header = next((row for row in rows if names_all(row, wanted)), None)
    width = len(header) if header else usual_width(rows)
    even_rows = sum(len(row) == width for row in rows) if header or width > 1 else 0
    return Layout(delimiter, width, {cell for row in rows for cell in row if cell}, (header is not None, even_rows))


def _tabs_are_quoted(lines: list[str], plain_lines: int) -> bool:
    """Excel and pandas quote tab-separated cells, but most corpora do not: there, "a whole cell" keeps its marks."""
    text = "\n".join(lines)
    cells, rest = QUOTED_CELL.findall(text), QUOTED_CELL.sub("", text)
    reasons = '\t\n"' if "," in rest else '\t\n",'  # Excel also quotes every cell that has a comma.
    quotes_all = 2 * sum('"' in line for line in lines) > plain_lines + len(lines)  # As R does.
    explained = sum(quotes_all or any(reason in cell[1:-1] for reason in reasons) for cell in cells)
    return explained > len(cells) - explained + sum('"' in line for line in rest.split("\n"))


def _cut(line: str, delimiter: str) -> list[str]:
    """An overlong line stays whole, so that the caller sees its length."""
    return line.split(delimiter) if len(line) <= MAX_LINE_LENGTH else [line]


def _split(lines: Iterable[str], layout: Layout) -> Iterator[list[str]]:
    """CSV's rules wherever a row follows them. Elsewhere a quotation mark is text, and its row is one line."""
    lines, delimiter = iter(lines), layout.delimiter
    put_back: deque[str] = deque()
    taken: list[str] = []

    def take() -> Iterator[str]:
        marked_lines = 0  # A row's cells open and close only so often. Reading on would take quadratic time.
        while marked_lines <= 2 * max(layout.width, 10):
            if (line := put_back.popleft() if put_back else next(lines, None)) is None:
                return
            marked_lines += '"' in line.replace('""', "")
            taken.append(line)
            yield line + "\n"

    while (line := put_back.popleft() if put_back else next(lines, None)) is not None:
        if '"' in line and len(line) <= MAX_LINE_LENGTH:
            put_back.appendleft(line)
            taken.clear()
            with suppress(csv.Error):
                row = next(csv.reader(take(), delimiter=delimiter, strict=True, skipinitialspace=True))
                if not _are_separate_rows(taken, layout):
                    yield row
                    continue
                logger.warning("Reading %d lines from %.40r on as rows, not as one quoted cell.", len(taken), line)
            put_back.extendleft(reversed(taken[1:]))
        yield _cut(line, delimiter)


def _are_separate_rows(lines: list[str], layout: Layout) -> bool:
    """Two stray marks can pass for one long cell. It gives itself away by lines that are whole rows."""
    if len(lines) == 1 or layout.width < 2:
        return False
    delimiter = layout.delimiter
    separator = re.compile("\t(?!$)" if delimiter == "\t" else f"[{delimiter}](?! |$)")  # In prose, a space follows.
    first, *between, last = [len(separator.findall(line)) == layout.width - 1 for line in lines if line.strip()]
    if not (first and last) or 2 * sum(between) < len(between):
        return False
    if delimiter == "\t" or sum(between) > 1:
        return True
    # A few commas prove little, as in "1,000 won⏎too much",0, least of all in a file that quotes other commas well.
    quotes_well = sum(delimiter in cell for cell in layout.cells) > 1
    holds_label = not layout.cells.isdisjoint([lines[0].split(delimiter)[-1], lines[-1].split(delimiter)[0]])
    return holds_label or (bool(between) and not quotes_well)
