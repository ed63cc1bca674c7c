"""What `discover` returns, and the way from a finding to an audit."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spurious_utils import _pages
from spurious_utils._checks import check_count
from spurious_utils._display import PrintsAsTable
from spurious_utils.shortcuts._discovery import page
from spurious_utils.shortcuts._discovery.findings import Findings
from spurious_utils.shortcuts._discovery.sample import Sample
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts.auditing import audit
from spurious_utils.shortcuts.report import AuditReport
from spurious_utils.theory.phi import phi_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PRINTED = 8


@dataclass(frozen=True, repr=False, eq=False)
class Discovery(PrintsAsTable):
    """What a model relies on, and where its errors gather. `discover` makes one.

    Tests and intervals use the confirming half alone. Each ``p_value`` is adjusted by Holm's method
    over all the tables, and ``confirmed`` says that it is at most δ.

    Attributes
    ----------
    choosing_rows : ndarray
        The positions in X of the half that chose what to test.
    """

    _findings: Findings
    choosing_rows: np.ndarray
    _confirming: Sample
    _model: object
    _batch_size: int

    @property
    def confirming_rows(self) -> np.ndarray:
        """The positions in X of the other half, in the order of `Discovery.audit`'s rows."""
        return self._confirming.positions

    def to_frame(self) -> pd.DataFrame:
        """Return each column, word or probe that was tried, strongest first.

        ``reliance`` is the share of right answers that its change turned wrong, in both halves.
        Being chosen can flatter it a little. ``low`` and ``high`` are free of that: they are the
        ends of the confirming half's exact interval at level 1 − δ, for that line alone. Candidates
        that missed the shortlist come last, with no figures, and are not confirmed.
        """
        return self._findings.reliance.copy()

    @property
    def slices(self) -> pd.DataFrame:
        """Where errors gather, clearest first.

        Each line is a condition within the class ``label``. It has the ``rows`` that meet it, their
        ``error``, and the ``error_elsewhere`` in that class.
        """
        return self._findings.slices.copy()

    @property
    def proxies(self) -> pd.DataFrame:
        """The columns that predict ``proxies_of``, best first, each on its own.

        ``predicts`` is the statement that the column gives away best. A ``balanced_accuracy`` of
        0.5 is chance.
        """
        if self._findings.proxies is None:
            raise AttributeError("No column was named. Call discover with proxies_of='sex', say.")
        return self._findings.proxies.copy()

    @property
    def predictions(self) -> int:
        """How many rows, changed or not, the model was asked about."""
        return self._findings.predictions

    def spurious(self, names: Hashable | Iterable[Hashable]) -> SpuriousSet:
        """Return the set in which the named findings may change, for `audit` and for ``fit``.

        Columns may take the values that the choosing half shows, as in `observed_set`; a column of
        numbers with empty cells is listed, as empty and at 20 of its values. A text may gain any
        one of the words. An image may meet each of the probes, or all at once, with each of 16
        images of the choosing half as the donor.

        The rows that `discover` saw have chosen this set, so a plain `audit` needs new ones. To do
        without new rows, call `Discovery.audit`.
        """
        return self._findings.candidates.spurious(self._positions(names))

    def audit(
        self,
        names: Hashable | Iterable[Hashable],
        *,
        model: object | None = None,
        time_limit: float = 60.0,
        progress: bool = True,
    ) -> AuditReport:
        """Audit ``spurious(names)`` on the confirming half, allowing for the choice of names.

        That half had no say in what any set holds, but it did guide your choice of names. So φ is
        widened to hold for every choice at once: a set of m out of K candidates counts as one of
        m(m + 1) × C(K, m), and these shares of δ add up to less than δ.

        Parameters
        ----------
        names : name, or list of names
            From the index of `to_frame`.
        model : classifier, optional
            Another model to audit, such as the one mended for this set. It must not have been
            trained or picked on the confirming half.
        time_limit, progress
            As for `audit`.
        """
        found, positions = self._findings, self._positions(names)
        report = audit(
            self._model if model is None else model,
            self._confirming.X,
            self._confirming.y,
            spurious=found.candidates.spurious(positions),
            delta=found.delta,
            time_limit=time_limit,
            batch_size=self._batch_size,
            seed=found.seed,
            progress=progress,
        )
        count = len(positions)
        choices = count * (count + 1) * math.comb(len(found.reliance), count)
        note = (
            f"These rows did help to choose {count} of {len(found.reliance):,} "
            f"{found.candidates.noun}s for the set. The allowance for sampling is widened to "
            "cover every such choice, so the bound still holds."
        )
        phi = phi_finite(choices, len(self.confirming_rows), delta=found.delta)
        return replace(report, phi=phi, notes=(*report.notes, note))

    def plot(self, ax: Axes | None = None, *, top: int = 10) -> Figure:
        """Draw the ``top`` reliances as bars, with their intervals."""
        from spurious_utils.shortcuts._discovery.figure import plot_reliance

        check_count("top", top)
        return plot_reliance(self._findings, top, ax)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained page (``.html``), or versioned JSON (``.json``).

        The JSON has ``format`` "discovery" and ``format_version`` 1. Its lists ``reliance``,
        ``slices`` and ``proxies`` hold the lines of the tables, each with its ``name``.
        """
        found = self._findings
        return _pages.save(path, page=partial(page.page, found), record=partial(page.record, found))

    def _positions(self, names: Hashable | Iterable[Hashable]) -> list[int]:
        candidates, tried = self._findings.candidates, self._findings.reliance.index.tolist()
        names = _listed(names)
        if not names:
            raise ValueError(f"names is empty. Name at least one {candidates.noun}.")
        for name in names:
            if name not in tried:
                near = get_close_matches(str(name), [str(each) for each in tried])
                raise ValueError(
                    f"{name!r} is no {candidates.noun} that was tried. Take names from the index "
                    f"of to_frame(), such as {near or tried[:5]}."
                )
        return sorted({candidates.names.index(name) for name in names})

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        found = self._findings
        title = "Chosen on {:,} rows, and confirmed on {:,} others".format(*found.halves)
        table = found.reliance_in_words().head(_PRINTED).rename_axis(None)
        return title, table, [*found.verdict(), *found.notes()]


def _listed(names: Hashable | Iterable[Hashable]) -> list[Hashable]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
