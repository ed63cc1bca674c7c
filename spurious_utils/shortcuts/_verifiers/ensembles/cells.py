"""Branch and bound over the cells into which an ensemble's cuts divide a row's region.

With the other columns fixed, few leaves of each tree are in reach. The sum of each tree's lowest
is a floor under the margin. If it is not above 0, the box is cut in two, and each half is pruned
and bounded again. In a box that no cut crosses, the floor is the margin itself.

A box is an array whose rows are each column's lower end, left out, and upper end, included. A
pruned tree is a run of `TWIG` records, each followed by its left subtree and then its right one.
"""

import numpy as np

from spurious_utils._compiled import compiled
from spurious_utils.shortcuts._verifiers.ensembles.forest import (
    CATEGORICAL,
    CODES,
    FIXED,
    SPURIOUS,
    Forest,
)

SAFE, FLIPS, TIES, UNFINISHED = range(4)
TWIG = np.dtype([("cut", "f8"), ("low", "i8"), ("high", "i8"), ("column", "i4"), ("end", "i4")])
# A right child still to visit, or -1, the range that a column gets first, and the squared distance.
_VISIT = np.dtype([("node", "i4"), ("column", "i4"), ("low", "f8"), ("high", "f8"), ("far", "f8")])
_MOST_TWIGS_HELD = 4_000_000


@compiled
def settle(
    forest: Forest,
    X: np.ndarray,
    boxes: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    labels: np.ndarray,
    work: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's status, and a box in which it flips or nearly ties.

    ``work`` limits the twigs that are looked at for each row and rival, after the first floor.
    """
    status, found = np.full(len(X), SAFE), boxes.copy()
    twigs, visits = np.empty(1024, TWIG), np.empty(2048, _VISIT)
    for row in range(len(X)):
        own, box, ball = labels[row], boxes[row], (centres[row], radii[row] ** 2)
        for rival in range(len(forest.offset)):
            if rival == own or status[row] == FLIPS:
                continue
            count, fixed = _reach(forest, X[row], box.copy(), ball, own, rival, twigs, visits)
            while count < 0:
                twigs, visits = np.empty(4 * len(twigs), TWIG), np.empty(4 * len(visits), _VISIT)
                count, fixed = _reach(forest, X[row], box.copy(), ball, own, rival, twigs, visits)
            fixed += forest.offset[own, rival]
            result, cell = _branch(twigs[:count], fixed, box, ball, forest.slack, work)
            if result == FLIPS or result > status[row]:
                status[row] = result
            if result in (FLIPS, TIES):
                for j in range(box.shape[1]):  # Assigning a slice takes Numba seconds to compile.
                    found[row, 0, j], found[row, 1, j] = cell[0, j], cell[1, j]
    return status, found


@compiled
def margins_over(forest: Forest, X: np.ndarray, boxes: np.ndarray, rival: int) -> np.ndarray:
    """Add up the leaves for boxes that hold one point, just as `settle` would."""
    margins = np.zeros((len(X), len(forest.offset)))
    twigs, visits = np.empty(1, TWIG), np.empty(2, _VISIT)
    for row, box in enumerate(boxes):
        ball = (box[1], np.inf)
        for own in range(len(forest.offset)):
            if own != rival:
                margins[row, own] = _reach(forest, X[row], box, ball, own, rival, twigs, visits)[1]
    return margins * forest.unit


@compiled
def _reach(
    forest: Forest,
    x: np.ndarray,
    box: np.ndarray,
    ball: tuple,
    own: int,
    rival: int,
    twigs: np.ndarray,
    visits: np.ndarray,
) -> tuple[int, int]:
    """Prune the trees to the box, into ``twigs``.

    Return the count of twigs, or -1 if they do not fit, and the sum of the constant trees.
    """
    nodes, categories, value, charge = forest.nodes, forest.categories, forest.value, forest.charge
    centre, limit = ball
    count, fixed = 0, 0
    for tree in range(len(forest.roots)):
        at, owner, start, depth, far = forest.roots[tree], forest.owners[tree], count, 0, 0.0
        if owner not in (-1, own, rival):
            continue
        while at >= 0:
            node = nodes[at]
            column, cut = node.column, node.threshold
            if node.kind == FIXED or node.kind == CATEGORICAL:
                left = x[column] <= cut
                if np.isnan(x[column]):
                    left = node.missing_left
                elif node.kind == CATEGORICAL:
                    left = _is_listed(categories, at, x[column])
                at = node.left if left else node.right
            elif count == len(twigs):
                return -1, 0
            elif node.kind == SPURIOUS:
                low, high = box[0, column], box[1, column]
                left, right, to_left, to_right = low < cut, cut < high, far, far
                if left and right and limit < np.inf:
                    others = far - _gap(centre[column], low, high)
                    to_left = others + _gap(centre[column], low, cut)
                    to_right = others + _gap(centre[column], cut, high)
                    left, right = to_left <= max(limit, to_right), to_right <= max(limit, to_left)
                if left and right:
                    twigs[count].column, twigs[count].cut = column, cut
                    _plan(visits[depth], -1, column, low, high, far)
                    _plan(visits[depth + 1], node.right, column, cut, high, to_right)
                    box[1, column], far, count, depth = cut, to_left, count + 1, depth + 2
                at = node.left if left else node.right
            else:
                if owner < 0:
                    margin = value[at, own] - value[at, rival]
                else:
                    margin = value[at, 0] if owner == own else -value[at, 0]
                twigs[count].column, twigs[count].low = -1, margin - charge[at]
                count, at = count + 1, -1
                while depth and at < 0:
                    depth -= 1
                    visit = visits[depth]
                    box[0, visit.column], box[1, visit.column] = visit.low, visit.high
                    at, far = visit.node, visit.far
        if count == start + 1:
            count, fixed = start, fixed + twigs[start].low
    _sum_up(twigs[:count])
    return count, fixed


@compiled
def _plan(visit: np.record, node: int, column: int, low: float, high: float, far: float) -> None:
    visit.node, visit.column, visit.low, visit.high, visit.far = node, column, low, high, far


@compiled
def _branch(
    whole: np.ndarray, whole_fixed: int, box: np.ndarray, ball: tuple, slack: int, work: float
) -> tuple[int, np.ndarray]:
    """Search depth first, the more dangerous half first."""
    status, found, level = SAFE, box, 0
    if whole_fixed + _bounds(whole)[0] > 0:
        return status, found
    pending, held = [(box, whole, whole_fixed)], len(whole)
    waiting, weights = np.empty(len(whole) + 1, np.int32), np.empty(len(whole))
    while pending:
        if work <= 0:
            return (status if status == TIES else UNFINISHED), found
        box, twigs, fixed = pending.pop()
        work, held = work - len(twigs) - box.size, held - len(twigs)
        if ball[1] < np.inf and _distance(ball[0], box) > ball[1]:
            continue
        twigs, fixed = _narrow(twigs, fixed, box, waiting)
        low, high = _bounds(twigs)
        if fixed + low > level:
            continue
        if fixed + high <= -slack:
            return FLIPS, box
        if not len(twigs):
            # This row cannot be proved safe now, so only a clear flip is still of interest.
            status, found, level = TIES, box, -slack
            continue
        column, cut, left_first = _choose(twigs, box.shape[1], weights)
        first, second = box.copy(), box.copy()
        first[1, column] = second[0, column] = cut
        if not left_first:
            first, second = second, first
        # To bound the memory, a half may have to be pruned from the start again.
        pending.append(
            (second, twigs, fixed) if held < _MOST_TWIGS_HELD else (second, whole, whole_fixed)
        )
        pending.append((first, twigs, fixed))
        held += len(pending[-2][1]) + len(twigs)
    return status, found


@compiled
def _narrow(
    twigs: np.ndarray, fixed: int, box: np.ndarray, waiting: np.ndarray
) -> tuple[np.ndarray, int]:
    """Prune the trees to a smaller box. Those that become constant join the fixed sum."""
    kept, count, root = np.empty(len(twigs), TWIG), 0, 0
    while root < len(twigs):
        start, depth, waiting[0] = count, 1, root
        while depth:
            depth -= 1
            at = waiting[depth]
            while twigs[at].low < twigs[at].high:
                twig, right = twigs[at], twigs[at + 1].end
                if twig.cut <= box[0, twig.column]:
                    at = right
                    continue
                if twig.cut < box[1, twig.column]:
                    kept[count].column, kept[count].cut = twig.column, twig.cut
                    waiting[depth] = right
                    count, depth = count + 1, depth + 1
                at += 1
            kept[count].column, kept[count].low = -1, twigs[at].low
            count += 1
        if count == start + 1:
            count, fixed = start, fixed + kept[start].low
        root = twigs[root].end
    _sum_up(kept[:count])
    return kept[:count], fixed


@compiled
def _choose(twigs: np.ndarray, columns: int, weights: np.ndarray) -> tuple[int, float, bool]:
    """Return a cut amid those that matter most, and whether the margin looks lower on its left."""
    if twigs[0].end == len(twigs):  # A lone tree is best followed down.
        return twigs[0].column, twigs[0].cut, twigs[1].low == twigs[0].low
    total, moment, slope = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    root = 0
    for at, twig in enumerate(twigs):
        if at == root:
            weights[at], root = 1.0, twig.end
        if twig.column < 0:
            continue
        left, right = twigs[at + 1], twigs[twigs[at + 1].end]
        weights[at + 1] = weights[left.end] = weights[at] / 2
        weight = weights[at] * (twig.high - twig.low + 1)
        total[twig.column] += weight
        moment[twig.column] += weight * twig.cut
        slope[twig.column] += weights[at] * (right.low + right.high - left.low - left.high)
    column, cut = total.argmax(), np.nan
    middle = moment[column] / total[column]
    for twig in twigs:
        if twig.column == column and not abs(twig.cut - middle) >= abs(cut - middle):
            cut = twig.cut
    return int(column), cut, slope[column] > 0


@compiled
def _sum_up(twigs: np.ndarray) -> None:
    """From the leaves' values, fill in where each subtree ends, and its lowest and highest leaf."""
    for at in range(len(twigs) - 1, -1, -1):
        twig = twigs[at]
        if twig.column < 0:
            twig.high, twig.end = twig.low, at + 1
        else:
            left, right = twigs[at + 1], twigs[twigs[at + 1].end]
            twig.low, twig.high = min(left.low, right.low), max(left.high, right.high)
            twig.end = right.end


@compiled
def _bounds(twigs: np.ndarray) -> tuple[int, int]:
    low, high, root = 0, 0, 0
    while root < len(twigs):
        low, high, root = low + twigs[root].low, high + twigs[root].high, twigs[root].end
    return low, high


@compiled
def _is_listed(categories: np.ndarray, node: int, code: float) -> bool:
    if not 0 <= code < CODES:
        return False
    key = node * CODES + int(code)
    place = np.searchsorted(categories, key)
    return bool(place < len(categories) and categories[place] == key)


@compiled
def _gap(centre: float, low: float, high: float) -> float:
    return max(low - centre, centre - high, 0.0) ** 2


@compiled
def _distance(centre: np.ndarray, box: np.ndarray) -> float:
    """Return the squared distance from a point to a box."""
    return sum([_gap(centre[j], box[0, j], box[1, j]) for j in range(len(centre))])
