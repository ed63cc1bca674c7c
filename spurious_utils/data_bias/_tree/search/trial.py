"""Kernels that try changes on a node's counts. They only guide the search; a refit decides."""

from typing import NamedTuple

import numpy as np

from spurious_utils.data_bias._tree.compiled import kernel, lean_part
from spurious_utils.data_bias._tree.cuts import fill_sides
from spurious_utils.data_bias._tree.impurity import largest_step, score
from spurious_utils.data_bias._tree.rules import ADD, FLIP, LEFT, Rules, total

NONE = -1
_TIED = 1e-9
_PLENTY = 1e9


class Changed(NamedTuple):
    """Changed rows: features, and classes before and after. `NONE` is for added or removed."""

    X: np.ndarray
    old: np.ndarray
    new: np.ndarray


@lean_part
def _fill_after(
    cut: np.void, left: np.ndarray, at: int, changed: Changed, sides: np.ndarray
) -> None:
    fill_sides(left, at, sides)
    feature, middle = cut["feature"], cut["low"] / 2 + cut["high"] / 2
    for row in range(len(changed.old)):
        side = int(changed.X[row, feature] > middle)
        if changed.old[row] != NONE:
            sides[side, changed.old[row]] -= 1
        if changed.new[row] != NONE:
            sides[side, changed.new[row]] += 1


@kernel
def count_after(cut: np.void, left: np.ndarray, at: int, changed: Changed) -> np.ndarray:
    """Return a cut's side × class counts after the changes."""
    sides = np.empty((2, left.shape[1]))
    _fill_after(cut, left, at, changed, sides)
    return sides


@kernel
def choose_cut(
    rules: Rules, cuts: np.ndarray, left: np.ndarray, changed: Changed, chance: float
) -> tuple[int, bool, np.ndarray, int]:
    """Return the cut that wins after the changes, whether by a tie, its counts, and the effort."""
    stop, sides = len(cuts) - 1, np.empty((2, left.shape[1]))
    _fill_after(cuts[stop], left, stop, changed, sides)
    size, departures = total(sides[0]), 0
    if size < rules.split_least or score(sides[0], rules.impurity) < _TIED:
        return stop, False, sides, 0
    for old in changed.old:
        departures += old != NONE
    reach = departures * largest_step(size + departures, rules.impurity.criterion)
    winner, best, ties, at = stop, np.inf, 0, 0
    while at < stop and cuts[at]["score"] - reach <= best + _TIED:
        _fill_after(cuts[at], left, at, changed, sides)
        if min(total(sides[0]), total(sides[1])) >= rules.leaf_least:
            value = score(sides[0], rules.impurity) + score(sides[1], rules.impurity)
            if value < best - _TIED:
                winner, best, ties = at, value, 1
            elif value < best + _TIED:
                ties, chance = ties + 1, chance * 997 % 1
                winner = at if chance * ties < 1 else winner
        at += 1
    _fill_after(cuts[winner], left, winner, changed, sides)
    return winner, ties > 1, sides, at * (20 + 2 * len(changed.old))


class Aim(NamedTuple):
    """What a plan may use, and what it is for."""

    # The changes that each move has left.
    spare: np.ndarray
    # The class to defeat, and the class to promote. No other rows are changed.
    labels: np.ndarray
    # The test row, and the worth of a change that also helps to outvote it.
    x: np.ndarray
    bonus: float


@kernel
def plan(
    rules: Rules, cut: np.void, rival: np.ndarray, winner: np.ndarray, room: np.ndarray, aim: Aim
) -> np.ndarray:
    """Pick changes one by one until a rival cut catches up; return them, or none if it cannot.

    ``room`` and the result are move × rival's side × winner's side × the two labels. The counts
    ``rival`` and ``winner`` follow the changes.
    """
    impurity, taken, spare = rules.impurity, np.zeros(room.shape, np.int64), aim.spare.copy()
    own_side = int(aim.x[cut["feature"]] > cut["low"] / 2 + cut["high"] / 2)
    while True:
        ours = score(rival[0], impurity), score(rival[1], impurity)
        theirs = score(winner[0], impurity), score(winner[1], impurity)
        gap = ours[0] + ours[1] - theirs[0] - theirs[1]
        if gap < -_TIED:
            return taken
        best, choice = np.inf, (NONE, 0, 0, 0)
        for move, side, their_side, which in np.ndindex(room.shape):
            cell = move, side, their_side, which
            if spare[move] == 0 or taken[cell] >= room[cell]:
                continue
            kind, label, other = rules.kinds[move], aim.labels[which], aim.labels[1 - which]
            value = _score_with(rules, rival[side], kind, label, other) - ours[side]
            value -= _score_with(rules, winner[their_side], kind, label, other) - theirs[their_side]
            value -= aim.bonus * (side == own_side and (kind == ADD) == (which == 1))
            if value < best:
                best, choice = value, cell
        move, side, their_side, which = choice
        if move == NONE:
            return taken if gap < _TIED else taken[:0]
        kind, label, other = rules.kinds[move], aim.labels[which], aim.labels[1 - which]
        _change(rival[side], kind, label, other, 1.0)
        _change(winner[their_side], kind, label, other, 1.0)
        taken[choice] += 1
        spare[move] -= 1


@kernel
def rate_rivals(
    rules: Rules,
    cuts: np.ndarray,
    left: np.ndarray,
    changed: Changed,
    winner: int,
    rivals: np.ndarray,
    aim: Aim,
) -> np.ndarray:
    """Estimate, for each rival that could win, the two labels' counts on the test row's side.

    The columns are those two counts and the changes that winning takes, which are NaN if it can't.
    """
    ours, theirs = np.empty((2, left.shape[1])), np.empty((2, left.shape[1]))
    room = np.empty((len(rules.kinds), 2, 2, 2), np.int64)
    rating = np.full((len(rivals), 3), np.nan)
    for line, at in enumerate(rivals):
        _fill_after(cuts[at], left, at, changed, ours)
        _fill_after(cuts[winner], left, winner, changed, theirs)
        if at == winner or min(total(ours[0]), total(ours[1])) < rules.leaf_least:
            continue
        for move, side, their_side, which in np.ndindex(room.shape):
            label, adds = aim.labels[which], rules.kinds[move] == ADD
            rows = _PLENTY if adds else min(ours[side, label], theirs[their_side, label])
            # The rows between two cuts of one feature are known; elsewhere, hope for the most.
            if side != their_side and cuts[at]["feature"] == cuts[winner]["feature"]:
                between = (side == LEFT) == (cuts[at]["bin"] > cuts[winner]["bin"])
                rows = between * (_PLENTY if adds else ours[side, label] - theirs[side, label])
            room[move, side, their_side, which] = rows
        taken = plan(rules, cuts[at], ours, theirs, room, aim)
        if len(taken):
            side = int(aim.x[cuts[at]["feature"]] > cuts[at]["low"] / 2 + cuts[at]["high"] / 2)
            rating[line, 0], rating[line, 1] = ours[side, aim.labels[0]], ours[side, aim.labels[1]]
            rating[line, 2] = taken.sum()
    return rating


@lean_part
def _change(counts: np.ndarray, kind: int, label: int, other: int, times: float) -> None:
    counts[label] += times if kind == ADD else -times
    counts[other] += times if kind == FLIP else 0.0


@lean_part
def _score_with(rules: Rules, counts: np.ndarray, kind: int, label: int, other: int) -> float:
    _change(counts, kind, label, other, 1.0)
    value = score(counts, rules.impurity)
    _change(counts, kind, label, other, -1.0)
    return value
