"""A table's candidates: its columns, each given the value of another row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._discovery.candidates.base import Candidates
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.combined import observed_set

_LISTED_BESIDE_GAPS = 20


class Columns(Candidates):
    noun = "column"
    has_donors = True
    method = (
        "Each row's value in one column was replaced by that of a random row of the choosing half. "
        "The findings hold for these donors: for a very rare value, others could differ."
    )
    blind_spot = (
        "One column was changed at a time, so columns that back each other up can all look "
        "unused, and a changed row can be one that never occurs."
    )

    def __init__(self, X: Batch, y: np.ndarray) -> None:
        self.donors = X
        self.names = self.describe(X).columns.tolist()
        if len(set(self.names)) < len(self.names):
            raise ValueError("X has several columns of one name. Rename them.")

    def probe(self, indices: list[int], X: Batch, y: np.ndarray, rng: np.random.Generator) -> Batch:
        changed = _batch.copy(X)
        for index in indices:
            drawn = rng.integers(len(self.donors), size=len(X))
            if isinstance(X, pd.DataFrame):
                changed.isetitem(index, self.donors.iloc[:, index].iloc[drawn].set_axis(X.index))
            else:
                changed[:, index] = self.donors[drawn, index]
        return changed

    def describe(self, X: Batch) -> pd.DataFrame:
        return (
            X if isinstance(X, pd.DataFrame) else pd.DataFrame(_batch.to_numpy(X)).infer_objects()
        )

    def spurious(self, indices: Sequence[int]) -> SpuriousSet:
        named = self.describe(self.donors).iloc[:, list(indices)]
        seen = pd.DataFrame({name: _listed_if_gaps(cells) for name, cells in named.items()})
        return observed_set(seen, list(seen.columns))


def _listed_if_gaps(cells: pd.Series) -> pd.Series:
    """No box holds an empty cell, and that may be the shortcut. So list it among some numbers."""
    cells = cells.reset_index(drop=True)
    if cells.dtype.kind not in "fiu" or np.isfinite(cells.astype(float)).all():
        return cells
    numbers = np.unique(cells.dropna().to_numpy())
    kept = np.linspace(0, len(numbers) - 1, min(len(numbers), _LISTED_BESIDE_GAPS)).round()
    listed = cells.isna() | cells.isin(numbers[kept.astype(int)])
    return cells.astype(object).where(listed, cells.min())
