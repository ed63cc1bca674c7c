"""Spurious sets with a continuum of members: a box and a ball."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.base import ConvexSet
from spurious_utils.shortcuts._sets.columns import (
    Columns,
    are_labels,
    as_columns,
    brief,
    positions,
    read_numbers,
)
from spurious_utils.shortcuts._sets.region import Region


class Box(ConvexSet):
    """The given columns may take any real values from ``low`` to ``high``, ends included.

    Parameters
    ----------
    columns : name, position, sequence of them, or boolean mask
        For images, a mask with the shape of one image, or positions in the flattened image.
    low, high : float, or one float for each column
        Finite limits. They are values, not distances from the row's own values.

    Examples
    --------
    >>> Box([1], -1, 1).draw(np.array([[5.0, 5.0]]), np.random.default_rng(0)).round(2)
    array([[5.  , 0.27]])
    """

    def __init__(self, columns: Columns, low: ArrayLike, high: ArrayLike) -> None:
        self.columns = as_columns(columns)
        self.low, self.high = (_in_order_of(self.columns, limit) for limit in (low, high))
        if not (np.isfinite(self.low).all() and np.isfinite(self.high).all()):
            raise ValueError(
                "low and high must be finite numbers: an unbounded box flips almost any model. "
                "Give the range that these columns can take in practice."
            )
        if self.low.size != self.high.size and 1 not in (self.low.size, self.high.size):
            raise ValueError(f"low has {self.low.size} values and high has {self.high.size}.")
        if (self.low > self.high).any():
            raise ValueError("low is above high, so the box is empty. Swap them.")

    def __repr__(self) -> str:
        return f"Box({brief(self.columns)}, {brief(self.low)}, {brief(self.high)})"

    def _region(self, X: Batch) -> Region:
        columns = positions(X, self.columns)
        if {self.low.size, self.high.size} - {1, len(columns)}:
            raise ValueError(
                f"The box has {len(columns)} columns, so low and high need 1 or {len(columns)} "
                f"values each, not {self.low.size} and {self.high.size}."
            )
        own = read_numbers(X, columns)
        low, high = (
            _batch.library(own).broadcast_to(_batch.like(limit, own), own.shape)
            for limit in (self.low, self.high)
        )
        return Region(columns, low, high, centre=low / 2 + high / 2)

    def _outside(self, X: Batch) -> np.ndarray:
        region = self._region(X)
        own = read_numbers(X, region.columns)
        return _batch.to_numpy(~((region.low <= own) & (own <= region.high)).all(1))


class NormBall(ConvexSet):
    """An input may move by at most ``radius``.

    Parameters
    ----------
    radius : float
    norm : {numpy.inf, 2}
        ``inf`` limits the change in each column, and 2 limits the Euclidean distance.
    columns : optional
        The columns that may move, given as for `Box`. The default is all of them.
    low, high : float
        The range of valid values, such as 0 and 1 for pixels. Members stay within it.

    Examples
    --------
    >>> ball = NormBall(0.1, low=0, high=1)
    >>> ball.draw(np.array([[0.0, 0.5]]), np.random.default_rng(0)).round(2)
    array([[0.06, 0.45]])
    """

    def __init__(
        self,
        radius: float,
        *,
        norm: float = np.inf,
        columns: Columns | None = None,
        low: float = -np.inf,
        high: float = np.inf,
    ) -> None:
        if not 0 < radius < np.inf:
            raise ValueError(f"radius must be a finite number above 0, not {radius}.")
        if norm not in (2, np.inf):
            raise ValueError(f"norm must be 2 or numpy.inf, not {norm!r}.")
        if not low < high:
            raise ValueError(f"low must be below high, and they are {low} and {high}.")
        self.radius, self.norm, self.low, self.high = float(radius), norm, float(low), float(high)
        self.columns = None if columns is None else as_columns(columns)

    def __repr__(self) -> str:
        options = "" if self.columns is None else f", columns={brief(self.columns)}"
        if np.isfinite([self.low, self.high]).any():
            options += f", low={self.low:g}, high={self.high:g}"
        return f"NormBall({self.radius:g}, norm={self.norm:g}{options})"

    def _region(self, X: Batch) -> Region:
        columns = positions(X, self.columns)
        own = read_numbers(X, columns)
        if not ((self.low <= own) & (own <= self.high)).all():
            raise ValueError(
                f"The ball needs values from {self.low:g} to {self.high:g}, and X has values from "
                f"{float(own.min()):g} to {float(own.max()):g}. Rescale X (X / 255 for 8-bit "
                "images), fill in what is missing, or change low and high."
            )
        if _batch.is_tensor(own):
            ends = [own - self.radius, own + self.radius]
        else:
            # Round once: a tree's threshold can lie between two ways of rounding an end.
            radius = np.float64(self.radius)
            ends = [(own - radius).astype(own.dtype), (own + radius).astype(own.dtype)]
        low, high = (end.clip(self.low, self.high) for end in ends)
        return Region(columns, low, high, own, self.radius if self.norm == 2 else None)


def _in_order_of(columns: np.ndarray, limit: ArrayLike) -> np.ndarray:
    # A Series such as X.min() is matched by name, whatever its order.
    if isinstance(limit, pd.Series) and are_labels(columns, limit.index):
        limit = limit.loc[list(columns)]
    return np.array(_batch.to_numpy(limit), dtype=np.float64).ravel()
