"""Make an added row a real one: exactly one flag of each text column is on.

A proof lets an added row set its flags freely, which only makes the proof cover more. A witness
may not.
"""

import numpy as np

from spurious_utils.data_bias._problem.encoding import Column, Encoding
from spurious_utils.data_bias._problem.targeting import Region

# Staying on the path matters most, then hindering a rival split, then resembling the other rows.
_PATH, _RIVAL, _OWN = 100.0, 10.0, 2.0


class FlagWishes:
    """The flags that some added rows should have on or off, and how much that matters."""

    def __init__(self, encoding: Encoding, n_rows: int) -> None:
        self.columns = encoding.text_columns
        self.weight = np.zeros((n_rows, encoding.width if self.columns else 0))

    def free_rows_last(self, feature: int, order: np.ndarray) -> np.ndarray:
        """Reorder rows so that those with no category yet in the flag's column come last."""
        siblings = next(column.features for column in self.columns if feature in column.features)
        free = (self.weight[order][:, siblings] <= 0).all(axis=1)
        return order[np.argsort(free, kind="stable")]

    def record(self, feature: int, values: np.ndarray, *, on_path: bool) -> None:
        self.weight[:, feature] = np.where(values == 1, 1, -1) * (_PATH if on_path else _RIVAL)

    def grant(
        self,
        rows: np.ndarray,
        X: np.ndarray,
        donors: np.ndarray,
        region: Region,
        rng: np.random.Generator,
    ) -> None:
        """Give each row the allowed category that suits it best, or else a random donor's."""
        for column in self.columns:
            flags = column.features
            score = self.weight[:, flags] + _OWN * rows[:, flags]
            score += X[rng.choice(donors, len(rows)), flags.start : flags.stop]
            score += rng.random(score.shape) * (np.arange(len(flags)) < len(column.known)) / 2
            score[:, ~_allowed(column, region)] = -np.inf
            rows[:, flags] = score.argmax(axis=1)[:, None] == np.arange(len(flags))


def one_category_each(rows: np.ndarray, encoding: Encoding, region: Region) -> np.ndarray:
    """Say for each row whether every text column has one category, and an allowed one."""
    valid = np.ones(len(rows), dtype=bool)
    for column in encoding.text_columns:
        flags = rows[:, column.features]
        valid &= ((flags != 0).sum(axis=1) == 1) & (flags @ _allowed(column, region) == 1)
    return valid


def _allowed(column: Column, region: Region) -> np.ndarray:
    if column.start not in region.spans:
        return np.ones(len(column.features), dtype=bool)
    known = [(region.spans[flag] == 1).any() for flag in column.features[: len(column.known)]]
    return np.array(known + [False] * column.spares)
