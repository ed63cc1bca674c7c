"""A proof covers a function of one row. These checks catch randomness and mixing between rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from spurious_utils._torch import generator_states
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch

_LONE_ROWS = 4


def is_repeatable(function: Callable[[Batch], Batch], X: Batch, *, repeats: int) -> bool:
    """Is each row's result the same when asked again, in another order, and alone?"""
    before = generator_states()
    expected = function(_batch.copy(X))
    few = np.unique(np.linspace(0, len(X) - 1, _LONE_ROWS).astype(int))
    # Sums are rounded differently in batches of different sizes.
    scale = _column_scales(expected)
    same = all(
        _close(function(_batch.take(X, rows)), _batch.take(expected, rows), 1e-3 * scale)
        for rows in [np.arange(len(X))[::-1].copy(), *few[:, None]]
    )
    first = function(_batch.take(X, few))
    same = same and all(
        _close(function(_batch.take(X, few)), first, 1e-13 * scale) for _ in range(repeats)
    )
    # A draw that happened to change nothing this time still moves a global generator.
    return same and generator_states() == before


def _column_scales(results: Batch) -> np.ndarray:
    """One scale for each column, so that a large one cannot hide changes in a small one."""
    values = _batch.to_numpy(results)
    if values.dtype.kind != "f":
        return np.zeros(1)
    return np.abs(values.astype(float)).max(axis=0, where=np.isfinite(values), initial=1e-3)


def _close(found: Batch, expected: Batch, tolerance: np.ndarray) -> bool:
    if isinstance(found, pd.DataFrame):
        return found.reset_index(drop=True).equals(expected.reset_index(drop=True))
    found, expected = _batch.to_numpy(found), _batch.to_numpy(expected)
    if found.dtype.kind != "f":
        return pd.Series(found.ravel()).equals(pd.Series(expected.ravel()))
    return bool(np.isclose(found, expected, 0, tolerance, equal_nan=True).all())
