"""Compare two cuts under the same change to the training set.

A *reference* cut's score lies below its tangent plane and a *rival's* lies above its chords, so
each changed row closes their gap by a bounded *gain*. A rival that cannot close it is beaten. One
that can must spend changes to do so, and its sides are left a smaller allowance.
"""

import numpy as np

from spurious_utils.data_bias._tree.compiled import lean_part, part
from spurious_utils.data_bias._tree.impurity import ADDED, FLIPPED_FROM, FLIPPED_TO, REMOVED, chords
from spurious_utils.data_bias._tree.rules import ADD, REMOVE, Rules

# The columns of a list of cells, which has the highest gain first.
_GAIN, _ROOM, _SIDE, _LABEL = 0, 1, 2, 3


@part
def duel(
    rules: Rules,
    sides: np.ndarray,
    slopes: np.ndarray,
    height: float,
    room: np.ndarray,
    allowance: np.ndarray,
    handed: np.ndarray,
    hand_down: bool,
) -> bool:
    """Say whether a rival survives one reference, and if asked, shrink what its sides are handed.

    ``sides`` has the rival's counts; ``slopes`` and ``height`` are the reference's tangents.
    ``room`` is move × rival's side × reference's side × class: the rows to change in each cell.
    """
    n_moves, n_classes = len(rules.kinds), sides.shape[1]
    below = np.empty((2, 4, n_classes))
    surplus = height + rules.tolerance
    for side in range(2):
        surplus -= chords(sides[side], rules.impurity, rules.kinds, handed[side], below[side])
    cells = np.empty((n_moves, 4 * n_classes, 4))
    n_cells, best = np.empty(n_moves, np.int64), np.empty(n_moves)
    for move in range(n_moves):
        found = _list_cells(rules.kinds[move], slopes, below, room[move], handed, move, cells[move])
        n_cells[move] = found
        best[move] = most_gain(cells[move], found, allowance[move, -1], 0, 0, 0)
        surplus += best[move]
    if surplus < 0 or not hand_down:
        return surplus >= 0

    for move in range(n_moves):
        budget, needed = allowance[move, -1], best[move] - surplus
        for side in range(2):
            for label in range(n_classes, -1, -1):
                fewest, most = 0, min(handed[side, move, label], handed[side, move, -1])
                tried = most
                while fewest < most:
                    if most_gain(cells[move], n_cells[move], budget, tried, side, label) >= needed:
                        fewest = tried
                    else:
                        most = tried - 1
                    tried = (fewest + most + 1) // 2
                handed[side, move, label] = most
    return True


@lean_part
def most_gain(
    cells: np.ndarray, n_cells: int, budget: int, forced: int, side: int, label: int
) -> float:
    """Return a move's largest total gain, if it makes ``forced`` changes to one class of a side.

    A ``label`` past the last class stands for any class.
    """
    gain, owed, free = 0.0, float(forced), float(budget - forced)
    any_class = label == len(cells) // 4
    for at in range(n_cells):
        room = cells[at, _ROOM]
        if cells[at, _SIDE] == side and (any_class or cells[at, _LABEL] == label):
            used = min(room, owed)
            gain, room, owed = gain + used * cells[at, _GAIN], room - used, owed - used
        if cells[at, _GAIN] > 0:
            used = min(room, free)
            gain, free = gain + used * cells[at, _GAIN], free - used
    return gain if owed == 0 else -np.inf


@part
def _list_cells(
    kind: int,
    slopes: np.ndarray,
    below: np.ndarray,
    room: np.ndarray,
    handed: np.ndarray,
    move: int,
    cells: np.ndarray,
) -> int:
    """Write the cells in which one move has room, best first, and return their number."""
    n_cells, gains = 0, np.empty(slopes.shape)
    for side in range(2):
        for theirs in range(2):
            _fill_gains(kind, slopes[theirs], below[side], gains[theirs])
        for label in range(slopes.shape[1]):
            allowed, better = handed[side, move, label], int(gains[1, label] > gains[0, label])
            for theirs in (better, 1 - better):
                rows = min(room[side, theirs, label], allowed)
                if rows == 0:
                    continue
                at, gain = n_cells, gains[theirs, label]
                while at > 0 and cells[at - 1, _GAIN] < gain:
                    for column in range(4):
                        cells[at, column] = cells[at - 1, column]
                    at -= 1
                cells[at, _GAIN], cells[at, _ROOM] = gain, rows
                cells[at, _SIDE], cells[at, _LABEL] = side, label
                n_cells, allowed = n_cells + 1, allowed - rows
    return n_cells


@lean_part
def _fill_gains(kind: int, above: np.ndarray, below: np.ndarray, gains: np.ndarray) -> None:
    """Write, for each class, the reference's slope minus the rival's."""
    best = second = -np.inf
    for label in range(len(above)):
        arrival = above[label] - below[FLIPPED_TO, label]
        best, second = max(best, arrival), max(second, min(best, arrival))
    for label in range(len(above)):
        if kind == ADD:
            gains[label] = above[label] - below[ADDED, label]
        elif kind == REMOVE:
            gains[label] = -above[label] - below[REMOVED, label]
        else:
            is_best = above[label] - below[FLIPPED_TO, label] == best
            gains[label] = (second if is_best else best) - above[label] - below[FLIPPED_FROM, label]
