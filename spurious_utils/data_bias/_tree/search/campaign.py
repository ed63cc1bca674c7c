"""Share the greedy search among the open test rows."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._tree.search.greedy import Attack
from spurious_utils.data_bias._tree.search.refits import TIE_BREAKS, Ledger

# The search ends after this many walks in vain, if they are also most of its walks.
_PATIENCE = 300
_FUTILE_REFITS = 30
_LONGEST_TURN = 256


def find_witnesses(
    ledger: Ledger,
    suspects: dict[int, tuple[int, int]],
    others_busy: Callable[[], bool],
    rng: np.random.Generator,
) -> Iterator[None]:
    """Attack the open rows in turns that grow, until that has long been in vain.

    ``suspects`` has, for some rows, a flip that the proof blames.
    """
    problem, X = ledger.problem, ledger.test.X
    donors = [move.region.holds(problem.train.X) for move in problem.moves]
    futile_refits = np.zeros(len(X), dtype=int)
    walks = last_success = 0
    for turn in count(1):
        seen: set[bytes] = set()
        for row in rng.permutation(np.flatnonzero(ledger.open)).tolist():
            # A row that has met no threat yet may well be certified.
            passed_over = ledger.safe[row] and rng.random() < 0.9
            if passed_over or futile_refits[row] > _FUTILE_REFITS or X[row].tobytes() in seen:
                continue
            seen.add(X[row].tobytes())
            if row in suspects and ledger.open[row]:
                skip = (turn - 1) * TIE_BREAKS
                yield from ledger.refit(_flip(*suspects[row], X.shape[1]), TIE_BREAKS, skip)
            if not ledger.open[row]:
                continue
            attack = Attack(ledger, row, donors, rng)
            for _ in range(min(2**turn, _LONGEST_TURN)):
                yield from attack.try_once()
                walks += 1
                yield
                if not ledger.open[row]:
                    last_success = walks
                if not ledger.open[row] or attack.futile_refits > TIE_BREAKS:
                    break
            futile_refits[row] += attack.futile_refits
        problem.spend(200_000)
        walks += 1
        yield
        patience = max(_PATIENCE, 3 * last_success, 30 * len(seen))
        if walks - last_success > patience and not others_busy():
            return


def _flip(row: int, new: int, n_features: int) -> Edit:
    nothing = np.empty(0, dtype=int)
    return Edit(np.empty((0, n_features)), nothing, np.array([row]), np.array([new]), nothing)
