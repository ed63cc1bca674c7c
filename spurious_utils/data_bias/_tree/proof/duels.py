"""The tight method's quick bound: compare two cuts under the same change to the training set.

A side's score is concave in its class counts. So a *reference* cut's score lies below its tangent
plane and a *rival's* lies above its chords, and each changed row closes their gap by a bounded
amount. Chapter 12 of the book has the proofs.
"""

from itertools import product

import numpy as np

from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.nodes import LEFT, Cuts, Node, Step
from spurious_utils.data_bias._tree.proof.intervals import keep_by_intervals, narrowed, share_range

_REFERENCES = 6
_CROWD = 2000
# Any price from 0 up for a leaf's vote, in units of score, gives a valid bound.
_LEAF_PRICES = (0.5, 0.0, 1.0, 2.0)


def keep_by_duels(node: Node, cuts: Cuts) -> Cuts:
    """Drop each cut that some reference beats on every training set in the bias model."""
    problem = node.problem
    swing = sum(impurity.LARGEST_SWING[move.kind] * move.budget for move in problem.moves)
    best = cuts.score[problem.sure[cuts.bin]].min(initial=np.inf)
    cuts = cuts[cuts.score <= best + swing + problem.tolerance]
    if len(cuts) == 1:
        return cuts
    # Intervals sometimes win on tiny sides; applying both keeps this method at least as strong.
    cuts = keep_by_intervals(node, cuts)
    for reference in choose_references(node, cuts) if len(cuts) > 1 else []:
        before = len(cuts)
        cuts = cuts[least_lead(cuts, reference) <= problem.tolerance]
        # Where a good reference leaves a crowd standing, worse ones only cost time.
        if len(cuts) == 1 or len(cuts) > max(_CROWD, 0.9 * before):
            break
    return cuts


def choose_references(node: Node, cuts: Cuts) -> list[Step]:
    """Return the best sure cut of each of the best few features."""
    sure = np.flatnonzero(node.problem.sure[cuts.bin] & np.isfinite(cuts.high))
    ranked = sure[np.argsort(cuts.score[sure], kind="stable")]
    first_of_feature = np.unique(cuts.feature[ranked], return_index=True)[1]
    return [Step(node, cuts[at], LEFT) for at in ranked[np.sort(first_of_feature)[:_REFERENCES]]]


def can_win_cut_and_leaf(
    rivals: Cuts, references: list[Step], side: int, label: int, other: int
) -> np.ndarray:
    """Say whether one budget could both win each cut and put ``other`` level with ``label``."""
    possible = np.ones(len(rivals), dtype=bool)
    votes = np.zeros(rivals.counts.shape[-1])
    votes[label], votes[other] = 1, -1
    for reference, price in product(references, _LEAF_PRICES):
        if not possible.any():
            break
        node, left = reference.node, rivals[possible]
        rooms = [room[:, side] for room in node.room(left)]
        least, greatest = share_range(left.counts[:, side], node.problem.moves, rooms)
        # A class that another one matches holds at most half of the leaf.
        greatest[:, label] = np.minimum(greatest[:, label], 0.5)
        plane = impurity.secants(*narrowed(least, greatest)) + price * votes
        possible[possible] = least_lead(left, reference, {side: plane}) <= node.problem.tolerance
    return possible


def least_lead(
    rivals: Cuts, reference: Step, planes: dict[int, np.ndarray] | None = None
) -> np.ndarray:
    """Bound from below, over the bias model, each rival's score minus the reference's.

    ``planes`` replaces a side's score by a weighted sum of its counts: rival × class.
    """
    node = reference.node
    moves, rooms = node.problem.moves, node.room(rivals)
    floor, slopes = impurity.chords(rivals.counts, moves, rooms)
    for side, plane in (planes or {}).items():
        floor[:, side] = (plane * rivals.counts[:, side]).sum(axis=-1)
        by_kind = {"add": plane, "remove": -plane, "flip": np.stack([plane, -plane])}
        for move, slope in zip(moves, slopes, strict=True):
            slope[..., side, :] = by_kind[move.kind]
    tangent = impurity.tangent(reference.cut.counts)[None]
    lead = floor.sum(axis=1) - reference.cut.score
    joint = _joint_room(node, rivals, reference, rooms)
    for move, slope, room in zip(moves, slopes, joint, strict=True):
        # Axes from here on: rival, rival's side, reference's side, class.
        if move.kind == "add":
            gain = tangent - slope[:, :, None]
        elif move.kind == "remove":
            gain = -tangent - slope[:, :, None]
        else:
            arrive, leave = slope[:, :, :, None]
            gain = _best_other_class(tangent - arrive) - tangent - leave
        lead = lead - _most_gain(gain, room, move.budget)
    return lead


def _joint_room(node: Node, rivals: Cuts, reference: Step, rooms: list[np.ndarray]) -> list:
    """For each move, give the rows it can use in each cell of the two cuts' joint table."""
    theirs, joint = reference.cut[None], []
    for index, (move, room) in enumerate(zip(node.problem.moves, rooms, strict=True)):
        if move.kind == "add":
            (low, high), (their_low, their_high) = map(node.side_bounds, (rivals, theirs))
            reached = node.takes(move, theirs.feature, their_low, their_high)
            # Two cuts of one feature leave a cell that no row can lie in.
            overlap = np.maximum(low[..., None], their_low) < np.minimum(
                high[..., None], their_high
            )
            possible = reached & (overlap | (rivals.feature != theirs.feature)[:, None, None])
            joint.append(room[:, :, None] * possible[..., None])
        else:
            left = reference.child.eligible(index, rivals)
            right = node.eligible(index, rivals) - left
            joint.append(np.minimum(np.stack([left, right], axis=2), node.allowance))
    return joint


def _best_other_class(values: np.ndarray) -> np.ndarray:
    ranked = np.sort(values, axis=-1)
    return np.where(values == ranked[..., -1:], ranked[..., -2:-1], ranked[..., -1:])


def _most_gain(gain: np.ndarray, room: np.ndarray, budget: int) -> np.ndarray:
    """Spend the budget on the cells with the highest gain, as far as their room goes."""
    gain, room = np.maximum(gain, 0).reshape(len(gain), -1), room.reshape(len(room), -1)
    order = np.arange(len(gain))[:, None], np.argsort(-gain, axis=1)
    gain, room = gain[order], room[order]
    left_over = budget - (room.cumsum(axis=1) - room)
    return (gain * np.minimum(np.maximum(left_over, 0), room)).sum(axis=1)
