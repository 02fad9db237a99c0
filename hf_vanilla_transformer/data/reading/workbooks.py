"""Excel and OpenDocument workbooks → the rows of one sheet."""

import logging
from collections.abc import Iterator, Set

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ...errors import UserError
from .cells import Row, is_blank
from .files import File
from .header import HEADER_SEARCH_ROWS, names_all

logger = logging.getLogger(__name__)


def read_workbook(file: File, wanted: Set[str]) -> Iterator[Row]:
    """The first visible sheet that has the `wanted` column names, or else the first that is not empty."""
    try:
        workbook = CalamineWorkbook.from_filelike(file.binary)
        sheets = {
            sheet.name: _rows(workbook.get_sheet_by_name(sheet.name))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise UserError(f"Cannot read {file.name} as a workbook: {error}. Save it again, with no password.") from None
    filled = [name for name, rows in sheets.items() if rows]
    fitting = [name for name in filled if any(names_all(row, wanted) for row in sheets[name][:HEADER_SEARCH_ROWS])]
    if not filled:
        return iter(())
    chosen = (fitting or filled)[0]
    if others := [f"{name!r} ({len(sheets[name]):,} rows)" for name in filled if name != chosen]:
        logger.warning("%s: reading the sheet %r, and not %s.", file.name, chosen, ", ".join(others))
    return iter(sheets[chosen])


def _rows(sheet: CalamineSheet) -> list[list]:
    rows = sheet.to_python(skip_empty_area=False)  # With the empty area, column 3 is the one that Excel calls C.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # A label merged down several rows is stored in the first alone.
            if column < len(row) and not is_blank(row):
                row[column] = rows[top][column]
    return rows
