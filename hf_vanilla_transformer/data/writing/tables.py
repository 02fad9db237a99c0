"""A header and rows → a table file. A cell keeps its type where the format has one, and text always stays text."""

import csv
import datetime
import json
import math
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from ...errors import UserError
from ..reading.cells import Row

FORMULA = re.compile(r"(?![-+]\d*\.?\d+([eE][-+]?\d+)?\Z)(\s*[-=+@]|[\t\r])")  # A plain number is none.
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH, EXACT_DIGITS = 1_048_576, 16_384, 32_767, 15  # Excel's limits.
TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class Several(list):
    """Such as a row's labels. A format without lists joins them with commas."""


def write_delimited(path: Path, header: list[str], rows: Sequence[Row], delimiter: str) -> None:
    """With a byte-order mark, without which Excel garbles Hangul. An apostrophe keeps a text from being a formula."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in (header, *rows):
            writer.writerow(f"'{text}" if FORMULA.match(text) else text for text in map(_as_string, row))


def write_json_lines(path: Path, header: list[str], rows: Sequence[Row]) -> None:
    names = _unique(header)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            print(_as_json(dict(zip(names, map(_plain, row), strict=True))), file=file)


def write_parquet(path: Path, header: list[str], rows: Sequence[Row]) -> None:
    def column(cells: list[Any]) -> pa.Array:
        has_text = any(isinstance(cell, str) and cell for cell in cells)
        cells = [None if cell == "" and not has_text else cell for cell in cells]  # As a workbook's empty cells are.
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # Mixed types.
            return pa.array([None if cell is None else _as_string(cell) for cell in cells])

    pq.write_table(
        pa.table([column([_plain(row[at]) for row in rows]) for at in range(len(header))], _unique(header)), path
    )


def write_workbook(path: Path, header: list[str], rows: Sequence[Row]) -> None:
    with xlsxwriter.Workbook(os.fspath(path)) as workbook:
        sheet = workbook.add_worksheet()
        formats = {kind: workbook.add_format({"num_format": code}) for kind, code in TIME_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for number, row in enumerate((header, *rows)):
            for column, cell in enumerate(map(_plain, row)):
                kind = next((kind for kind in formats if isinstance(cell, kind)), None)
                if kind and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1900) >= 1900:
                    sheet.write_datetime(number, column, cell, formats[kind])
                elif isinstance(cell, int | float) and abs(cell) < 10**EXACT_DIGITS:
                    sheet.write(number, column, cell)
                elif (text := _as_string(cell)).startswith("<r>"):  # XlsxWriter would take it for its own markup.
                    sheet.write_rich_string(number, column, text[0], text[1], text[2:])
                elif text:
                    sheet.write_string(number, column, text)


def require_room(ending: str, header: list[str], rows: Sequence[Row]) -> None:
    """Excel has limits, and XlsxWriter drops what is past them."""
    if ending != ".xlsx":
        return
    remedy = "Give `out` a name that ends in .csv or .parquet."
    if len(rows) >= SHEET_ROWS or len(header) > SHEET_COLUMNS:
        raise UserError(f"A sheet has no room for {len(rows):,} rows of {len(header):,} columns. {remedy}")
    for number, row in enumerate(rows, 1):
        if any(len(_as_string(cell)) > CELL_LENGTH for cell in row):
            raise UserError(f"Row {number:,} has a cell longer than Excel's {CELL_LENGTH:,} characters. {remedy}")


WRITERS: dict[str, Callable[[Path, list[str], Sequence[Row]], None]] = {
    ".xlsx": write_workbook,
    ".csv": partial(write_delimited, delimiter=","),
    ".tsv": partial(write_delimited, delimiter="\t"),
    ".jsonl": write_json_lines,
    ".parquet": write_parquet,
}


def unused_name(name: str, taken: Sequence[str]) -> str:
    folded, names = {each.casefold() for each in taken}, (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2)))
    return next(each for each in names if each.casefold() not in folded)


def _unique(header: list[str]) -> list[str]:
    """A record's fields need names, and different ones."""
    names: list[str] = []
    for number, name in enumerate(header, 1):
        names.append(unused_name(name or str(number), names) if not name or name in names else name)
    return names


def _plain(cell: Any) -> Any:
    """A workbook stores 7 as 7.0, and pandas a missing value as NaN."""
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else int(cell) if cell.is_integer() and abs(cell) < 10**EXACT_DIGITS else cell


def _as_string(cell: Any) -> str:
    if isinstance(cell, Several):
        return ",".join(map(str, cell))
    cell = _plain(cell)
    return "" if cell is None else _as_json(cell) if isinstance(cell, list | dict) else str(cell)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
