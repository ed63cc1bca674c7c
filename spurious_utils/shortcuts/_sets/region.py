"""The continuous part of input space that an attack searches and a verifier covers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spurious_utils.shortcuts._batch import Batch, is_tensor, library, like, take, to_numpy

# From values of the region's columns and their row numbers to each row's loss, whether the row
# is misclassified, and a function that returns the loss's gradient.
Objective = Callable[[Batch, np.ndarray], tuple[Batch, Batch, Callable[[], Batch]]]


@dataclass(frozen=True, eq=False)
class Region:
    """For each row, a box on some columns, cut down to a Euclidean ball if there is a radius.

    ``low``, ``high`` and ``centre`` have one row for each input and one column for each of
    ``columns``. They are all arrays or all tensors, and the centre lies in the box.
    """

    columns: np.ndarray
    low: Batch
    high: Batch
    centre: Batch
    radius: float | None = None

    def __getitem__(self, rows: np.ndarray) -> "Region":
        low, high, centre = (take(part, rows) for part in (self.low, self.high, self.centre))
        return replace(self, low=low, high=high, centre=centre)

    def like(self, model: Batch) -> "Region":
        """Return the region with the type, precision and device of ``model``."""
        parts = (self.low, self.high, self.centre)
        low, high, centre = (like(to_numpy(part), model) for part in parts)
        return replace(self, low=low, high=high, centre=centre)

    def in_float64(self) -> "Region":
        return self.like(np.zeros(0))

    def project(self, values: Batch) -> Batch:
        """Move each row of values into its region."""
        if self.radius is not None:
            offset = values.clip(self.low, self.high) - self.centre
            values = self.centre + offset * (self.radius / _lengths(offset).clip(self.radius, None))
        values = values.to(self.low.dtype) if is_tensor(values) else values.astype(self.low.dtype)
        return values.clip(self.low, self.high)

    def draw(self, rng: np.random.Generator) -> Batch:
        """Draw uniformly from each box, or from each ball before it is clipped to its box."""
        rows, count = self.low.shape
        if self.radius is None:
            share = like(rng.random((rows, count)), self.low)
            return self.project(self.low + share * (self.high - self.low))
        direction = rng.standard_normal((rows, count))
        length = self.radius * rng.random((rows, 1)) ** (1 / count)
        return self.project(self.centre + like(direction * length / _lengths(direction), self.low))

    def step(self, values: Batch, gradient: Batch, share: float) -> Batch:
        """Move uphill by a share of the region's width, and stay inside."""
        if self.radius is None:
            move = library(gradient).sign(gradient) * (self.high - self.low)
        else:
            move = gradient / _lengths(gradient).clip(1e-30, None) * (2 * self.radius)
        return self.project(values + share * move)


def _lengths(rows: Batch) -> Batch:
    if rows.dtype.itemsize == 2:  # The squares would overflow or vanish.
        rows = rows.float() if is_tensor(rows) else rows.astype(np.float32)
    return (rows * rows).sum(1)[:, None] ** 0.5
