"""What an audit found."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spurious_utils._display import PrintsAsTable
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._rounding import rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditReport(PrintsAsTable):
    """The terms of the bound error + c + φ, with the evidence for them. `audit` makes one.

    Attributes
    ----------
    error : float
        The share of rows that the model gets wrong as they stand.
    c_lower, c_upper : float
        c(θ), the share of rows that are right but can be flipped, lies between these.
    phi, delta : float
        The allowance for sampling, and the chance that it is too small.
    verdict : ndarray
        For each row: "wrong", "flipped", "safe" (proved) or "unknown".
    flipped_rows : ndarray
        The positions in X of the flipped rows.
    flipping_inputs : array, DataFrame or tensor
        For each of those, a member of its set that the model gets wrong.
    flipped_to : ndarray
        The label that the model gives that member.
    stages : DataFrame
        For each stage: the rows it worked on, the bracket after it, and the seconds it took.
    divergence : float or None
        The estimate of D_Θ, given ``X_target``.
    target_error, q_lower, q_upper : float or None
        Given ``y_target``: the error on the target rows, and the bracket on q(θ), which is c(θ)
        on those rows.
    notes : tuple of str
        Why the bracket is open, and anything else that limits the result.
    """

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

    @property
    def bound(self) -> float:
        """min(1, error + c_upper + phi). A bound of 1 is vacuous: it holds for every model."""
        return min(1.0, self.error + self.c_upper + self.phi)

    @property
    def exact(self) -> bool:
        """Whether every row is settled, so that c_lower = c(θ) = c_upper."""
        return not (self.verdict == "unknown").any()

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the bound as a bar of its terms, above the target's terms if there are any."""
        from spurious_utils.shortcuts.report_plot import plot_bars

        error = {"source error": self.error}
        c = {"flipped": self.c_lower, "unknown": self.c_upper - self.c_lower}
        bars = {"bound\nerror + c + φ": error | c | {"φ": self.phi}}
        if self.divergence is not None:
            bars["estimate\nerror + D"] = error | {"D estimate": self.divergence}
        if self.target_error is not None:
            bars["measured\non the target"] = {"target error": self.target_error}
        return plot_bars(bars, ax)

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        terms = {
            "error": (self.error, "rows that are wrong as they stand"),
            "c_lower": (self.c_lower, "right rows that were seen to flip"),
            "c_upper": (self.c_upper, "right rows that are not proved safe"),
            "phi": (self.phi, f"allowance for sampling, at δ = {self.delta:g}"),
            "bound": (self.bound, "min(1, error + c_upper + phi)"),
            "divergence": (self.divergence, "estimate of D_Θ; no guarantee"),
            "target_error": (self.target_error, "target rows that are wrong"),
            "q_lower": (self.q_lower, "right target rows seen to flip"),
            "q_upper": (self.q_upper, "right target rows not proved safe"),
        }
        rows = {
            name: (self._printed(name), meaning)
            for name, (value, meaning) in terms.items()
            if value is not None
        }
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "meaning"])
        title = f"Audit of {len(self.verdict):,} rows"
        return title, table, [self._about_c(), self._about_bound(), *self.notes]

    def _printed(self, term: str) -> str:
        """Round a limit outwards, so that it claims no more than was shown."""
        value = getattr(self, term)
        if term.endswith("_lower") and value < getattr(self, term.replace("lower", "upper")):
            return rounded(value, ROUND_FLOOR)
        is_limit = term.endswith(("_lower", "_upper")) or term in ("phi", "bound")
        return rounded(value, ROUND_CEILING) if is_limit else f"{value:.3f}"

    def _about_c(self) -> str:
        flipped, unknown = (np.sum(self.verdict == word) for word in ("flipped", "unknown"))
        found = f"A spurious change makes {flipped:,} of the rows go from right to wrong"
        if unknown:
            return f"{found}, and {unknown:,} more could not be settled."
        return f"{found}. The other right rows are proved safe, so c(θ) is exact."

    def _about_bound(self) -> str:
        if self.bound < 1:
            return (
                f"With probability at least {1 - Decimal(str(self.delta))}, the error is at most "
                f"{self._printed('bound')} on any target that moves source rows "
                "only within their spurious sets. This needs independent rows that played no part "
                "in training the model, or in choosing it or the spurious set."
            )
        if self.error + self.c_lower + self.phi < 1:
            cause = "too few rows are proved safe"
        elif self.phi > self.error + self.c_lower:
            cause = "there are too few rows"
        else:
            cause = "nearly every row is wrong or can be flipped"
        return f"The bound is vacuous, because {cause}: it guarantees nothing about a target."
