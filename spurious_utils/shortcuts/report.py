"""What an audit found."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from spurious_utils import _pages
from spurious_utils._checks import check_count
from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import warn_of_order
from spurious_utils.shortcuts._report.evidence import Evidence
from spurious_utils.shortcuts._report.flips import Flips, choose_flips
from spurious_utils.shortcuts._report.groups import group_table
from spurious_utils.shortcuts._report.page import make_page, make_record
from spurious_utils.shortcuts._report.wording import sentences, terms_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class AuditReport(Evidence, PrintsAsTable):
    """The terms of the bound error + c + φ, with the evidence for them. `audit` makes one.

    Attributes
    ----------
    error : float
        The share of rows that the model gets wrong as they stand.
    c_lower, c_upper : float
        c(θ), the share of rows that are right but can be flipped, lies between these.
    phi, delta : float
        The allowance for sampling, and the chance that it is too small.
    bound : float
        min(1, error + c_upper + phi). A bound of 1 is vacuous: it holds for every model.
    exact : bool
        Whether every row is settled, so that c_lower = c(θ) = c_upper.
    verdict : ndarray
        For each row: "wrong", "flipped", "safe" (proved) or "unknown".
    flipped_rows : ndarray
        The positions in X of the flipped rows.
    flipping_inputs : array, DataFrame or tensor
        For each of those, a member of its set that the model gets wrong. Of a Dataset, only the
        first flips are kept: 4 MB of them, and at least 12.
    flipped_to : ndarray
        The label that the model gives that member.
    stages : DataFrame
        For each stage: the rows it worked on, the bracket after it, and the seconds it took.
    divergence : float or None
        The estimate of D_Θ, given ``X_target``.
    target_error, q_lower, q_upper : float or None
        Given ``y_target``: the error on the target rows, and the bracket on q(θ), which is c(θ)
        on those rows.
    labelled : bool
        If False, the predictions stood in for labels. The error is then 0, and c(θ) is the share
        of decisions that can change.
    notes : tuple of str
        Why the bracket is open, and anything else that limits the result.
    """

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the bound as a bar of its terms, above the target's terms if there are any."""
        from spurious_utils.shortcuts._report.plot import plot_report

        return plot_report(self, ax)

    def to_frame(self) -> pd.DataFrame:
        """Return each row's ``label``, ``prediction``, ``verdict`` and ``flipped_to``.

        The index is X's, if pandas held it. An audit without labels has no ``label``.
        """
        flipped_to = pd.Series(self.flipped_to, self.flipped_rows).convert_dtypes()
        frame = self._rows().assign(
            verdict=self.verdict, flipped_to=flipped_to.reindex(range(len(self.verdict))).array
        )
        return frame if self.labelled else frame.drop(columns="label")

    def by_group(self, groups: ArrayLike, *, confidence: float = 0.95) -> pd.DataFrame:
        """Return the terms within each group, with exact intervals, sorted by group.

        Parameters
        ----------
        groups : array, Series or table
            Each row's group, matched by position. The columns of a table are crossed. Empty
            cells make a group of their own.
        confidence : float
            The chance that an interval holds, for each interval alone.

        Returns
        -------
        DataFrame
            ``rows``, ``error``, ``c_lower`` and ``c_upper``. The error's interval runs from
            ``error_low`` to ``error_high``. That of c(θ), from ``c_low`` to ``c_high``, allows
            for the unknown rows too. With two classes, ``predicts NAME`` is the share of the
            group that is given each: a proxy can keep these apart even where c(θ) is 0.
        """
        if self._setup.has_index:
            warn_of_order(X=self._rows(), groups=groups)
        return group_table(self, groups, confidence)

    def show_flips(self, count: int = 6) -> Flips:
        """Show some flips, before and after: as pictures, marked-up text or changed cells.

        End a notebook's cell with the result, or ``print`` it.
        """
        return choose_flips(self, count)

    def save(
        self, path: str | os.PathLike[str], *, groups: ArrayLike | None = None, examples: int = 6
    ) -> Path:
        """Write a page for a reviewer, or JSON for a program, and return the file's path.

        The page is one file, which loads nothing and runs no script. The JSON has
        ``format_version`` 1. It holds this report's numbers, unrounded and under the same names,
        and ``rows``, ``counts``, ``verdict``, ``conditions``, ``notes``, ``groups``, ``examples``,
        ``model``, ``spurious``, ``settings`` and ``versions``.

        Parameters
        ----------
        path : path that ends in .html or .json
        groups : optional
            As for `by_group`. The default groups the rows by their label.
        examples : int
            How many flips to show. They quote your rows, so give 0 if those are private.
        """
        check_count("examples", examples, least=0)
        if groups is None:
            groups = self._rows()["label" if self.labelled else "prediction"]
        parts = self, self.show_flips(examples), self.by_group(groups)
        return _pages.save(path, page=lambda: make_page(*parts), record=lambda: make_record(*parts))

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        title = f"Audit of {len(self.verdict):,} rows" + ", without labels" * (not self.labelled)
        return title, terms_table(self), sentences(self)
