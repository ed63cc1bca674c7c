"""A sharper duel, for two classes and one move: the rival's exact score takes its chords' place.

Changes to one side are a pair of numbers, one for each class. Along a line of pairs with one sum,
the rival's score minus the reference's gain is concave between at most two kinks. So it is least
at an end or at a kink, and four points settle the whole line.
"""

from typing import NamedTuple

import numpy as np

from spurious_utils.data_bias._tree.compiled import lean_part, part
from spurious_utils.data_bias._tree.impurity import score_of_two
from spurious_utils.data_bias._tree.rules import ADD, FLIP, Rules


class _Class(NamedTuple):
    """One class on one side. The first ``kink`` changes lie in the cell of higher gain."""

    rows: float
    weight: float
    most: int
    kink: int
    higher: float
    lower: float


class _Side(NamedTuple):
    kind: int
    criterion: int
    first: _Class
    second: _Class


@part
def exact_duel(
    rules: Rules,
    sides: np.ndarray,
    slopes: np.ndarray,
    height: float,
    room: np.ndarray,
    budget: int,
    handed: np.ndarray,
    move: int,
) -> bool:
    """Say whether a rival survives one reference, and shrink what its sides are handed."""
    both = (
        _read_side(rules, sides[0], slopes, room[move, 0], handed[0, move], move),
        _read_side(rules, sides[1], slopes, room[move, 1], handed[1, move], move),
    )
    # The least value of each side with exactly, and with at most, so many changes.
    exactly, at_most = np.empty((2, budget + 1)), np.empty((2, budget + 1))
    for side in range(2):
        least = np.inf
        for changes in range(budget + 1):
            value = np.inf
            if changes <= handed[side, move, 2]:
                value = least_on_line(both[side], changes, 0, changes)
            least = min(least, value)
            exactly[side, changes], at_most[side, changes] = value, least

    for side in range(2):
        first = second = in_all = -1
        for changes in range(handed[side, move, 2], -1, -1):
            limit = height + rules.tolerance - at_most[1 - side, budget - changes]
            if exactly[side, changes] > limit:
                continue
            in_all = max(in_all, changes)
            while least_on_line(both[side], changes, first + 1, changes) <= limit:
                first += 1
            while least_on_line(both[side], changes, 0, changes - second - 1) <= limit:
                second += 1
        if in_all < 0:
            return False
        handed[side, move, 0], handed[side, move, 1], handed[side, move, 2] = first, second, in_all
    return True


@lean_part
def least_on_line(side: _Side, changes: int, fewest: int, most: int) -> float:
    """Return the least value with so many changes, of which the first class has a given range."""
    fewest, most = max(fewest, changes - side.second.most), min(most, side.first.most)
    if fewest > most:
        return np.inf
    least = min(_value(side, fewest, changes - fewest), _value(side, most, changes - most))
    for kink in (side.first.kink, changes - side.second.kink):
        if fewest < kink < most:
            least = min(least, _value(side, kink, changes - kink))
    return least


@lean_part
def _value(side: _Side, a: int, b: int) -> float:
    """Return the side's score after changes to each class, less the reference's largest rise."""
    first, second = side.first, side.second
    if side.kind == ADD:
        counts = first.rows + a, second.rows + b
    elif side.kind == FLIP:
        counts = first.rows - a + b, second.rows + a - b
    else:
        counts = first.rows - a, second.rows - b
    rise = first.lower * a + (first.higher - first.lower) * min(a, first.kink)
    rise += second.lower * b + (second.higher - second.lower) * min(b, second.kink)
    return score_of_two(counts[0] * first.weight, counts[1] * second.weight, side.criterion) - rise


@lean_part
def _read_side(
    rules: Rules,
    counts: np.ndarray,
    slopes: np.ndarray,
    room: np.ndarray,
    allowance: np.ndarray,
    move: int,
) -> _Side:
    kind = rules.kinds[move]

    def read(label: int) -> _Class:
        sign, flips = (1 if kind == ADD else -1), kind == FLIP
        left = sign * slopes[0, label] + flips * slopes[0, 1 - label]
        right = sign * slopes[1, label] + flips * slopes[1, 1 - label]
        return _Class(
            counts[label],
            rules.impurity.weights[label],
            allowance[label],
            room[int(right > left), label],
            max(left, right),
            min(left, right),
        )

    return _Side(kind, rules.impurity.criterion, read(0), read(1))
