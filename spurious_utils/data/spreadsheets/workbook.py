"""An xlsx file as a grid."""

import datetime
import io
import warnings
import zipfile
from itertools import zip_longest
from typing import TYPE_CHECKING

from spurious_utils.data.spreadsheets.grid import MAX_BYTES, MAX_CELLS, SAVE_AS, Grid, check_size
from spurious_utils.data.spreadsheets.merged import fill_merged, merged_ranges
from spurious_utils.data.spreadsheets.notes import Notes

if TYPE_CHECKING:
    from openpyxl.cell import Cell


def read_workbook(raw: bytes, sheet: str | None, notes: Notes) -> Grid:
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"it is a damaged workbook or zip file. {SAVE_AS}") from error
    check_size(unpacked, MAX_BYTES, "bytes once unpacked")
    sheets = _sheets(raw, sheet, computed=False)
    filled = [name for name, rows in sheets.items() if any(map(any, rows))]
    if sheet is not None and sheet not in sheets:
        raise ValueError(f"it has no sheet {sheet!r}. Its sheets are {list(sheets)}.")
    if len(filled) > 1:
        tables = [name for name in filled if _looks_like_a_table(sheets[name])]
        if len(tables) != 1:
            raise ValueError(f"it has several sheets, {filled}. Pass the one to read as sheet=.")
        notes.doubt(f"Read {tables[0]!r}, the one table among the sheets {filled}. See sheet=.")
        filled = tables
    rows = sheets[filled[0]] if filled else []
    if any(cell.startswith("=") for row in rows for cell in row):
        # A formula gives the value saved with it. One that was never computed stays text.
        saved = _sheets(raw, filled[0], computed=True)[filled[0]]
        rows = [
            [(value or formula).strip() for value, formula in zip_longest(*pair, fillvalue="")]
            for pair in zip(saved, rows, strict=True)
        ]
    lines = [line for line, row in enumerate(rows, 1) if any(row)]
    width = max(map(len, rows), default=0)
    check_size(width * len(lines), MAX_CELLS, "cells")
    grid = Grid([(rows[line - 1] + [""] * width)[:width] for line in lines], lines, None)
    if lines:
        fill_merged(grid, merged_ranges(raw, filled[0]), notes)
    return grid


def _looks_like_a_table(rows: list[list[str]]) -> bool:
    return sum(len(row) - row.count("") > 1 for row in rows) > 1


def _sheets(raw: bytes, wanted: str | None, *, computed: bool) -> dict[str, list[list[str]]]:
    """Return every sheet's name, with the cells of the wanted one, or else of the visible ones."""
    from openpyxl import load_workbook

    sheets: dict[str, list[list[str]]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            for sheet in load_workbook(io.BytesIO(raw), True, data_only=computed).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                read = sheet.sheet_state == "visible" if wanted is None else sheet.title == wanted
                rows = sheet.iter_rows() if read else ()
                sheets[sheet.title] = [_as_texts(row, computed) for row in rows]
    except Exception as error:  # openpyxl has no one error for a bad file.
        raise ValueError(f"it is a zip file but not a readable workbook. {SAVE_AS}") from error
    return sheets


def _as_texts(row: tuple["Cell", ...], computed: bool) -> list[str]:
    """Return a row up to its last value, since formatting can reach thousands of columns on."""
    texts = [_as_text(cell, computed) for cell in row]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _as_text(cell: "Cell", computed: bool) -> str:
    value = cell.value
    if value is None:
        # A formula whose saved result is empty text must not fall back on the formula.
        return " " if computed and cell.data_type == "str" else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(getattr(value, "text", value)).strip()
