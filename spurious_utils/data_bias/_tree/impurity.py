"""All of Gini's maths. Counts have the classes on their last axis."""

import numpy as np

from spurious_utils.data_bias._problem.moves import Move

# No change of this kind moves the gap between two scores by more.
LARGEST_SWING = {"add": 2, "flip": 4, "remove": 2}


def score(counts: np.ndarray) -> np.ndarray:
    """Return size times Gini impurity, over the last axis. The tree minimises its sum."""
    size = counts.sum(axis=-1)
    return size - (counts * counts).sum(axis=-1) / np.maximum(size, 1e-12)


def tangent(counts: np.ndarray) -> np.ndarray:
    """Return ‖p − e_y‖² for each class y, where p holds the shares: the score's gradient."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-12)
    return 1 - 2 * shares + (shares * shares).sum(axis=-1, keepdims=True)


def chords(
    counts: np.ndarray, moves: list[Move], rooms: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a plane below each side's score: its height, and each move's slope by class.

    A flip's slope is the sum of two parts, stacked: for the new class and for the old one.
    """
    size, losses = counts.sum(axis=-1, keepdims=True), tangent(counts)
    used = {kind: np.zeros_like(size) for kind in LARGEST_SWING}
    for move, room in zip(moves, rooms, strict=True):
        used[move.kind] += np.minimum(room.sum(axis=-1, keepdims=True), move.budget)
    changes = used["add"] + np.minimum(used["flip"] + used["remove"], size)
    # Chords grow steep as a side nears empty, and there "the score is at least 0" is better.
    chorded = (size > 0) & ((used["remove"] == 0) | (size > 2 * changes))
    losses, safe_size = losses * chorded, np.maximum(size, 1)
    slopes = []
    for move in moves:
        if move.kind == "add":
            slopes.append(losses * size / (safe_size + changes))
        elif move.kind == "remove":
            slopes.append(-losses * size / np.maximum(size - changes, 1))
        else:
            slopes.append(np.stack([losses, -losses - chorded * 2 * changes / safe_size]))
    return score(counts) * chorded[..., 0], slopes


def secants(least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
    """Return class weights whose plane lies below the score while the shares stay in range."""
    return 1 - least - greatest + (least * greatest).sum(axis=-1, keepdims=True)


def impurity_range(least: np.ndarray, greatest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the published bounds on the impurity, given the range of each share."""
    return (least * (1 - greatest)).sum(axis=-1), (greatest * (1 - least)).sum(axis=-1)
