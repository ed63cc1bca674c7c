"""Members are stored at the rows' precision, which can be too coarse for a set."""

import numpy as np
import pandas as pd

from spurious_utils._inputs import is_tensor, to_numpy
from spurious_utils.shortcuts._batch import Batch, library, like
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.columns import positions, read_numbers
from spurious_utils.shortcuts._sets.combined import Combined
from spurious_utils.shortcuts._sets.convex import Box, NormBall
from spurious_utils.shortcuts._sets.finite import Values

# A range should hold this many numbers of the rows' type. No range of float16 does.
_STEPS_IN_RANGE = 10_000
_RELATIVE_ERROR = 1e-6


def coarse_type(spurious: SpuriousSet, X: Batch) -> str:
    """Name a floating-point type of X that cannot store the set's members, if there is one."""
    if isinstance(spurious, Combined):
        return coarse_type(spurious.listed, X) or coarse_type(spurious.ranged, X)
    if not isinstance(spurious, Values | Box | NormBall):
        return ""
    columns = positions(X, spurious.columns)
    kinds = X.dtypes.iloc[columns].tolist() if isinstance(X, pd.DataFrame) else [X.dtype]
    for kind in filter(_is_narrow, dict.fromkeys(kinds)):
        mine = np.broadcast_to([other == kind for other in kinds], len(columns))
        empty = X[:0] if is_tensor(X) else np.zeros(0, f"f{kind.itemsize}")
        if isinstance(spurious, Values):
            listed = np.array(spurious.values, dtype=object)[:, mine]
            too_fine = _is_changed(np.where(pd.isna(listed), 0, listed).astype(float), empty)
        else:
            region = spurious._region(widened(X)).in_float64()
            too_fine = _is_narrowed(region.low[:, mine], region.high[:, mine], empty)
        if too_fine:
            return str(kind).removeprefix("torch.")
    return ""


def widened(X: Batch) -> Batch:
    """Return X with float64 in place of each narrower floating-point type."""
    if isinstance(X, pd.DataFrame):
        return X.astype({name: float for name, kind in X.dtypes.items() if _is_narrow(kind)})
    return X.cpu().double() if is_tensor(X) else X.astype(float)


def has_inexact_centres(spurious: SpuriousSet, X: Batch) -> bool:
    """Is this a ball around numbers so large that float64 skips whole numbers there?"""
    if not isinstance(spurious, NormBall) or is_tensor(X):
        return False
    centres = read_numbers(X, positions(X, spurious.columns)).astype(float)
    huge = abs(centres[abs(centres) >= 2**53])
    return bool((np.spacing(huge) * _STEPS_IN_RANGE > np.min(spurious.radius)).any())


def _is_narrow(kind: np.dtype) -> bool:
    is_float = getattr(kind, "is_floating_point", False) or getattr(kind, "kind", "") == "f"
    return is_float and getattr(kind, "itemsize", 8) < 8


def _is_changed(values: np.ndarray, empty: Batch) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        error = abs(to_numpy(like(values, empty)) - values)
    return bool((error > np.minimum(_RELATIVE_ERROR * abs(values), 0.5)).any())


def _is_narrowed(low: np.ndarray, high: np.ndarray, empty: Batch) -> bool:
    spacing = float(library(empty).finfo(empty.dtype).eps) * np.maximum(abs(low), abs(high))
    is_point = low == high
    few_steps = spacing * _STEPS_IN_RANGE > high - low
    return bool((few_steps & ~is_point).any()) or _is_changed(low[is_point], empty)
