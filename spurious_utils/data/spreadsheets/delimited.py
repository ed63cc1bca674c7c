"""CSV and TSV text as a grid."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from spurious_utils.data.spreadsheets.grid import Grid
from spurious_utils.data.spreadsheets.notes import Notes

_SEPARATORS = ["\t", ";", ",", "|"]
_SAMPLE_ROWS = 100


def sniff_separator(text: str) -> str:
    sample = list(islice(filter(str.strip, io.StringIO(text, newline="")), _SAMPLE_ROWS))
    # Left to itself, the sniffer cuts "Smith, Ann" at its comma, though the header has only tabs.
    alike = {mark: _rows_cut_alike(sample, mark) for mark in _SEPARATORS}
    best = [mark for mark, rows in alike.items() if 0 < rows == max(alike.values())]
    if len(best) < 2:
        return best[0] if best else ","
    from clevercsv import Detector  # Slow to import.

    dialect = Detector().detect("".join(sample), delimiters=best, method="consistency")
    if dialect is None or dialect.delimiter not in best:
        raise ValueError(f"its cells could be separated by any of {best}. Pass separator=.")
    return dialect.delimiter


def _rows_cut_alike(lines: list[str], separator: str) -> int:
    with suppress(csv.Error):
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        if widths.pop(1, 0) <= 2 * widths.total():
            return max(widths.values(), default=0)
    return 0


def split_cells(text: str, separator: str, notes: Notes) -> Grid:
    grid = _parse(text, separator, notes)
    if not isinstance(grid, Grid):
        # Strict parsing catches a stray quotation mark, but also objects to padding after one.
        unpadded = re.sub(rf'"[ \xa0]+(?=[{re.escape(separator)}\r\n]|$)', '"', text)
        grid = _parse(unpadded, separator, notes)
    if isinstance(grid, Grid):
        return grid
    # Plain TSV has no quoting.
    plain = _parse(text, separator, notes, quoted=False) if separator == "\t" else None
    if isinstance(plain, Grid):
        notes.doubt(f"Line {grid} has a stray quotation mark, so all were kept as text.")
        return plain
    raise ValueError(
        f"line {grid} opens a quotation mark that does not close at the end of its cell, or holds "
        "a huge cell. Mend that line."
    )


def _parse(text: str, separator: str, notes: Notes, quoted: bool = True) -> Grid | int:
    """Return the rows, or else the line of the row that cannot be read."""
    rows, lines, start, merged = [], [], 1, []
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quotechar='"' if quoted else None,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(cells)
                lines.append(start)
            if reader.line_num > start and len(row) > 1:
                pieces = separator.join(row).splitlines()
                if all(piece.count(separator) >= len(row) - 1 for piece in pieces):
                    merged.append(start)
            start = reader.line_num + 1
    except csv.Error:
        return start
    if merged:
        notes.doubt(
            f"Line {merged[0]} opens a quotation that takes in lines which look like rows. "
            "If they are rows, remove the quotation mark."
        )
    return Grid(rows, lines, separator)
