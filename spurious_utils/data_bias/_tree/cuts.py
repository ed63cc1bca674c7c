"""The cuts that could split a node.

A *cut* is a gap between two neighbouring values of a feature among a node's original rows. It
stands for every threshold in that gap, so finitely many cuts cover every changed training set.
"""

import numpy as np

from spurious_utils.data_bias._tree.compiled import kernel, lean_part
from spurious_utils.data_bias._tree.impurity import largest_step, score
from spurious_utils.data_bias._tree.rules import Rules, totals

# scikit-learn may or may not split values within 1e-7, depending on its version, and float32
# rounding can stretch that to 2e-7. So a narrower gap is a rival, but never a reference.
UNSPLIT_WIDTH = 2e-7

# An infinite ``low`` or ``high`` marks a cut beyond the observed values, which only added rows
# create. A node's last entry has both at +inf, and is no cut: the node stops, and all goes left.
CUT = np.dtype(
    [
        ("score", float),
        ("low", float),
        ("high", float),
        ("feature", np.int32),
        ("bin", np.int32),  # that of ``low``
        ("above", np.int32),  # that of ``high``
        ("rows_at_low", np.int32),
        ("rows_at_high", np.int32),
        ("sure", bool),  # on offer in every changed training set, unless a side is emptied
    ],
    align=True,
)


@kernel
def list_cuts(
    rules: Rules, value: np.ndarray, left: np.ndarray, allowance: np.ndarray, cuts: np.ndarray
) -> int:
    """Write a node's cuts into ``cuts``, from its running counts. Return how many there are."""
    adds, _, removals = totals(rules.kinds, allowance)
    sides, size = np.empty((2, left.shape[1])), _rows_up_to(left, len(left) - 1)
    # A chain of added rows can close a narrow gap, and removals can make a side too small.
    sure_width = (adds + 1) * UNSPLIT_WIDTH
    sure_size = rules.leaf_most + removals if rules.leaf_most > 1 else 1
    found = 0
    for feature in range(len(rules.starts) - 1):
        below, end = rules.starts[feature], rules.starts[feature + 1]
        n_left = rows_at_low = 0
        for above in range(below + 1, end + 1):
            rows_at_high = _rows_up_to(left, above) - n_left if above < end else 0
            if rows_at_high == 0 and above < end:
                continue
            smaller = min(n_left, size - n_left)
            if smaller + adds >= rules.leaf_least:
                cut = cuts[found]
                found += 1
                fill_sides(left, below, sides)
                cut["score"] = score(sides[0], rules.impurity) + score(sides[1], rules.impurity)
                cut["low"], cut["high"] = value[below], value[above] if above < end else np.inf
                cut["feature"], cut["bin"], cut["above"] = feature, below, above
                cut["rows_at_low"], cut["rows_at_high"] = rows_at_low, rows_at_high
                cut["sure"] = smaller >= sure_size and cut["high"] - cut["low"] > sure_width
            below, n_left, rows_at_low = above, n_left + rows_at_high, rows_at_high

    stop = cuts[found]
    fill_sides(left, len(left) - 1, sides)
    stop["score"], stop["low"], stop["high"] = score(sides[0], rules.impurity), np.inf, np.inf
    stop["feature"], stop["bin"], stop["above"] = len(rules.starts) - 2, len(left) - 1, len(left)
    stop["rows_at_low"], stop["rows_at_high"], stop["sure"] = size, size, False
    return found + 1


@kernel
def worst_contender(rules: Rules, cuts: np.ndarray, size: int, allowance: np.ndarray) -> float:
    """Return a score above which no cut can catch up with the best sure one."""
    best = np.inf
    for cut in cuts:
        if cut["sure"]:
            best = min(best, cut["score"])
    adds, flips, removals = totals(rules.kinds, allowance)
    step = largest_step(float(size + adds), rules.impurity.criterion)
    return best + step * (adds + 2 * flips + removals) + rules.tolerance


@lean_part
def fill_sides(left: np.ndarray, at: int, sides: np.ndarray) -> None:
    """Write side × class for one line of counts, whose last line holds the totals."""
    for label in range(left.shape[1]):
        sides[0, label] = left[at, label]
        sides[1, label] = left[-1, label] - left[at, label]


def both_sides(left: np.ndarray, at: np.ndarray | int) -> np.ndarray:
    """Return side × class for a line of counts, or for each of several."""
    return np.stack([left[at], left[-1] - left[at]], axis=-2).astype(float)


@lean_part
def _rows_up_to(left: np.ndarray, at: int) -> int:
    rows = 0
    for label in range(left.shape[1]):
        rows += left[at, label]
    return rows
