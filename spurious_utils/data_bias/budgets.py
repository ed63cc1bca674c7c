"""How much bias each prediction withstands."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias.bias import Bias
from spurious_utils.data_bias.certification import USUAL_STEPS
from spurious_utils.data_bias.learners import Question, prepare
from spurious_utils.data_bias.prover import LateBar, Verdicts, Work
from spurious_utils.data_bias.result import notes_on, pick_witness, warn_of_limit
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
        Whether a limit left a gap between the two budgets of some row.
    """

    prediction: np.ndarray
    largest_certified: np.ndarray
    smallest_refuted: np.ndarray
    largest_tried: int
    limit_reached: bool
    _witnesses: dict[int, Witness]
    _index: pd.Index | None
    # A result that the first release pickled has none.
    _notes: tuple[str, ...] | None = None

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
        notes = self._notes or notes_on(None, "work" if self.limit_reached else "")
        return "Test rows by verdict", table, list(notes)


def find_budgets(
    X_train: Rows,
    y_train: Rows,
    X_test: Rows,
    *,
    bias: Bias,
    max_depth: int | None = None,
    learner: BaseEstimator | None = None,
    ignore: object = None,
    method: str = "tight",
    work_limit: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Budgets:
    """Find each test row's largest certified budget and its smallest refuted one.

    The budget runs from 0 to that of ``bias``. In a sum of terms it is the largest term's, and the
    others shrink in proportion, rounded up. The search climbs from 0, and then narrows the
    gaps between its steps, lowest first, so a limit costs the large budgets before the small ones.
    The limits cover the whole search, and ``work_limit`` is 10,000 unless ``time_limit`` is given.
    See `certify` for them and the other parameters.

    Examples
    --------
    >>> from spurious_utils.data_bias import Flip
    >>> X, y = [[0]] * 6 + [[1]] * 3, [0] * 6 + [1] * 3
    >>> find_budgets(X, y, [[0], [1]], bias=Flip(5), max_depth=1).to_frame()
       prediction  largest_certified  smallest_refuted
    0           0                  3               4.0
    1           1                  1               2.0
    """
    work = Work.start(work_limit, time_limit, 10 * USUAL_STEPS)
    question = Question(X_train, y_train, X_test, bias, max_depth, learner, ignore, method, seed)
    subject, prover = prepare(question)
    train = subject.train
    sizes = [term.budget(len(train.y)) for term in bias.terms]
    known = _Brackets(len(prover.predicted), max(sizes), one_term=len(sizes) == 1)
    with closing(LateBar(len(prover.predicted), "Rows decided", progress)) as bar:
        for budget, rows in known.questions():
            if work.exhausted and not subject.proof_is_free:
                break
            moves = spell_out(_shrink(bias, sizes, budget), train, warn=budget == 0)
            known.record(budget, rows, prover.decide(moves, rows, work, work))
            bar.update(int(known.closed.sum()) - bar.done)

    limit = warn_of_limit([work], not known.closed.all())
    return Budgets(
        prediction=train.classes[prover.predicted],
        largest_certified=known.certified,
        smallest_refuted=np.where(known.refuted > known.top, np.inf, known.refuted),
        largest_tried=known.top,
        limit_reached=bool(limit),
        _witnesses=known.witnesses,
        _index=question.index,
        _notes=tuple(notes_on(subject, limit)),
    )


def _shrink(bias: Bias, sizes: list[int], budget: int) -> Bias:
    """Return the bias whose largest term has ``budget`` rows, and the others their share."""
    terms: list[Bias] = [
        replace(term, rows=-(-size * budget // max(*sizes, 1)), fraction=None)
        for term, size in zip(bias.terms, sizes, strict=True)
    ]
    return reduce(add, terms)


class _Brackets:
    """What is known of each row so far, and what to ask next."""

    def __init__(self, n_rows: int, top: int, *, one_term: bool) -> None:
        self.top, self.one_term = top, one_term
        self.certified, self.refuted = np.full(n_rows, -1), np.full(n_rows, top + 1)
        # The least and the greatest budget at which a row came out unknown.
        self.first_unknown, self.last_unknown = self.refuted.copy(), self.certified.copy()
        self.witnesses: dict[int, Witness] = {}

    @property
    def closed(self) -> np.ndarray:
        return self.refuted - self.certified <= 1

    def questions(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a budget and the rows to decide there. Each answer is recorded before the next."""
        budget = -1
        while budget < self.top and (self.refuted > self.top).any():
            budget = min(max(budget + 1, budget * 3 // 2), self.top)
            yield budget, np.flatnonzero(self.refuted > self.top)
        while True:
            # A row's gap lies below its unknown budgets, and once that is closed, above them.
            low, high = self.certified, np.minimum(self.first_unknown, self.refuted)
            above = high - low <= 1
            low = np.where(above, np.maximum(self.last_unknown, self.certified), low)
            high = np.where(above, self.refuted, high)
            if not (is_open := high - low > 1).any():
                return
            lowest = low[is_open].min()
            budget = int(lowest + high[low == lowest].max()) // 2
            yield budget, np.flatnonzero((low < budget) & (budget < high))

    def record(self, budget: int, rows: np.ndarray, verdicts: Verdicts) -> None:
        self.certified[rows[verdicts.certified]] = budget
        unknown = np.setdiff1d(rows[~verdicts.certified], rows[list(verdicts.witnesses)])
        self.first_unknown[unknown] = np.minimum(self.first_unknown[unknown], budget)
        self.last_unknown[unknown] = np.maximum(self.last_unknown[unknown], budget)
        for place, witness in verdicts.witnesses.items():
            self.witnesses[int(rows[place])] = witness
            # A witness may use less than it was allowed.
            self.refuted[rows[place]] = min(len(witness), budget) if self.one_term else budget
