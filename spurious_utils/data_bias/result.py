"""What `certify` returns."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.pipeline import Pipeline

from spurious_utils import _pages
from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.encoding import EMPTY, Encoding
from spurious_utils.data_bias._problem.tables import LAST_EXACT
from spurious_utils.data_bias.bias import Bias
from spurious_utils.data_bias.model import Subject
from spurious_utils.data_bias.prover import Work
from spurious_utils.data_bias.saving import Certificate
from spurious_utils.data_bias.witness import CHANGE_COLUMNS, Witness, list_changes

VERDICTS = ("certified", "refuted", "unknown")
LIMIT_NOTE = "The {0} limit was reached, so the rows still open are unknown. Raise {0}_limit."


class WorkLimitWarning(UserWarning):
    """A limit on work or time ended a call early. Its certificates and witnesses still hold."""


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
        As passed to `certify`. ``max_depth`` is the learner's if that is a tree, and else None.
    limit_reached : bool
        Whether the work limit or the time limit left rows unknown.
    """

    prediction: np.ndarray
    verdict: np.ndarray
    bias: Bias
    max_depth: int | None
    method: str
    limit_reached: bool
    _witnesses: dict[int, Witness]
    _encoding: Encoding
    _index: pd.Index | None
    # A result that the first release pickled has neither.
    _subject: Subject | None = None
    _limit: str = "work"

    @property
    def model(self) -> Pipeline:
        """The fitted model that the verdicts are about, as a scikit-learn pipeline.

        It takes a table like ``X_test``, with its text and empty cells, and can be pickled. Its
        last step, ``model[-1]``, is the classifier. A category that it does not know sets no flag.
        """
        return self._known_subject().model

    @property
    def notes(self) -> list[str]:
        """What a reader of the verdicts has to know. They are printed with the result."""
        return notes_on(self._subject, self._limit if self.limit_reached else "")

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
        numbers becomes about -1e30, or NaN if the learner is no tree. A table of numbers without
        gaps keeps its values. `model` does all this by itself.
        """
        index = X.index if isinstance(X, pd.DataFrame) else None
        gap = np.nan if self.max_depth is None else EMPTY
        return pd.DataFrame(self._encoding.read(X, "X", gap), index, self._encoding.names)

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
        if numbers := {one: n for one, n in self._witness_numbers().items() if len(one)}:
            table = list_changes(list(numbers)).astype(object)
            index = np.repeat(list(numbers.values()), list(map(len, numbers)))
            # A column's whole numbers stay whole, though another row has a fraction or a gap.
            cells = table.to_numpy(copy=True)
            first = len(CHANGE_COLUMNS)
            cells[:, first:] = np.frompyfunc(_whole_if_it_is, 1, 1)(cells[:, first:])
            return pd.DataFrame(cells, pd.Index(index, name="witness"), table.columns, dtype=object)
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

    def save(self, path: str | os.PathLike[str], *, groups: Rows = None) -> Path:
        """Write a page for a reviewer (``.html``) or a record for a program (``.json``).

        Both state the bias, the learner and the training set's fingerprint. The page needs no
        other file. The record also has every verdict and witness, and a ``format_version``.
        Verdicts are broken down by ``groups``, as in `by_group`, or else by prediction. A file
        that exists is replaced, and the path is returned.
        """
        groups = pd.Series(self.prediction, name="prediction") if groups is None else groups
        certificate = Certificate(
            self.bias,
            self._known_subject(),
            self.to_frame(),
            self._witness_numbers(),
            self.by_group(groups),
            self.notes,
            self.limit_reached,
        )
        return _pages.save(path, page=certificate.page, record=certificate.record)

    def _known_subject(self) -> Subject:
        if self._subject is None:
            raise ValueError("Version 0.1 did not keep this result's model. Run certify again.")
        return self._subject

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        rows = [int((self.verdict == verdict).sum()) for verdict in VERDICTS]
        table = pd.DataFrame({"rows": rows, "percent": (100 * self.rates).round(1)})
        learner = f"depth {self.max_depth}, {self.method} method"
        return f"{self.bias!r}, {getattr(self._subject, 'title', learner)}", table, self.notes


def _whole_if_it_is(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LAST_EXACT:
        return int(cell)
    return cell


def notes_on(subject: Subject | None, limit: str) -> list[str]:
    return [*(subject.notes if subject else ()), *([LIMIT_NOTE.format(limit)] if limit else [])]


def warn_of_limit(stages: list[Work], rows_are_open: bool | np.bool_) -> str:
    """Warn a public function's caller of the limit that left rows open, and name it, if any did."""
    if not (rows_are_open and any(work.exhausted for work in stages)):
        return ""
    limit = "work" if any(work.spent >= work.limit for work in stages) else "time"
    warnings.warn(LIMIT_NOTE.format(limit), WorkLimitWarning, stacklevel=3)
    return limit


def pick_witness(witnesses: dict[int, Witness], row: int, n_rows: int) -> Witness:
    """Return the witness of the row at a position, or say why there is none."""
    if not isinstance(row, int | np.integer) or not -n_rows <= row < n_rows:
        raise IndexError(f"row={row!r}: give a position in X_test, from 0 to {n_rows - 1}.")
    if row % n_rows not in witnesses:
        raise ValueError(f"Test row {row} was not refuted, so it has no witness.")
    return witnesses[row % n_rows]
