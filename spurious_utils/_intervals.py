"""How far a share of rows may lie from the share in their population."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import beta


def clopper_pearson(
    hits: ArrayLike, rows: ArrayLike, confidence: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Return the exact interval's two ends. Each fails with at most half of 1 − confidence.

    >>> [round(float(end), 3) for end in clopper_pearson(0, 10)]
    [0.0, 0.308]
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    hits, misses, tail = np.asarray(hits), np.subtract(rows, hits), (1 - confidence) / 2
    low = np.where(hits > 0, beta.ppf(tail, hits, misses + 1), 0.0)
    high = np.where(misses > 0, beta.isf(tail, hits + 1, misses), 1.0)
    return low, high
