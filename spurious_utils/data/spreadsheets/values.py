"""Columns of text cells as numbers, truth values or text."""

import math
import re
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from spurious_utils.data.spreadsheets.notes import Notes, quote

# Empty among numbers. Among words they stay: NA is also Namibia.
NO_NUMBER = {"", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a", "<na>", *"?.-–—"}
# A spreadsheet that splits on semicolons also starts a cell after one, or after a line break.
_FORMULA = r"(^|[;\r\n]){}(?=['\s]*[=+\-@])"
_UNMARKED, _MARKED = (re.compile(_FORMULA.format(mark)) for mark in ("", "'"))
_UNIT = re.compile(r"^([+\-−]?)([$€£¥])\s*|\s*([$€£¥%])$")
_CODE = re.compile(r"0[0-9][0-9.]*")
_NARROW = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")
_MOSTLY = 0.7
_TRUTH = {"true": True, "false": False}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?:[{thousands} '’\xa0\u202f]\d{{3}})+"
    digits = rf"(?:{groups}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+\-−]?(?:(?:{digits})(?:e[+\-]?\d+)?|inf)", re.ASCII | re.IGNORECASE)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({**dict.fromkeys(".,'’ \xa0\u202f"), mark: ".", "−": "-"})
    for mark in _NUMBER
}


def _signed(cell: str) -> str:
    """Respell wide digits, and the negatives of accounting: (5) and 5-."""
    cell = cell if cell.isascii() else cell.translate(_NARROW)
    if cell.startswith("(") and cell.endswith(")"):
        return f"-{cell[1:-1]}"
    return f"-{cell[:-1]}" if cell.endswith("-") else cell


def is_number(cell: str) -> bool:
    """Say whether a cell is a number, with either decimal mark."""
    bare = _UNIT.sub(r"\1", _signed(cell))
    return any(pattern.fullmatch(bare) for pattern in _NUMBER.values())


def escape(cell: str) -> str:
    """Mark what a spreadsheet would run as a formula with an apostrophe, which makes it text."""
    return _UNMARKED.sub(r"\1'", cell)


def unescape(cell: str) -> str:
    return _MARKED.sub(r"\1", cell)


class Column:
    """One column's cells. Each distinct cell is looked at once."""

    def __init__(
        self,
        name: Hashable,
        cells: np.ndarray,
        lines: np.ndarray,
        missing: Collection[str],
        in_workbook: bool,
    ) -> None:
        self.in_workbook = in_workbook
        self.name, self.lines, self.missing = name, lines, {"", *missing}
        self.codes, self.distinct = pd.factorize(cells)
        self.given = [c for c in self.distinct if c not in missing and c.lower() not in NO_NUMBER]
        signed = [_signed(cell) for cell in self.given]
        units = {(found[2] or found[3]) if found else "" for found in map(_UNIT.search, signed)}
        self.unit = units.pop() if len(units) == 1 else ""
        self.bare = [_UNIT.sub(r"\1", cell) for cell in signed] if self.unit else signed

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        # A workbook stores its own numbers with a point, whatever its text cells have.
        stored = self.in_workbook and any("." in cell and "," not in cell for cell in self.bare)
        possible = ["."] if stored else list(_NUMBER)
        return [mark for mark in possible if all(map(_NUMBER[mark].fullmatch, self.bare))]

    @cached_property
    def words(self) -> list[str]:
        return [cell for cell in self.given if not is_number(cell)]

    @property
    def is_mostly_numbers(self) -> bool:
        """Whether most cells are numbers, or most different cells: one word may be frequent."""
        counts = dict(zip(self.distinct, np.bincount(self.codes), strict=True))
        words, given = (sum(counts[cell] for cell in cells) for cells in (self.words, self.given))
        return words <= (1 - _MOSTLY) * given or 2 * len(self.words) <= len(self.given)

    @property
    def has_leading_zeros(self) -> bool:
        """Whether the cells are codes, such as postcodes, that a number would not keep."""
        return any(map(_CODE.fullmatch, self.bare))

    def ambiguous_cell(self) -> str | None:
        """Return a cell such as 1.234, if no other cell says what its mark means."""
        pairs = zip(self.given, self.bare, strict=True) if len(self.marks) == 2 else ()
        return next((cell for cell, bare in pairs if "." in bare or "," in bare), None)

    def locate(self, cell: str) -> str:
        line = self.lines[(self.distinct == cell)[self.codes].argmax()]
        return f"line {line} has {quote(cell)} in column {self.name!r}"

    def as_numbers(self, mark: str, notes: Notes) -> pd.Series:
        plain = [cell.translate(_TO_PYTHON[mark]) for cell in self.bare]
        whole = all(cell.lstrip("+-").isdigit() for cell in plain)
        complete = len(self.given) == len(self.distinct)
        largest = 2**63 if complete else 2**53
        too_long = whole and any(len(cell) > 20 or abs(int(cell)) >= largest for cell in plain)
        if too_long or any("e" in cell.lower() and math.isinf(float(cell)) for cell in plain):
            notes.add(f"Column {self.name!r} stays text: as numbers it would lose digits.")
            return self.as_text()
        if self.unit:
            notes.add(f"Column {self.name!r} is read as numbers, without its {self.unit!r}.")
        kind = int if whole and complete else float
        self._doubt_merging(plain, kind, notes)
        numbers = self._spread(dict(zip(self.given, map(kind, plain), strict=True)), kind)
        codes = [cell for cell in self.missing if _NUMBER["."].fullmatch(cell)]
        return numbers.mask(numbers.isin([float(c.translate(_TO_PYTHON["."])) for c in codes]))

    def as_truth_values(self) -> pd.Series | None:
        if not self.given or any(cell.lower() not in _TRUTH for cell in self.given):
            return None
        values = self._spread({cell: _TRUTH[cell.lower()] for cell in self.given}, object)
        return values.astype("boolean" if values.hasnans else bool)

    def as_text(self) -> pd.Series:
        texts = {cell: unescape(cell) for cell in self.distinct if cell not in self.missing}
        return self._spread(texts, object).infer_objects()

    def obstacle(self, mark: str | None) -> str:
        """Return the first word, or else the first number that is written unlike the rest."""
        if self.words:
            return self.words[0]
        pairs = list(zip(self.given, self.bare, strict=True))
        failures = (
            [cell for cell, bare in pairs if not _NUMBER[tried].fullmatch(bare)]
            for tried in ([mark] if mark and not self.in_workbook else _NUMBER)
        )
        return min(filter(None, failures), key=len)[0]

    def _doubt_merging(self, plain: list[str], kind: type, notes: Notes) -> None:
        """250.1 and 250.10 are one amount, and two diagnoses."""
        first_spelling: dict[float, tuple[str, str]] = {}
        for cell, digits in zip(self.given, (text.lstrip("+") for text in plain), strict=True):
            other, other_digits = first_spelling.setdefault(kind(digits), (cell, digits))
            # Programs write 0 and -0.0 in one column of amounts.
            if digits != other_digits and kind(digits) != 0:
                notes.doubt(
                    f"Two spellings become one number: {self.locate(cell)}, which also holds "
                    f"{quote(other)}. If they are different codes, pass text=[{self.name!r}]."
                )
                return

    def _spread(self, values: Mapping[str, object], kind: type) -> pd.Series:
        distinct = [values.get(cell, np.nan) for cell in self.distinct]
        return pd.Series(np.array(distinct, dtype=kind)[self.codes], dtype=kind)


def choose_mark(column: Column, proven: set[str], separator: str | None, notes: Notes) -> str:
    """Return a numeric column's decimal mark. ``proven`` holds those that other columns need."""
    cell = column.ambiguous_cell()
    if cell is None:
        return column.marks[0]
    shown = "." if "." in _signed(cell) else ","
    usual = "," if separator == ";" else "."
    told = next(iter(proven)) if len(proven) == 1 else None
    problem = f"{column.locate(cell)}, where {shown!r} could mark decimals or thousands"
    if told in (shown, usual):
        return told
    if told is None and shown != usual:
        raise ValueError(f"{problem}. Pass decimal='.' or decimal=','.")
    mark = shown if told is None or separator == "," else told
    if told or separator != ",":
        reading = "decimals" if mark == shown else "thousands"
        notes.doubt(f"Read as {reading}: {problem}. Pass decimal='.' or decimal=',' to settle it.")
    return mark
