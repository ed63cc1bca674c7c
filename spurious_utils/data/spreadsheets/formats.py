"""Tell a file's format from its content, and read it as a grid."""

import re
from pathlib import Path

import chardet

from spurious_utils.data.spreadsheets.delimited import sniff_separator, split_cells
from spurious_utils.data.spreadsheets.grid import MAX_BYTES, MAX_CELLS, SAVE_AS, Grid, check_size
from spurious_utils.data.spreadsheets.notes import Notes
from spurious_utils.data.spreadsheets.workbook import read_workbook

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls file, or a workbook with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
}
_UNMISTAKABLE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"]
_WINDOWS = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)] + ["big5", "gb18030"]
_ENCODINGS = [*_UNMISTAKABLE, "utf-16-le", "utf-16-be", *_WINDOWS]


def read_grid(
    path: Path, separator: str | None, encoding: str | None, sheet: str | None, notes: Notes
) -> Grid:
    """Read a file by its content, whatever its name ends in."""
    check_size(path.stat().st_size, MAX_BYTES, "bytes")
    raw = path.read_bytes()
    if raw.startswith(b"PK\x03\x04"):
        return read_workbook(raw, sheet, notes)
    for start, kind in _OTHER_FORMATS.items():
        if raw.startswith(start):
            raise ValueError(f"it is {kind}. {SAVE_AS}")
    if sheet is not None:
        raise ValueError(f"it is not a workbook, so it has no sheet {sheet!r}. Leave sheet= out.")
    text = _decode(raw, encoding, notes).lstrip("\ufeff").rstrip("\x1a")
    if "\x00" in text or re.match(r"\s*(<!doctype|<html|<\?xml|\[\s*\{|\{\s*\")", text, re.I):
        raise ValueError(f"it is binary data, HTML, XML or JSON, or needs encoding=. {SAVE_AS}")
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's way to name the separator.
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or sniff_separator(text)
    check_size(text.count(separator) + text.count("\n"), MAX_CELLS, "cells")
    return split_cells(text, separator, notes)


def _decode(raw: bytes, encoding: str | None, notes: Notes) -> str:
    if not encoding:
        found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
        encoding = (found["encoding"] or "utf-8").lower()
        if encoding not in _UNMISTAKABLE:
            notes.doubt(f"Read as {encoding}, a guess. If letters look wrong, pass encoding=.")
    try:
        return raw.decode(encoding)
    except LookupError as error:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from error
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise ValueError(
            f"line {line} holds binary data, or text that is not {encoding}. "
            "Mend it, or pass encoding=."
        ) from error
