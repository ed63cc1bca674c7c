"""Which of a node's cuts could be chosen under one allowance, and what each side is then handed."""

from typing import NamedTuple

import numpy as np

from spurious_utils.data_bias._tree.compiled import kernel, lean_part
from spurious_utils.data_bias._tree.cuts import fill_sides, worst_contender
from spurious_utils.data_bias._tree.impurity import tangent
from spurious_utils.data_bias._tree.nodes import MAX_COUNTS, SLICE, Node, Problem
from spurious_utils.data_bias._tree.proof.duels import duel
from spurious_utils.data_bias._tree.proof.intervals import score_range
from spurious_utils.data_bias._tree.proof.two_classes import exact_duel
from spurious_utils.data_bias._tree.rules import ADD, LEFT, Rules, can_add_between, total, totals

BEATEN, UNTRIED, STANDS = 0, 1, 2
_REFERENCES = 8
_LARGEST_EXACT_BUDGET = 2000


class Contest(NamedTuple):
    """A node's cuts under one allowance. Duels are fought only when a cut could harm a row."""

    cuts: np.ndarray
    left: np.ndarray
    references: np.ndarray
    # (1 + reference) × move × cut × class: the rows that a move may alter left of each cut,
    # first in the whole node, then left of each reference.
    usable: np.ndarray
    allowance: np.ndarray
    status: np.ndarray
    # Cut × side: the allowance that is left for a side, if its cut is chosen.
    handed: np.ndarray


def open_contest(problem: Problem, node: Node, allowance: np.ndarray) -> Contest:
    """Return a node's contest, as far as it has been fought."""
    key = node.key, allowance.tobytes()
    if (contest := problem.memory.get(key)) is None:
        status = np.zeros(len(node.cuts), dtype=np.int8)
        handed = np.empty((len(node.cuts), 2, *allowance.shape), dtype=np.int64)
        shared = node.cuts, node.left, *_count_usable(problem, node)
        contest = Contest(*shared, allowance.copy(), status, handed)
        _screen(problem.rules, contest, problem.tight)
        problem.spend(100_000 + 40 * handed.size)
        # The entry keeps the node's arrays alive, even once the node itself is forgotten.
        problem.memory.put(key, contest, handed.nbytes + sum(part.nbytes for part in shared))
    return contest


def _choose_references(node: Node, most: int) -> np.ndarray:
    """Return the positions of the best sure cut of each of the best few features."""
    sure = np.flatnonzero(node.cuts["sure"])
    first_of_feature = np.unique(node.cuts["feature"][sure], return_index=True)[1]
    return sure[np.sort(first_of_feature)[:most]]


def _count_usable(problem: Problem, node: Node) -> tuple[np.ndarray, np.ndarray]:
    key = node.key, "usable"
    if found := problem.memory.get(key):
        return found
    affordable = MAX_COUNTS // (4 * node.left.size * max(len(problem.moves), 1))
    references = _choose_references(node, min(_REFERENCES, max(affordable, 1)) * problem.tight)
    usable = np.zeros((1 + len(references), len(problem.moves), *node.left.shape), dtype=np.int32)
    altering = [(at, move) for at, move in enumerate(problem.moves) if move.kind != "add"]
    features = np.flatnonzero(np.bincount(node.cuts["feature"]))

    def count(rows: np.ndarray) -> np.ndarray:
        left = problem.bins.count_left(rows, features)
        problem.spend(2 * len(rows) * len(features) + 2 * left.size)
        return left.take(node.cuts["bin"], axis=0)

    for at, move in altering:
        mine = move.rows[node.rows]
        usable[0, at] = node.left if mine.all() else count(node.rows[mine])
    for line, reference in enumerate(references if altering else (), start=1):
        smaller = int(2 * node.left[reference].sum() > len(node.rows))
        rows = problem.rows_beside(node, reference, smaller)
        for at, move in altering:
            counts = count(rows[move.rows[rows]])
            usable[line, at] = counts if smaller == LEFT else usable[0, at] - counts
    problem.memory.put(key, (references, usable), usable.nbytes)
    return references, usable


@kernel
def _screen(rules: Rules, contest: Contest, tight: bool) -> None:
    """Hand each side all that it has room for, and drop the cuts that cheap bounds rule out."""
    cuts, status, handed, kinds = contest.cuts, contest.status, contest.handed, rules.kinds
    stop, n_classes = len(cuts) - 1, contest.left.shape[1]
    sides, ranges = np.empty((2, n_classes)), np.empty((2, n_classes))
    fill_sides(contest.left, stop, sides)
    size = int(total(sides[0]))
    adds, _, removals = totals(kinds, contest.allowance)
    worst = worst_contender(rules, cuts, size, contest.allowance) if tight else np.inf
    lower, least_upper = np.zeros(len(cuts)), np.inf
    for at in range(len(cuts)):
        if at < stop and (cuts[at]["score"] > worst or size + adds < rules.split_least):
            continue
        fill_sides(contest.left, at, sides)
        offered = at == stop or not np.isinf(cuts[at]["high"] - cuts[at]["low"])
        offered = offered or gap_is_open(rules, cuts[at], contest.allowance)
        stays_split, upper = cuts[at]["sure"], 0.0
        for side in range(2):
            allowance = handed[at, side]
            _hand_room(rules, contest, at, side)
            added, _, removed = totals(kinds, allowance)
            offered = offered and (at == stop or total(sides[side]) + added >= rules.leaf_least)
            stays_split = stays_split and total(sides[side]) > removed
            low, high = score_range(sides[side], rules.impurity, kinds, allowance, ranges)
            lower[at], upper = lower[at] + low, upper + high
        if offered and cuts[at]["score"] <= worst:
            status[at] = UNTRIED
        if stays_split:
            least_upper = min(least_upper, upper)
    for at in range(len(cuts)):
        if lower[at] > least_upper + rules.tolerance:
            status[at] = BEATEN
    if size - removals < rules.split_most:
        status[stop] = STANDS


@lean_part
def gap_is_open(rules: Rules, cut: np.void, allowance: np.ndarray) -> bool:
    """Say whether a row can be added inside a cut's gap."""
    for move in range(len(rules.kinds)):
        if allowance[move, -1] and can_add_between(rules.places, move, cut["bin"], cut["above"]):
            return True
    return False


@lean_part
def _bins_beside(starts: np.ndarray, cut: np.void, side: int) -> tuple[int, int]:
    """Return the bins between which an added row on one side of a cut lies."""
    first, end = starts[cut["feature"]], starts[cut["feature"] + 1]
    if side == LEFT:
        return first, cut["above"]
    return (end if cut["low"] == np.inf else cut["bin"]), end


@lean_part
def _hand_room(rules: Rules, contest: Contest, at: int, side: int) -> None:
    allowance, usable, handed = contest.allowance, contest.usable, contest.handed
    below, above = _bins_beside(rules.starts, contest.cuts[at], side)
    for move in range(len(rules.kinds)):
        in_all = 0
        for label in range(usable.shape[3]):
            if rules.kinds[move] == ADD:
                room = allowance[move, -1] * can_add_between(rules.places, move, below, above)
            elif side == LEFT:
                room = usable[0, move, at, label]
            else:
                room = usable[0, move, -1, label] - usable[0, move, at, label]
            handed[at, side, move, label] = min(room, allowance[move, label])
            in_all += handed[at, side, move, label]
        handed[at, side, move, -1] = min(in_all, allowance[move, -1])


@kernel
def fight(rules: Rules, contest: Contest, untried: np.ndarray) -> int:
    """Settle some cuts by duels with each reference, until about a slice of work is done.

    Return the operations that this took.
    """
    allowance, references = contest.allowance, contest.references
    n_moves, n_classes = len(rules.kinds), contest.left.shape[1]
    sides, theirs = np.empty((2, n_classes)), np.empty((2, n_classes))
    slopes, room = np.empty((2, n_classes)), np.empty((n_moves, 2, 2, n_classes), np.int64)
    operations = changes = n_active = active = 0
    for move in range(n_moves):
        if allowance[move, -1] > 0:
            changes, n_active, active = changes + allowance[move, -1], n_active + 1, move
    exact = n_classes == 2 and n_active == 1 and changes <= _LARGEST_EXACT_BUDGET

    for at in untried:
        fill_sides(contest.left, at, sides)
        stands, handed = True, contest.handed[at]
        # The first round is cheap, and most cuts fall in it. Later ones shrink the allowances.
        for bout in range(3 * len(references)):
            turn, line = bout // len(references), bout % len(references)
            if not stands or references[line] == at:
                continue
            fill_sides(contest.left, references[line], theirs)
            height = 0.0
            for side in range(2):
                shift = changes * 0.75 if turn == 2 else 0.0
                height += tangent(theirs[side], rules.impurity, 1.0 * changes, shift, slopes[side])
            _fill_room(rules, contest, at, line, room)
            if exact and turn:
                operations += 500 + 60 * changes
                stands = exact_duel(rules, sides, slopes, height, room, changes, handed, active)
            else:
                operations += (300 + (50 if turn else 10) * n_classes) * n_classes * n_moves
                stands = duel(rules, sides, slopes, height, room, allowance, handed, turn > 0)
        contest.status[at] = STANDS if stands else BEATEN
        if operations > SLICE:
            break
    return operations


@lean_part
def _fill_room(rules: Rules, contest: Contest, at: int, line: int, room: np.ndarray) -> None:
    """Write the rows that each move can change in each cell of two cuts' joint table."""
    usable, reference = contest.usable, contest.references[line]
    ours, theirs = contest.cuts[at], contest.cuts[reference]
    for move in range(len(rules.kinds)):
        if rules.kinds[move] != ADD:
            for label in range(room.shape[3]):
                both = usable[1 + line, move, at, label]
                only_ours = usable[0, move, at, label] - both
                only_theirs = usable[0, move, reference, label] - both
                room[move, 0, 0, label], room[move, 0, 1, label] = both, only_ours
                room[move, 1, 0, label] = only_theirs
                room[move, 1, 1, label] = (
                    usable[0, move, -1, label] - both - only_ours - only_theirs
                )
            continue
        for side in range(2):
            for their_side in range(2):
                below, above = _bins_beside(rules.starts, theirs, their_side)
                # Two cuts of one feature leave a cell that no row can lie in.
                if ours["feature"] == theirs["feature"]:
                    our_below, our_above = _bins_beside(rules.starts, ours, side)
                    below, above = max(below, our_below), min(above, our_above)
                is_open = can_add_between(rules.places, move, below, above)
                for label in range(room.shape[3]):
                    room[move, side, their_side, label] = is_open * contest.allowance[move, -1]
