"""What `certify` returns."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.encoding import Encoding
from spurious_utils.data_bias.bias import Bias
from spurious_utils.data_bias.witness import CHANGE_COLUMNS, Witness

VERDICTS = ("certified", "refuted", "unknown")
LIMIT_NOTE = "The work limit was reached, so the rows still open are unknown. Raise work_limit."


class WorkLimitWarning(UserWarning):
    """The work limit ended a call early. Its certificates and witnesses still hold."""


@dataclass(frozen=True, repr=False, eq=False)
class Certification(PrintsAsTable):
    """A verdict for each test row.

    Attributes
    ----------
    prediction : ndarray
        Each row's class from the unchanged training set.
    verdict : ndarray of str
        ``"certified"``: every training set in the bias model, under every tie-break, predicts
        that class. ``"refuted"``: `witness` gives one that does not. ``"unknown"``: neither was
        shown.
    bias, max_depth, method
        As passed to `certify`.
    limit_reached : bool
        Whether the work limit left rows unknown.
    """

    prediction: np.ndarray
    verdict: np.ndarray
    bias: Bias
    max_depth: int
    method: str
    limit_reached: bool
    _witnesses: dict[int, Witness]
    _encoding: Encoding
    _index: pd.Index | None

    @property
    def rates(self) -> pd.Series:
        """The share of the test rows that has each verdict."""
        return pd.Series({verdict: (self.verdict == verdict).mean() for verdict in VERDICTS})

    def witness(self, row: int) -> Witness:
        """Return the change that refutes the test row at position ``row``."""
        return pick_witness(self._witnesses, row, len(self.verdict))

    def encode(self, X: Rows) -> pd.DataFrame:
        """Return rows as the numbers that the certified tree splits, to fit that tree yourself.

        A text column becomes a 0/1 column for each category, with an empty cell as one more. A few
        further columns stand for categories that only missing rows have. An empty cell among
        numbers becomes about -1e30. A table of numbers without gaps keeps its values.
        """
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self._encoding.read(X, "X"), index, self._encoding.names)

    def to_frame(self) -> pd.DataFrame:
        """Return one line for each test row, with the index of ``X_test``.

        A refuted row has the number of its witness in `witness_table`, a summary of its change,
        and the prediction after it. Many rows can share one witness.
        """
        numbers = self._witness_numbers()
        lines = {
            row: (numbers[witness], witness.describe(), witness.prediction)
            for row, witness in self._witnesses.items()
        }
        names = ["witness", "change", "prediction after"]
        frame = pd.DataFrame(list(lines.values()), list(lines), names, dtype=object)
        frame = frame.reindex(range(len(self.verdict))).astype({"witness": "Int64"})
        frame.insert(0, "prediction", self.prediction)
        frame.insert(1, "verdict", self.verdict)
        return frame if self._index is None else frame.set_axis(self._index)

    def witness_table(self) -> pd.DataFrame:
        """Return the changed rows of every witness, as in `Witness.to_frame`, by its number."""
        frames = {number: one.to_frame() for one, number in self._witness_numbers().items()}
        if filled := {number: frame for number, frame in frames.items() if len(frame)}:
            # Objects keep a column's whole numbers whole when another witness has a fraction.
            table = pd.concat({number: frame.astype(object) for number, frame in filled.items()})
            return table.droplevel(1).rename_axis("witness")
        names = [*CHANGE_COLUMNS, *self._encoding.column_names]
        return pd.DataFrame(columns=names).rename_axis("witness")

    def _witness_numbers(self) -> dict[Witness, int]:
        distinct = dict.fromkeys(self._witnesses[row] for row in sorted(self._witnesses))
        return {witness: number for number, witness in enumerate(distinct, 1)}

    def by_group(self, groups: Rows, *, confidence: float = 0.95) -> pd.DataFrame:
        """Return the share of each verdict in each group.

        ``groups`` has one entry for each test row, matched by position; a DataFrame groups by all
        its columns. ``low`` and ``high`` are Wilson's interval for the certified share. It covers
        the sampling of test rows, for this one training set.
        """
        if not 0 < confidence < 1:
            raise ValueError(f"confidence={confidence!r}: give a number between 0 and 1.")
        if np.ndim(groups) == 0 or len(groups) != len(self.verdict):
            raise ValueError(
                f"groups needs one entry for each of the {len(self.verdict)} test rows, "
                "as in X_test['sex']."
            )
        named = isinstance(groups, pd.DataFrame | pd.Series) or np.ndim(groups) == 2
        frame = pd.DataFrame(groups if named else {"group": groups}).reset_index(drop=True)
        flags = pd.DataFrame({verdict: self.verdict == verdict for verdict in VERDICTS})
        keys = [frame.iloc[:, j] for j in range(frame.shape[1])]
        grouped = flags.groupby(keys, dropna=False, observed=True)
        table, sizes = grouped.mean(), grouped.size()
        intervals = [
            binomtest(int(certified), int(size)).proportion_ci(confidence, method="wilson")
            for certified, size in zip(grouped["certified"].sum(), sizes, strict=True)
        ]
        table[["low", "high"]] = np.array(intervals)
        table["rows"] = sizes.to_numpy()
        return table[["rows", "certified", "low", "high", "refuted", "unknown"]]

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        rows = [int((self.verdict == verdict).sum()) for verdict in VERDICTS]
        table = pd.DataFrame({"rows": rows, "percent": (100 * self.rates).round(1)})
        title = f"{self.bias!r}, depth {self.max_depth}, {self.method} method"
        return title, table, [LIMIT_NOTE] if self.limit_reached else []


def warn_of_limit(reached: bool | np.bool_) -> bool:
    """Warn the caller of a public function if the limit was reached, and say whether it was."""
    if reached:
        warnings.warn(LIMIT_NOTE, WorkLimitWarning, stacklevel=3)
    return bool(reached)


def pick_witness(witnesses: dict[int, Witness], row: int, n_rows: int) -> Witness:
    """Return the witness of the row at a position, or say why there is none."""
    if not isinstance(row, int | np.integer) or not -n_rows <= row < n_rows:
        raise IndexError(f"row={row!r}: give a position in X_test, from 0 to {n_rows - 1}.")
    if row % n_rows not in witnesses:
        raise ValueError(f"Test row {row} was not refuted, so it has no witness.")
    return witnesses[row % n_rows]
