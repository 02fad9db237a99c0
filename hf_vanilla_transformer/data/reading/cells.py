"""A cell of any table → the one spelling of its text that every file format agrees on."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias
from unicodedata import normalize

from ...errors import UserError

Row: TypeAlias = Sequence[Any]


def as_text(cell: Any) -> str:
    """Stripped, composed (NFC) text. A missing value is empty; text such as `NA` or `007` is never reinterpreted."""
    if isinstance(cell, str):
        return as_line(cell).replace("\r\n", "\n").strip()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # A workbook stores the label 1 as 1.0.
        return str(int(cell))
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, list | dict | bytes):
        raise UserError(f"Expected text but found {reprlib.repr(cell)}. Choose a column with one text in each row.")
    return str(cell)


def as_line(line: str) -> str:
    """Composed (NFC) text with its indentation. Files joined with `cat` keep their byte-order marks in the middle."""
    return normalize("NFC", line.replace("\ufeff", ""))


def is_blank(row: Row) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def fold(name: Any) -> str:
    """A column's name without the differences that do not matter."""
    return as_text(name).casefold()
