"""Find the sides of a node's cuts on which test rows could come to harm."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spurious_utils.data_bias._tree.compiled import kernel, lean_part
from spurious_utils.data_bias._tree.cuts import fill_sides
from spurious_utils.data_bias._tree.nodes import SLICE, Problem
from spurious_utils.data_bias._tree.proof.contest import BEATEN, STANDS, Contest, fight, gap_is_open
from spurious_utils.data_bias._tree.proof.votes import find_rivals
from spurious_utils.data_bias._tree.rules import LEFT, Rules, total, totals

_DUELS_AT_ONCE = 32


class TestRows(NamedTuple):
    """The test rows as the tree sees them, and their classes from the unchanged training set."""

    X: np.ndarray
    predicted: np.ndarray


class Branch(NamedTuple):
    """One side of the cut at position ``at``, and the test rows that may be harmed there.

    A branch ``ends`` in a leaf, or in a node of added rows alone.
    """

    at: int
    side: int
    rows: np.ndarray
    ends: bool


def branches(
    problem: Problem,
    contest: Contest,
    last_level: bool,
    test: TestRows,
    rows: np.ndarray,
    is_open: np.ndarray,
) -> Iterator[Branch | None]:
    """Yield the branches that matter to the rows still open, and None to pause in a long search."""
    position = 0
    while position < 2 * len(contest.cuts) and len(rows := rows[is_open[rows]]):
        position, untried, reached, ends, operations = _next_branch(
            problem.rules, contest, last_level, test, rows, position
        )
        problem.spend(30_000 + operations)
        if len(untried):
            problem.spend(fight(problem.rules, contest, untried))
        if len(reached):
            yield Branch(position // 2, position % 2, reached, ends)
            position += 1
        else:
            yield None


@kernel
def _next_branch(
    rules: Rules,
    contest: Contest,
    last_level: bool,
    test: TestRows,
    rows: np.ndarray,
    position: int,
) -> tuple[int, np.ndarray, np.ndarray, bool, int]:
    """Go through the cuts' sides from ``position`` on, up to one that can harm some of the rows.

    Return its position, and either the next few such cuts that need a duel, or the rows that it
    can harm and whether it ends the path. Last come the operations that this took.
    """
    cuts, status, n_classes = contest.cuts, contest.status, contest.left.shape[1]
    sides, leads = np.empty((2, n_classes)), np.empty(n_classes)
    predicted, at_risk = np.zeros(n_classes, np.bool_), np.zeros(n_classes, np.bool_)
    for row in rows:
        predicted[test.predicted[row]] = True
    reached, untried = np.empty(len(rows), np.int64), np.empty(_DUELS_AT_ONCE, np.int64)
    n_untried, resume, operations = 0, position, len(rows)
    for place in range(position, 2 * len(cuts)):
        at, side = place // 2, place % 2
        if n_untried == len(untried) or operations > SLICE:
            break
        resume = resume if n_untried else place + 1
        stops = at == len(cuts) - 1
        if status[at] == BEATEN or (stops and side != LEFT):
            continue
        if n_untried and (status[at] == STANDS or untried[n_untried - 1] == at):
            continue
        fill_sides(contest.left, at, sides)
        by_vote, any_at_risk, found = last_level or stops, False, 0
        for label in range(n_classes):
            if predicted[label]:
                handed = contest.handed[at, side]
                at_risk[label] = find_rivals(rules, sides[side], handed, label, by_vote, leads)
                any_at_risk = any_at_risk or at_risk[label]
                operations += 40 * n_classes
        least, greatest = thresholds(rules, cuts[at], contest.allowance)
        for row in rows[: len(rows) * any_at_risk]:
            operations += 2
            value = test.X[row, cuts[at]["feature"]]
            goes = value <= greatest if side == LEFT else value > least
            if goes and at_risk[test.predicted[row]]:
                reached[found] = row
                found += 1
                if status[at] != STANDS:
                    break
        if found and status[at] == STANDS:
            ends = by_vote or total(sides[side]) == 0
            return place, untried[:0], reached[:found], ends, operations
        if found:
            resume = resume if n_untried else place
            untried[n_untried] = at
            n_untried += 1
    return resume, untried[:n_untried], reached[:0], False, operations


@lean_part
def thresholds(rules: Rules, cut: np.void, allowance: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest threshold that a cut may get."""
    if cut["low"] == np.inf:
        return np.inf, np.inf
    # An added row in the gap moves its midpoint, and so does removing every row at one edge.
    is_open, removals = gap_is_open(rules, cut, allowance), totals(rules.kinds, allowance)[2]
    middle = cut["low"] / 2 + cut["high"] / 2
    sinks = is_open or cut["rows_at_low"] <= removals
    rises = is_open or cut["rows_at_high"] <= removals
    return cut["low"] if sinks else middle, np.nextafter(cut["high"], -np.inf) if rises else middle
