"""How much bias each prediction withstands."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from spurious_utils._checks import check_count
from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import Rows
from spurious_utils._progress import progress_bar
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias.bias import Bias, check_bias
from spurious_utils.data_bias.certification import prepare
from spurious_utils.data_bias.prover import BAR_TITLE, Work
from spurious_utils.data_bias.result import LIMIT_NOTE, pick_witness, warn_of_limit
from spurious_utils.data_bias.witness import Witness


@dataclass(frozen=True, repr=False, eq=False)
class Budgets(PrintsAsTable):
    """For each test row, the budgets between which its prediction stops being safe.

    Attributes
    ----------
    prediction : ndarray
        Each row's class from the unchanged training set.
    largest_certified : ndarray of int
        The row is certified at this budget and all smaller ones; -1 if not even at 0.
    smallest_refuted : ndarray of float
        The row is refuted at this budget and all larger ones; infinite if no witness was found.
    largest_tried : int
        The budget at which the search stopped.
    limit_reached : bool
        Whether the work limit left a gap between the two budgets of some row.
    """

    prediction: np.ndarray
    largest_certified: np.ndarray
    smallest_refuted: np.ndarray
    largest_tried: int
    limit_reached: bool
    _witnesses: dict[int, Witness]
    _index: pd.Index | None

    def verdict(self, budget: int) -> np.ndarray:
        """Return each row's verdict at one budget."""
        shown = [budget <= self.largest_certified, budget >= self.smallest_refuted]
        return np.select(shown, ["certified", "refuted"], "unknown")

    def witness(self, row: int) -> Witness:
        """Return the change that refutes a test row at its smallest refuted budget."""
        return pick_witness(self._witnesses, row, len(self.prediction))

    def to_frame(self) -> pd.DataFrame:
        """Return one line for each test row, with the index of ``X_test``."""
        names = ("prediction", "largest_certified", "smallest_refuted")
        return pd.DataFrame({name: getattr(self, name) for name in names}, self._index)

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        budgets = np.unique(np.linspace(0, self.largest_tried, 6).astype(int))
        counts = {
            verdict: [int((self.verdict(budget) == verdict).sum()) for budget in budgets]
            for verdict in ("certified", "refuted", "unknown")
        }
        table = pd.DataFrame(counts, index=pd.Index(budgets, name="budget"))
        return "Test rows by verdict", table, [LIMIT_NOTE] if self.limit_reached else []


def find_budgets(
    X_train: Rows,
    y_train: Rows,
    X_test: Rows,
    *,
    bias: Bias,
    max_depth: int,
    method: str = "tight",
    work_limit: int = 20_000,
    seed: int = 0,
    progress: bool = True,
) -> Budgets:
    """Find each test row's largest certified budget and its smallest refuted one.

    The budget runs from 0 to that of ``bias``. In a sum of terms it is the largest term's, and the
    others shrink in proportion, rounded up. ``work_limit`` covers the whole search; see `certify`
    for it and the other parameters.

    Examples
    --------
    >>> from spurious_utils.data_bias import Flip
    >>> X, y = [[0]] * 6 + [[1]] * 3, [0] * 6 + [1] * 3
    >>> find_budgets(X, y, [[0], [1]], bias=Flip(5), max_depth=1).to_frame()
       prediction  largest_certified  smallest_refuted
    0           0                  3               4.0
    1           1                  1               2.0
    """
    check_bias(bias)
    check_count("work_limit", work_limit, booleans=False)
    train, prover, index = prepare(X_train, y_train, X_test, max_depth, method, seed)
    n_rows, prediction = len(prover.predicted), train.classes[prover.predicted]
    sizes = [term.budget(len(train.y)) for term in bias.terms]
    top = max(sizes)
    certified, refuted = np.full(n_rows, -1), np.full(n_rows, top + 1)
    # The least and the greatest budget at which a row came out unknown.
    first_unknown, last_unknown = refuted.copy(), certified.copy()
    witnesses: dict[int, Witness] = {}

    with progress_bar(work_limit, BAR_TITLE, show=progress) as bar:
        work = Work(work_limit, bar)
        while not work.exhausted:
            # Bisect below the unknown budgets, and then above them.
            low, high = certified, np.minimum(first_unknown, refuted)
            done = high - low <= 1
            low = np.where(done, np.maximum(last_unknown, certified), low)
            high = np.where(done, refuted, high)
            wanted = np.where(high - low > 1, (low + high) // 2, -1)
            if wanted.max() < 0:
                break
            budget = int(np.bincount(wanted[wanted >= 0]).argmax())
            rows = np.flatnonzero((low < budget) & (budget < high))
            terms: list[Bias] = [
                replace(term, rows=-(-size * budget // max(top, 1)), fraction=None)
                for term, size in zip(bias.terms, sizes, strict=True)
            ]
            decision = prover.decide(spell_out(reduce(add, terms), train), rows, work, work)
            found = rows[list(decision.witnesses)]
            unknown = np.setdiff1d(rows[~decision.certified], found)
            certified[rows[decision.certified]], refuted[found] = budget, budget
            witnesses.update(zip(found.tolist(), decision.witnesses.values(), strict=True))
            first_unknown[unknown] = np.minimum(first_unknown[unknown], budget)
            last_unknown[unknown] = np.maximum(last_unknown[unknown], budget)

    limit_reached = warn_of_limit(work.exhausted and (refuted - certified > 1).any())
    smallest = np.where(refuted > top, np.inf, refuted)
    return Budgets(prediction, certified, smallest, top, limit_reached, witnesses, index)
