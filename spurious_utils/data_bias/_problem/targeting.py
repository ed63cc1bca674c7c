"""A term's ``where``, in the caller's columns and values, as a region of the features."""

import math
from collections.abc import Hashable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from spurious_utils.data_bias._problem.encoding import EMPTY, LOWEST, Column, Encoding
from spurious_utils.data_bias._problem.tables import as_tree_sees
from spurious_utils.data_bias.bias import Between

_LISTS = (list, set, frozenset, range, np.ndarray, pd.Series, pd.Index, ExtensionArray)
OFF_OR_ON = np.array([[0.0, 0.0], [1.0, 1.0]])


def values_in(wanted: Any) -> list[Any]:
    """Return one value, or any collection of them, as a list in a fixed order."""
    if isinstance(wanted, set | frozenset):
        return sorted(wanted, key=str)
    return list(wanted) if isinstance(wanted, (*_LISTS, tuple)) else [wanted]


class Region:
    """The rows that ``where`` allows: for each feature it names, closed spans ``[low, high]``.

    A feature marked in ``is_flag`` is 0 or 1, whether or not it is named.
    """

    def __init__(self, spans: dict[int, np.ndarray], is_flag: np.ndarray | None = None) -> None:
        self.spans, self.is_flag = spans, is_flag
        self.rounded = {column: as_tree_sees(spans[column]) for column in spans}

    def holds(self, X: np.ndarray) -> np.ndarray:
        """Say for each row whether it lies within the spans."""
        inside = np.ones(len(X), dtype=bool)
        for column, spans in self.spans.items():
            values = X[:, column, None]
            inside &= ((spans[:, 0] <= values) & (values <= spans[:, 1])).any(axis=1)
        return inside

    def meets(self, feature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Say whether ``feature`` has an allowed value strictly between ``low`` and ``high``."""
        met = low < high
        if self.is_flag is not None:
            met = met & (~self.is_flag[feature] | (low < 0) & (high > 0) | (low < 1) & (high > 1))
        for column, spans in self.rounded.items():
            overlap = (spans[:, 0] < high[..., None]) & (spans[:, 1] > low[..., None])
            met = met & ((feature != column) | overlap.any(axis=-1))
        return met

    def __and__(self, other: "Region") -> "Region":
        spans = {**self.spans, **other.spans}
        for column in self.spans.keys() & other.spans.keys():
            ours, theirs = self.spans[column], other.spans[column]
            low = np.maximum.outer(ours[:, 0], theirs[:, 0])
            high = np.minimum.outer(ours[:, 1], theirs[:, 1])
            spans[column] = np.column_stack([low[low <= high], high[low <= high]])
        return Region(spans, other.is_flag if self.is_flag is None else self.is_flag)


def target_region(where: Mapping[Hashable, Any], encoding: Encoding, *, adds: bool) -> Region:
    """Return the region of a term. One that ``adds`` rows also keeps them to possible values."""
    region = Region({}, encoding.is_flag if encoding.text_columns else None)
    for key, wanted in where.items():
        name = encoding.name_of(key)
        for column in (column for column in encoding.columns if column.name == name):
            find_spans = _text_spans if column.categories else _number_spans
            region &= Region(find_spans(column, wanted))
    if not adds:
        return region
    possible = {
        column.start: np.vstack(
            [[[EMPTY, EMPTY]], OFF_OR_ON if column.dtype.kind == "b" else [[LOWEST, np.inf]]]
        )
        for column in encoding.columns
        if column.has_empty and not column.categories
    }
    if all(column.start in region.spans for column in encoding.text_columns):
        for column in encoding.text_columns:
            possible |= dict.fromkeys(column.features[len(column.known) :], OFF_OR_ON[:1])
    return region & Region(possible)


def _values(column: Column, wanted: Any) -> tuple[list[Any], bool]:
    """Return the wanted values, and whether the empty cell is among them."""
    # Among numbers, a tuple might be meant as a range, so it is refused there.
    values = [wanted] if isinstance(wanted, tuple) and not column.categories else values_in(wanted)
    given = [value for value in values if pd.isna(value) is not True]
    if len(given) < len(values) and not column.has_empty:
        raise ValueError(f"where={{{column.name!r}: {wanted!r}}}: that column has no empty cell.")
    return given, len(given) < len(values)


def _text_spans(column: Column, wanted: Any) -> dict[int, np.ndarray]:
    values, or_empty = _values(column, wanted)
    texts = [category for category in column.known if category is not None]
    unknown = [value for value in values if not isinstance(value, str) or value not in texts]
    if unknown or not (values or or_empty):
        near = get_close_matches(str(unknown[0] if unknown else ""), texts, 10, cutoff=0)
        raise ValueError(
            f"where={{{column.name!r}: {wanted!r}}}: give one of that column's texts, or a list of "
            f"them. The nearest are {near}. To name one that no row has, list it among the "
            "categories of a pd.Categorical."
        )
    chosen = {*values, *[None] * or_empty}
    on = OFF_OR_ON if len(chosen) > 1 else OFF_OR_ON[1:]
    return {
        feature: on if category in chosen else OFF_OR_ON[:1]
        for feature, category in zip(column.features, column.known, strict=False)
    }


def _number_spans(column: Column, wanted: Any) -> dict[int, np.ndarray]:
    if isinstance(wanted, Between):
        spans, or_empty = np.array([[wanted.low, wanted.high]], dtype=float), False
    else:
        values, or_empty = _values(column, wanted)
        finite = all(isinstance(v, Real | np.bool_) and math.isfinite(v) for v in values)
        if not (finite and (values or or_empty)):
            raise ValueError(
                f"where={{{column.name!r}: {wanted!r}}}: give a number, a list of numbers such as "
                "[1, 2], or a range such as Between(1, 2)."
            )
        spans = np.repeat(np.unique(np.array(values, dtype=float))[:, None], 2, axis=1)
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if dtype.kind == "f":
        # In a float32 column, 0.1 means the float32 next to it.
        with np.errstate(over="ignore"):
            spans = spans.astype(dtype).astype(float)
    if column.has_empty:
        spans = spans[spans[:, 1] >= LOWEST].clip(LOWEST)
    return {column.start: np.vstack([[[EMPTY, EMPTY]], spans]) if or_empty else spans}
