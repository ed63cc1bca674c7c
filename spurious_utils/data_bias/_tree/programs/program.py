"""One linear program that asks: can a single change win every cut on a path, and the leaf too?

Every training set that does so satisfies its rows. So a proof that the rows have no solution rules
the path out. The solver only suggests that proof; `_is_contradiction` checks it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.nodes import SLICE
from spurious_utils.data_bias._tree.programs.cells import Cells
from spurious_utils.data_bias._tree.proof.intervals import narrowed

# The price of breaking a hard row, which keeps the program solvable so that it has duals.
_PENALTY = 1e3


class Row(NamedTuple):
    """``sum(weights * counts[sides]) >= least``. A soft row should hold with room to spare."""

    sides: list[int]
    weights: np.ndarray
    least: float = 0.0
    soft: bool = False


class Tangent(NamedTuple):
    """Planes above the scores of the two sides of split number ``split``, a reference."""

    split: int
    losses: np.ndarray


@dataclass(frozen=True)
class Branch:
    """A part of the search: ranges for the class shares of the path's sides, and extra rows."""

    least: np.ndarray
    greatest: np.ndarray
    rows: tuple[Row, ...] = ()

    def split_share(self, side: int, label: int, share: float) -> list["Branch"]:
        """Divide into the parts where one share is at least, and at most, ``share``."""
        least, greatest = self.least.copy(), self.greatest.copy()
        least[side, label] = greatest[side, label] = share
        return [
            Branch(*narrowed(least, self.greatest), self.rows),
            Branch(*narrowed(self.least, greatest), self.rows),
        ]

    def split_count(self, side: int, label: int, count: float) -> list["Branch"]:
        """Divide into the parts where a count is a whole number above, and below, ``count``."""
        one = np.eye(self.least.shape[1])[[label]]
        rows = Row([side], one, np.ceil(count)), Row([side], -one, -np.floor(count))
        return [replace(self, rows=(*self.rows, row)) for row in rows]


@dataclass(frozen=True)
class Solution:
    """The change that wins by the widest margin, unless the rows are ``impossible``."""

    impossible: bool
    x: np.ndarray
    margin: float


def solve(
    cells: Cells, branch: Branch, tangents: list[Tangent], goal: list[Row]
) -> Solution | None:
    """Solve the program for one branch. Return None if the solver fails."""
    rules = cells.problem.rules
    rows = [*goal, *branch.rows, *_share_rows(branch, rules.impurity.weights)]
    floors = impurity.secants(branch.least, branch.greatest, rules.impurity)
    for split, losses in tangents:
        level = cells.references[split - len(cells.path)].level
        sides = [2 * split, 2 * split + 1, 2 * level, 2 * level + 1]
        rows.append(Row(sides, np.vstack([losses, -floors[sides[2:]]]), soft=True))
    weights = np.zeros((len(rows), *cells.base.shape))
    for weight, row in zip(weights, rows, strict=True):
        weight[row.sides] = row.weights
    weights = weights.reshape(len(rows), -1)
    effect = (cells.member[:, None, :] * cells.delta.T).reshape(weights.shape[1], -1)
    limits, capacity = cells.limits()
    matrix = np.vstack([-weights @ effect, limits])
    slack = weights @ cells.base.ravel() - [row.least for row in rows]
    bound = np.concatenate([slack, capacity])

    # Two more unknowns: the margin of the soft rows, and the amount by which hard rows break.
    extra = np.zeros((len(matrix), 2))
    extra[: len(rows)] = [(1, 0) if row.soft else (0, -1) for row in rows]
    balances = cells.balances()
    found = linprog(
        np.append(np.zeros(len(cells.upper)), [-1, _PENALTY]),
        A_ub=np.hstack([matrix, extra]),
        b_ub=bound,
        A_eq=np.pad(balances, ((0, 0), (0, 2))),
        b_eq=np.zeros(len(balances)),
        bounds=[(0, upper) for upper in cells.upper] + [(None, cells.base.sum()), (0, None)],
        method="highs-ds",
        options={"presolve": False},
    )
    cells.problem.spend(SLICE + 100 * matrix.size + weights.size * len(cells.upper))
    if not found.success:
        return None
    multipliers = np.maximum(-found.ineqlin.marginals, 0)
    combined = multipliers @ matrix - found.eqlin.marginals @ balances
    allowed = multipliers @ (bound + rules.tolerance)
    impossible = _is_contradiction(combined, allowed, cells.upper)
    return Solution(impossible, np.maximum(found.x[:-2], 0), found.x[-2])


def _is_contradiction(combined: np.ndarray, allowed: float, upper: np.ndarray) -> bool:
    """Say whether ``combined @ x <= allowed`` fails for every x from 0 to ``upper``."""
    return bool(np.minimum(combined, 0) @ upper > allowed + 1e-9)


def _share_rows(branch: Branch, weights: np.ndarray) -> list[Row]:
    identity = np.eye(branch.least.shape[1])
    # With two classes, the upper limits repeat the lower ones.
    uppers = len(identity) > 2
    rows = []
    for side, label in np.ndindex(*branch.least.shape):
        rows.append(Row([side], (identity[[label]] - branch.least[side, label]) * weights))
        if uppers:
            rows.append(Row([side], (branch.greatest[side, label] - identity[[label]]) * weights))
    return rows
