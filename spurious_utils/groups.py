"""Accuracy in each group of rows, and in the worst. It takes any model's predictions."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import read_labels, to_numpy, warn_of_order
from spurious_utils._inputs.rows import from_any_library
from spurious_utils._intervals import clopper_pearson

__all__ = ["GroupScores", "SmallGroupWarning", "score_groups"]

FEWEST_ROWS = 30  # With fewer, a 95% interval around an accuracy of 0.8 is over 0.3 wide.
_NAMED = 5


class SmallGroupWarning(UserWarning):
    """A group has too few rows for its accuracy to say much."""


@dataclass(frozen=True, repr=False, eq=False)
class GroupScores(PrintsAsTable):
    """What `score_groups` measured.

    Attributes
    ----------
    table : DataFrame
        For each group, its ``rows``, its ``accuracy``, and that accuracy's exact interval, from
        ``low`` to ``high``.
    accuracy : float
        The accuracy on all rows.
    worst_accuracy : float
        The lowest accuracy of any group.
    worst_group : hashable
        The group that has it.
    interval : (float, float)
        Holds the lowest of the groups' true accuracies with probability ``confidence`` or more,
        whichever group has it.
    confidence : float
    notes : tuple of str
    """

    table: pd.DataFrame
    accuracy: float
    worst_accuracy: float
    worst_group: object
    interval: tuple[float, float]
    confidence: float
    notes: tuple[str, ...]

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        low, high = self.interval
        title = (
            f"Accuracy {self.accuracy:.3f}, and {self.worst_accuracy:.3f} in the worst group "
            f"({100 * self.confidence:g}% interval: {low:.3f} to {high:.3f})"
        )
        return title, self.table.round(3), list(self.notes)


def score_groups(
    y: ArrayLike, predictions: ArrayLike, groups: ArrayLike, *, confidence: float = 0.95
) -> GroupScores:
    """Score predictions in each group, and bound the worst group's accuracy.

    The intervals hold for independent rows that played no part in training or choosing the model.

    Parameters
    ----------
    y, predictions : array or Series
        Each row's label, and what the model said. Rows are matched by position.
    groups : array, Series or table
        Each row's group. The columns of a table are crossed, so ``frame[["label", "sex"]]`` gives
        four groups. No category or combination may be empty, nor may a count from 0 skip a number.
    confidence : float

    Returns
    -------
    GroupScores

    Warns
    -----
    SmallGroupWarning
        If a group has fewer than 30 rows.

    Examples
    --------
    >>> y, town = np.ones(200), np.repeat(["Ayr", "Bude"], [160, 40])
    >>> scores = score_groups(y, np.arange(200) < 180, town)
    >>> scores.accuracy, scores.worst_group, scores.worst_accuracy
    (0.9, 'Bude', 0.5)
    >>> np.round(scores.interval, 2)
    array([0.34, 0.68])
    """
    rows = len(np.atleast_1d(to_numpy(y)))
    if not rows:
        raise ValueError("y is empty. Give at least one row.")
    truth, said = read_labels(y, rows, "y"), read_labels(predictions, rows, "predictions")
    if isinstance(truth[0], str) != isinstance(said[0], str):
        raise ValueError("One of y and predictions is text and one is not. Code them alike.")
    numbers, names = read_groups(groups, rows)
    warn_of_order(y=y, predictions=predictions, groups=groups)
    sizes, hits = np.bincount(numbers), np.bincount(numbers, truth == said)
    low, high = clopper_pearson(hits, sizes, confidence)
    # The lower end fails only if the truly worst group's does. The upper fails if any group's
    # does, so they share the risk.
    _, shared_high = clopper_pearson(hits, sizes, 1 - (1 - confidence) / len(names))
    accuracies, notes = hits / sizes, _too_small(names, sizes)
    for note in notes:
        warnings.warn(note, SmallGroupWarning, stacklevel=2)
    return GroupScores(
        pd.DataFrame({"rows": sizes, "accuracy": accuracies, "low": low, "high": high}, names),
        float(hits.sum() / rows),
        float(accuracies.min()),
        names.tolist()[accuracies.argmin()],
        (float(low.min()), float(shared_high.min())),
        confidence,
        notes,
    )


def group_columns(groups: object, rows: int) -> pd.DataFrame:
    """Return the groups as a table of columns to cross, with its rows counted from 0."""
    if isinstance(groups, Mapping):
        groups = pd.DataFrame({name: to_numpy(column) for name, column in groups.items()})
    table = list(groups) if isinstance(groups, Iterator) else groups
    if not isinstance(table, pd.Series | pd.Categorical):
        table = from_any_library(table, "groups")
        table = table if isinstance(table, pd.DataFrame) else to_numpy(table)
    shape = np.shape(table)
    if len(shape) not in (1, 2) or shape[0] != rows or 0 in shape:
        raise ValueError(
            f"groups has shape {shape}. Give one group for each of the {rows} rows: a column's "
            "values, not its name, or a table of columns to cross."
        )
    return pd.DataFrame(table).reset_index(drop=True)


def read_groups(groups: object, rows: int) -> tuple[np.ndarray, pd.Index]:
    """Return each row's group as a number from 0, and the names of those numbers."""
    table = group_columns(groups, rows)
    columns = [_categories(column) for _, column in table.items()]
    if len(columns) == 1:
        name = table.columns[0] if isinstance(table.columns[0], str) else "group"
        return columns[0].codes.astype(np.int64), columns[0].categories.rename(name)
    levels = [column.categories for column in columns]
    present = pd.MultiIndex.from_arrays(columns).unique()
    if len(present) < math.prod(map(len, levels)):
        raise ValueError(
            f"The group {next(cell for cell in product(*levels) if cell not in present)} is empty. "
            "Merge it with another or, if it cannot occur, name the groups in one column."
        )
    numbers = np.ravel_multi_index([column.codes for column in columns], [*map(len, levels)])
    return numbers.astype(np.int64), pd.MultiIndex.from_product(levels, names=table.columns)


def _categories(column: pd.Series) -> pd.Categorical:
    if (absent := column.isna().to_numpy()).any():
        raise ValueError(f"groups has no value in row {absent.argmax()}. Give that row a group.")
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind == "f" and (column % 1 != 0).any():
        raise ValueError("groups holds fractions. Cut them into bands, such as with pandas.qcut.")
    found = pd.Categorical(column)
    values = found.categories
    # Numbers from 0 with few gaps, as from 2 * y + sex, count the groups. Others only name them.
    counted = not declared and values.dtype.kind in "iu" and values[0] == 0
    if counted and values[-1] < 2 * len(values) - 1:
        values = pd.RangeIndex(int(values[-1]) + 1)
    if empty := values.difference(column.unique().tolist(), sort=False).tolist():
        raise ValueError(
            f"The group {empty[0]!r} is empty. Find rows for it or, if it is not meant to be a "
            "group, pass the groups as text, with .astype(str)."
        )
    return found


def _too_small(names: pd.Index, sizes: np.ndarray) -> tuple[str, ...]:
    small = [
        f"{n!r} has {size}"
        for n, size in zip(names.tolist(), sizes, strict=True)
        if size < FEWEST_ROWS
    ]
    if not small:
        return ()
    listed = ", ".join(small[:_NAMED]) + (", ..." if len(small) > _NAMED else "")
    return (
        f"Groups with fewer than {FEWEST_ROWS} rows are too small to judge: {listed}. Go by the "
        "interval, merge groups, or hold out more rows.",
    )
