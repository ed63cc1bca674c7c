"""A workbook's merged cells, which store their value only in the top left corner."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from spurious_utils.data.spreadsheets.grid import Grid
from spurious_utils.data.spreadsheets.notes import Notes, quote
from spurious_utils.data.spreadsheets.values import is_number

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


class Range(NamedTuple):
    """Counted from 1, with both ends included."""

    left: int
    top: int
    right: int
    bottom: int


def merged_ranges(raw: bytes, sheet: str) -> list[Range]:
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    # openpyxl lists them only if it holds every cell in memory, so we look in the sheet's XML.
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(io.BytesIO(raw)) as archive:
        xml = archive.read(load_workbook(io.BytesIO(raw), read_only=True)[sheet]._worksheet_path)
    return [Range(*range_boundaries(found.decode())) for found in _MERGE.findall(xml)]


def fill_merged(grid: Grid, ranges: list[Range], notes: Notes) -> None:
    """Copy each value over its range, in those rows and columns that hold anything of their own.

    A record that is merely two lines high or two columns wide thus stays one record.
    """
    if not ranges:
        return
    row_at = dict(zip(grid.lines, grid.rows, strict=True))
    own = {line: len(row) - row.count("") for line, row in row_at.items()}
    first_full_line = max(own, key=own.__getitem__)
    first_wide_line = next((line for line in own if own[line] > 1), first_full_line)
    used = [j for j, column in enumerate(zip(*grid.rows, strict=True)) if any(column)]
    filled = 0
    for left, top, right, bottom in ranges:
        if top not in row_at or left > len(row_at[top]) or not (value := row_at[top][left - 1]):
            continue
        columns = used[bisect_left(used, left - 1) : bisect_left(used, right)]
        # Spread sideways, a title or a heading would pass for the header or for a row.
        is_record = top > first_wide_line and any(map(is_number, row_at[top]))
        if top < first_full_line and not is_record:
            columns = columns[:1]
        elif own[top] == 1 and len(columns) == len(used) > 1:
            notes.doubt(
                f"Line {top} is one merged cell, {quote(value)}. Delete it if it is no row."
            )
            continue
        lines = grid.lines[bisect_left(grid.lines, top) : bisect_right(grid.lines, bottom)]
        for line in lines:
            for j in columns:
                row_at[line][j] = value
        filled += len(lines) * len(columns) - 1
    if filled:
        notes.add(f"Filled {filled:,} cells with the value of the cell that they are merged with.")
