"""An edit in the making, which always stays within the bias model."""

from copy import copy

import numpy as np

from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._tree.nodes import Problem
from spurious_utils.data_bias._tree.rules import Rules
from spurious_utils.data_bias._tree.search.trial import NONE, Changed

_MOST_CHANGES = 2000


class Draft:
    """Changed rows, each with its position in the training set and the move that pays for it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # A move that draws on two budgets is left to the linear programs.
        budgets = [min(m.budget, _MOST_CHANGES) * (len(m.terms) == 1) for m in problem.moves]
        self._budgets = np.minimum(np.array(budgets, dtype=np.int64), problem.allowance[:, -1])
        self.spare = self._budgets.copy()
        self.X = np.empty((0, problem.train.X.shape[1]))
        # One column for each changed row: old class, new class, position, move.
        self.facts = np.empty((4, 0), dtype=np.int64)

    def __len__(self) -> int:
        return len(self.X)

    def part(self, kept: np.ndarray) -> "Draft":
        """Return a new draft with some of the changes."""
        draft = copy(self)
        draft.X, draft.facts = self.X[kept], self.facts[:, kept]
        draft.spare = self._budgets - np.bincount(draft.facts[3], minlength=len(self._budgets))
        return draft

    def rules(self) -> Rules:
        """Return the problem's rules, with the least sizes that the changed set really has."""
        rules, (old, new, _, _) = self.problem.rules, self.facts
        if (rules.leaf_least, rules.split_least) == (rules.leaf_most, rules.split_most):
            return rules
        n_rows = len(self.problem.bins.y) + (old == NONE).sum() - (new == NONE).sum()
        leaf, split = self.problem.tree.least_sizes(n_rows)
        return rules._replace(leaf_least=leaf, split_least=split)

    def changed(self, inside: np.ndarray) -> Changed:
        return Changed(self.X[inside], self.facts[0][inside], self.facts[1][inside])

    def usable(self, move: int, rows: np.ndarray) -> np.ndarray:
        """Return those of the training rows that a move may flip or remove, and none has yet."""
        free = self.problem.moves[move].rows.copy()
        free[self.facts[2][self.facts[2] != NONE]] = False
        return rows[free[rows]]

    def alter(self, move: int, rows: np.ndarray, new: int) -> None:
        """Flip usable rows to the class ``new``, or remove them."""
        train = self.problem.train
        new = new if self.problem.moves[move].kind == "flip" else NONE
        self._extend(move, train.X[rows], train.y[rows], new, rows)

    def add(self, move: int, X: np.ndarray, label: int) -> None:
        """Add those of the rows that the move allows."""
        allowed = self.problem.moves[move]
        X = X[allowed.region.holds(X) & allowed.labels[label]]
        self._extend(move, X, NONE, label, NONE)

    def edit(self) -> Edit:
        old, new, rows, _ = self.facts
        added, removed = old == NONE, new == NONE
        flipped = ~added & ~removed
        return Edit(self.X[added], new[added], rows[flipped], new[flipped], rows[removed])

    def _extend(
        self, move: int, X: np.ndarray, old: np.ndarray | int, new: int, rows: np.ndarray | int
    ) -> None:
        # A refit confirms that an edit works, but not that it is allowed.
        if len(X) > self.spare[move]:
            raise RuntimeError("An edit exceeds the budget. Please report this bug.")
        facts = np.empty((4, len(X)), dtype=np.int64)
        facts[0], facts[1], facts[2], facts[3] = old, new, rows, move
        self.X, self.facts = np.concatenate([self.X, X]), np.concatenate([self.facts, facts], 1)
        self.spare[move] -= len(X)
