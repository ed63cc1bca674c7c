"""Flipped rows before and after: as pictures, as marked-up text, or as changed cells."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pandas as pd

from spurious_utils._checks import check_count
from spurious_utils._pages import Html, picture, tag
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._report.evidence import Evidence
from spurious_utils.shortcuts._report.setup import cell, column_name

_MOST_CELLS = 8
_CONTEXT_TOKENS = 24
_PICTURE_WIDTH = 96
# Colours are set in pairs, so that they are legible in a dark notebook too.
_MARKS = {"del": "background:#fbdccb;color:#222", "ins": "background:#cdeee3;color:#222"}


class Change(NamedTuple):
    """One row's change: for a terminal, for a browser, and exactly, for JSON."""

    text: str
    html: Html
    exact: object


class Example(NamedTuple):
    row: Hashable
    prediction: object
    flipped_to: object
    change: Change

    def heading(self) -> str:
        return f"Row {self.row}: the answer {cell(self.prediction)} becomes {cell(self.flipped_to)}"


@dataclass(frozen=True, repr=False)
class Flips:
    """Some flips. A notebook draws them, and ``print`` writes them out."""

    examples: list[Example]
    flipped: int

    def __repr__(self) -> str:
        lines = (f"{each.heading()}\n  {each.change.text}" for each in self.examples)
        return "\n".join([self._title(), *lines])

    def _repr_html_(self) -> Html:
        examples = (
            tag("div", tag("strong", each.heading()), each.change.html, style="margin:.7em 0")
            for each in self.examples
        )
        return tag(
            "div",
            tag("p", self._title()),
            *examples,
            class_="tex2jax_ignore mathjax_ignore",  # A user's dollar signs start no formula.
            style="overflow-wrap:anywhere",
        )

    def _title(self) -> str:
        if not self.flipped:
            return "No row was seen to flip."
        return f"{len(self.examples):,} of the {self.flipped:,} flips:"


def choose_flips(report: Evidence, count: int) -> Flips:
    """Take flips from all over the rows, which may be sorted by class."""
    check_count("count", count, least=0)
    predictions, kept = report._rows()["prediction"], len(report.flipping_inputs)
    examples = []
    for flip in np.linspace(0, kept - 1, min(count, kept)).astype(int):
        row = report.flipped_rows[flip]
        pair = (
            _batch.take(X, np.array([flip])) for X in (report._originals, report.flipping_inputs)
        )
        answers = predictions.iloc[row], report.flipped_to[flip]
        examples.append(Example(predictions.index[row], *answers, _change(*pair)))
    return Flips(examples, len(report.flipped_rows))


def _change(before: Batch, after: Batch) -> Change:
    if isinstance(before, pd.DataFrame):
        rows = (next(X.itertuples(index=False, name=None)) for X in (before, after))
        return _changed_cells(list(zip(before.columns, *rows, strict=True)))
    old, new = _batch.to_numpy(before)[0], _batch.to_numpy(after)[0]
    if not isinstance(old, np.ndarray):
        return _changed_text(str(old), str(new))
    if _as_image(old) is not None:
        return _changed_image(old, new)
    return _changed_cells(list(zip(range(old.size), old.flat, new.flat, strict=True)))


def _changed_cells(cells: list[tuple[Hashable, object, object]]) -> Change:
    changed = [(name, old, new) for name, old, new in cells if not _same(old, new)]
    lines = [
        f"{column_name(name)}: {cell(old)} → {new if cell(new) == cell(old) else cell(new)}"
        for name, old, new in changed[:_MOST_CELLS]
    ]
    if (more := len(changed) - _MOST_CELLS) > 0:
        lines.append(f"and {more:,} more")
    exact = [{"column": name, "before": old, "after": new} for name, old, new in changed]
    return Change("; ".join(lines), tag("div", *(tag("div", line) for line in lines)), exact)


def _same(old: object, new: object) -> bool:
    gaps = pd.isna(old) is True, pd.isna(new) is True
    return all(gaps) if any(gaps) else np.array_equal(np.asarray(old), np.asarray(new))


def _changed_text(before: str, after: str) -> Change:
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    steps = SequenceMatcher(None, old, new).get_opcodes()
    pieces = []
    for number, (kind, start, end, new_start, new_end) in enumerate(steps):
        if kind != "equal":
            pieces += [("del", "".join(old[start:end])), ("ins", "".join(new[new_start:new_end]))]
        elif end - start <= 3 * _CONTEXT_TOKENS:
            pieces.append(("", "".join(old[start:end])))
        else:
            head = old[start : start + _CONTEXT_TOKENS]
            tail = old[end - _CONTEXT_TOKENS : end] if number < len(steps) - 1 else []
            pieces.append(("", "".join([*head, " … ", *tail])))
    pieces = [(mark, words) for mark, words in pieces if words]
    brackets = {"": "{}", "del": "[-{}-]", "ins": "[+{}+]"}
    marked = (tag(mark, words, style=_MARKS[mark]) if mark else words for mark, words in pieces)
    text = "".join(brackets[mark].format(words) for mark, words in pieces)
    return Change(text, tag("div", *marked), {"before": before, "after": after})


def _changed_image(before: np.ndarray, after: np.ndarray) -> Change:
    pair = np.nan_to_num(np.array([_as_image(before), _as_image(after)], dtype=float))
    difference = abs(pair[1] - pair[0])
    share, largest = float(np.mean(difference > 0)), float(difference.max())
    # Standardised pixels are stretched to fit, both pictures alike.
    low, high = min(pair.min(), 0), 255 if before.dtype == np.uint8 else max(pair.max(), 1)
    pictures = dict(zip(["before", "after"], (pair - low) / (high - low), strict=True))
    pictures["difference"] = difference / (largest or 1)
    drawn = (
        tag(
            "span",
            picture((255 * pixels.clip(0, 1)).round().astype(np.uint8), name, width=_PICTURE_WIDTH),
            tag("small", name),
            style="display:inline-block;margin-right:4px",
        )
        for name, pixels in pictures.items()
    )
    text = f"{share:.0%} of the image's values change, by up to {largest:.3g}"
    return Change(text, tag("div", *drawn), {"share_changed": share, "largest_change": largest})


def _as_image(row: np.ndarray) -> np.ndarray | None:
    """Return the row as (height, width) or (height, width, 3), if it can be an image."""
    if row.ndim == 3 and row.shape[0] in (1, 3):
        row = np.moveaxis(row, 0, -1)
    if row.ndim == 3 and row.shape[2] in (1, 3, 4):
        row = row[..., 0] if row.shape[2] == 1 else row[..., :3]
    is_image = row.ndim == 2 or row.shape[2:] == (3,)
    return row if is_image and row.dtype.kind in "fiub" else None
