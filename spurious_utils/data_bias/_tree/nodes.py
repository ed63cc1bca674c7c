"""Nodes of the abstract tree, and the cuts that could split them.

A *cut* is a gap between two neighbouring values of a feature among a node's original rows. It
stands for every threshold in that gap, so finitely many cuts cover every changed training set.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._problem.training_set import TrainingSet
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.learner import Tree

LEFT, RIGHT = 0, 1
# scikit-learn does not split values within 1e-7; float32 rounding can stretch that to 2e-7.
_UNSPLIT_WIDTH = 2e-7


class Bins:
    """The distinct values of all features in one sorted list; each feature starts at -inf."""

    def __init__(self, train: TrainingSet) -> None:
        self.train, self.y, self.n_classes = train, train.y, len(train.classes)
        columns = np.ascontiguousarray(train.X.T, dtype=np.float32)
        self.of_row = np.empty(columns.shape, dtype=np.int32)
        values, start = [], 0
        for column, bins in zip(columns, self.of_row, strict=True):
            # Hashing beats sorting on the few distinct values that most columns have.
            position, distinct = pd.factorize(column, sort=True)
            values += [np.array([-np.inf]), distinct]
            bins[:] = position + (start + 1)
            start += len(distinct) + 1
        self.value = np.concatenate(values)
        self.is_first = np.isneginf(self.value)
        self.feature = np.cumsum(self.is_first) - 1
        self.next_value = np.append(np.where(self.is_first, np.inf, self.value)[1:], np.inf)
        self.starts = np.append(np.flatnonzero(self.is_first), len(self.value))

    def count_left(self, bins: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Count, for each bin and class, the rows at or below it. ``bins`` is features × rows."""
        size = len(self.value)
        counts = np.bincount((bins + y * size).ravel(), minlength=size * self.n_classes)
        totals = np.bincount(y, minlength=self.n_classes)
        return (counts.reshape(-1, size).cumsum(axis=1) - totals[:, None] * self.feature).T

    def locate(self, X: np.ndarray) -> np.ndarray:
        """Return, for new rows, the first bin at or above each value, or else the last."""
        return np.array(
            [
                start + np.searchsorted(self.value[start : end - 1], column)
                for start, end, column in zip(self.starts[:-1], self.starts[1:], X.T, strict=True)
            ]
        )


class Problem:
    """A tree and its training set, with a bias model."""

    def __init__(self, tree: Tree, bins: Bins, moves: list[Move]) -> None:
        self.tree, self.train, self.bins, self.moves = tree, bins.train, bins, moves
        self.budgets = np.zeros(max((max(move.terms) + 1 for move in moves), default=0), int)
        for move in moves:
            self.budgets[list(move.terms)] = move.limits
        # Scores this close count as tied; rounding errors are a thousand times smaller.
        self.tolerance = 1e-7 + 1e-12 * (len(bins.y) + self.budgets.sum())
        # A chain of added rows can close a narrow gap, so only wide ones are sure to be offered.
        gap = bins.next_value - bins.value
        self.sure = np.isfinite(gap) & (gap > (self.total("add") + 1) * _UNSPLIT_WIDTH)

    def total(self, kind: str) -> int:
        """Return a bound on the number of changes of one kind."""
        return sum(move.budget for move in self.moves if move.kind == kind)

    def root(self) -> "Node":
        """Return the node that holds every row."""
        unbounded = np.full(self.train.encoding.width, np.inf)
        return Node(self, np.arange(len(self.train.y)), -unbounded, unbounded, ())


@dataclass(frozen=True)
class Cuts:
    """Cuts as parallel arrays. ``counts`` is cut × side × class, over the original rows.

    An infinite ``low`` or ``high`` marks a cut beyond the observed values, which only added rows
    create. Where both are +inf the entry is no cut at all: the node stops, and all goes left.
    """

    bin: np.ndarray
    feature: np.ndarray
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    score: np.ndarray

    def __len__(self) -> int:
        return len(self.bin)

    def __getitem__(self, index: Any) -> "Cuts":
        return Cuts(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def stops(self) -> np.ndarray:
        return self.low == np.inf


@dataclass(frozen=True)
class Step:
    """From ``node``, one side of one cut."""

    node: "Node"
    cut: Cuts
    side: int

    def bounds(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the open box in which added rows on one side of the cut lie."""
        low, high, feature = self.node.low.copy(), self.node.high.copy(), self.cut.feature
        if side == LEFT:
            high[feature] = min(high[feature], self.cut.high)
        else:
            low[feature] = max(low[feature], self.cut.low)
        return low, high

    @cached_property
    def child(self) -> "Node":
        node = self.node
        right = node.problem.bins.of_row[self.cut.feature][node.rows] > self.cut.bin
        rows = node.rows[right == self.side]
        return Node(node.problem, rows, *self.bounds(self.side), (*node.path, self))


@dataclass(frozen=True)
class Node:
    """The original rows that follow ``path``. Added rows that do so lie in ``(low, high)``."""

    problem: Problem
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    path: tuple[Step, ...]
    # For each class, the most rows of it that can be added or altered here if the path is to hold.
    allowance: np.ndarray | float = np.inf

    @cached_property
    def left(self) -> np.ndarray:
        """Class counts at or below each bin."""
        return self._count_left(self.rows)

    def cuts(self) -> Cuts:
        """Return every cut, and the entry for stopping."""
        bins = self.problem.bins
        present = np.flatnonzero(bins.is_first | (self._rows_in_bin > 0))
        low = bins.value[present]
        high = np.append(np.where(low == -np.inf, np.inf, low)[1:], np.inf)
        at = np.append(present, len(bins.value) - 1)
        counts = both_sides(self.left, at)
        low, high = np.append(low, np.inf), np.append(high, np.inf)
        return Cuts(at, bins.feature[at], low, high, counts, impurity.score(counts).sum(axis=1))

    def room(self, cuts: Cuts) -> list[np.ndarray]:
        """For each move, the rows that it could use: cut × side × class, before any budget."""
        low, high = self.side_bounds(cuts)
        rooms = []
        for index, move in enumerate(self.problem.moves):
            if move.kind == "add":
                reached = self.takes(move, cuts.feature[:, None], low, high)
                rooms.append(reached[:, :, None] * move.labels * float(move.budget))
            else:
                rooms.append(self.eligible(index, cuts))
        return [np.minimum(room, self.allowance) for room in rooms]

    def eligible(self, index: int, cuts: Cuts) -> np.ndarray:
        """Count the rows that move number ``index`` may flip or remove: cut × side × class."""
        move = self.problem.moves[index]
        if move.region.spans:
            return both_sides(self._eligible_left[index], cuts.bin)
        return both_sides(self.left, cuts.bin) * move.labels

    def side_bounds(self, cuts: Cuts) -> tuple[np.ndarray, np.ndarray]:
        """Return the open range of the cut's feature on each side: two arrays of cut × side."""
        low, high = self.low[cuts.feature], self.high[cuts.feature]
        return (
            np.column_stack([low, np.maximum(low, cuts.low)]),
            np.column_stack([np.minimum(high, cuts.high), high]),
        )

    def takes(self, move: Move, feature: np.ndarray, low: np.ndarray, high: np.ndarray) -> Any:
        """Say whether a move can add a row to this node with ``feature`` in ``(low, high)``."""
        in_node = move.region.meets(np.arange(len(self.low)), self.low, self.high).all()
        return move.region.meets(feature, low, high) & in_node

    def thresholds(self, cuts: Cuts) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest threshold that each cut may get."""
        bins, removals = self.problem.bins, self.problem.total("remove")
        sinks = rises = np.zeros(len(cuts), dtype=bool)
        for move in self.problem.moves:
            if move.kind == "add":
                sinks = rises = sinks | self.takes(move, cuts.feature, cuts.low, cuts.high)
        if removals:
            # Removing every row at one edge of the gap pulls the midpoint that way.
            present = np.append(np.flatnonzero(self._rows_in_bin), len(bins.value) - 1)
            above = present[np.searchsorted(present[:-1], cuts.bin, side="right")]
            sinks = sinks | (self._rows_in_bin[cuts.bin] <= removals)
            rises = rises | (self._rows_in_bin[above] <= removals)
        middle = cuts.low / 2 + cuts.high / 2
        below_high = np.nextafter(cuts.high, -np.inf)
        return np.where(sinks, cuts.low, middle), np.where(rises, below_high, middle)

    @cached_property
    def _rows_in_bin(self) -> np.ndarray:
        return np.maximum(np.diff(self.left.sum(axis=1), prepend=0), 0)

    @cached_property
    def _eligible_left(self) -> dict[int, np.ndarray]:
        return {
            index: self._count_left(self.rows[move.rows[self.rows]])
            for index, move in enumerate(self.problem.moves)
            if move.kind != "add"
        }

    def _count_left(self, rows: np.ndarray) -> np.ndarray:
        bins = self.problem.bins
        return bins.count_left(bins.of_row.take(rows, axis=1), bins.y[rows])


def both_sides(left: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Turn running class counts into cut × side × class, for the cuts above the bins ``at``."""
    # Classes lead in memory, because NumPy is slow at summing over a short last axis.
    below = left.T.take(at, axis=1)
    return np.stack([below, left[-1][:, None] - below], axis=1, dtype=float).T
