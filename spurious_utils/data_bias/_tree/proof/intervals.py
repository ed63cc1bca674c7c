"""The published method: bound each cut's score on its own, with interval arithmetic."""

import numpy as np

from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.nodes import Cuts, Node


def share_range(
    counts: np.ndarray, moves: list[Move], rooms: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest share of each class on each side."""
    fewest = most = counts
    fewest_others = most_others = _others(counts)
    for move, room in zip(moves, rooms, strict=True):
        own, others = np.minimum(room, move.budget), np.minimum(_others(room), move.budget)
        if move.kind == "add":
            most, most_others = most + own, most_others + others
            continue
        fewest, fewest_others = fewest - own, fewest_others - others
        if move.kind == "flip":
            most, most_others = most + others, most_others + own
    fewest, fewest_others = np.maximum(fewest, 0), np.maximum(fewest_others, 0)
    least = fewest / np.maximum(fewest + most_others, 1)
    greatest = 1 - fewest_others / np.maximum(fewest_others + most, 1)
    return least, greatest


def narrowed(least: np.ndarray, greatest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Narrow ranges of shares, using that the shares add up to one."""
    return np.maximum(least, 1 - _others(greatest)), np.minimum(greatest, 1 - _others(least))


def score_range(
    counts: np.ndarray, moves: list[Move], rooms: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cut's lower and upper score, and whether both sides stay non-empty."""
    least, greatest = share_range(counts, moves, rooms)
    smallest = largest = counts.sum(axis=-1)
    for move, room in zip(moves, rooms, strict=True):
        changed = np.minimum(room.sum(axis=-1), move.budget)
        if move.kind == "add":
            largest = largest + changed
        elif move.kind == "remove":
            smallest = np.maximum(smallest - changed, 0)
    lower, upper = impurity.impurity_range(least, greatest)
    return (
        (smallest * lower).sum(axis=-1),
        (largest * upper).sum(axis=-1),
        (smallest > 0).all(axis=-1),
    )


def keep_by_intervals(node: Node, cuts: Cuts) -> Cuts:
    """Keep each cut whose lower score is at most the least upper score of a sure cut."""
    problem = node.problem
    lower, upper, stays_split = score_range(cuts.counts, problem.moves, node.room(cuts))
    least_upper = upper[stays_split & problem.sure[cuts.bin]].min(initial=np.inf)
    return cuts[lower <= least_upper + problem.tolerance]


def _others(counts: np.ndarray) -> np.ndarray:
    return counts.sum(axis=-1, keepdims=True) - counts
