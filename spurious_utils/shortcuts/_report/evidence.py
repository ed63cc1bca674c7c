"""What an audit found. `AuditReport` documents each field, and adds the ways to show them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._report.setup import Setup


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evidence:
    error: float
    c_lower: float
    c_upper: float
    phi: float
    delta: float
    verdict: np.ndarray
    flipped_rows: np.ndarray
    flipping_inputs: Batch
    flipped_to: np.ndarray
    stages: pd.DataFrame
    notes: tuple[str, ...]
    divergence: float | None = None
    target_error: float | None = None
    q_lower: float | None = None
    q_upper: float | None = None
    labelled: bool = True
    _answers: pd.DataFrame | None = None  # Each row's label and prediction, on X's index.
    _originals: Batch = None  # The rows of which flipping_inputs are members.
    _setup: Setup = Setup()

    @property
    def bound(self) -> float:
        """min(1, error + c_upper + phi). A bound of 1 is vacuous: it holds for every model."""
        return min(1.0, self.error + self.c_upper + self.phi)

    @property
    def exact(self) -> bool:
        """Whether every row is settled, so that c_lower = c(θ) = c_upper."""
        return not self._count("unknown")

    def _count(self, verdict: str) -> int:
        return int(np.sum(self.verdict == verdict))

    def _rows(self) -> pd.DataFrame:
        if self._answers is None:
            raise ValueError("This report was made without its rows' labels. Run audit again.")
        return self._answers
