"""The exact worst case of a decision tree: visit every leaf that a row's region reaches."""

from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.columns import write_numbers
from spurious_utils.shortcuts._sets.region import Region
from spurious_utils.shortcuts._verifiers.base import Findings, Stage, Task, Verifier
from spurious_utils.shortcuts._verifiers.head import Head
from spurious_utils.shortcuts._verifiers.pipelines import is_exactly

_UP, _DOWN = np.float32(np.inf), np.float32(-np.inf)


class TreeVerifier(Verifier):
    @classmethod
    def read(cls, head: Head, sample: Task) -> Self | None:
        is_tree = is_exactly(head.model, DecisionTreeClassifier, ExtraTreeClassifier)
        return cls(head) if is_tree else None

    def stages(self, region: Region, *, has_time: bool) -> list[Stage]:
        return [Stage("tree cells", lambda task, _: _visit_leaves(self.head, *task))]


def _visit_leaves(head: Head, X: Batch, region: Region, labels: np.ndarray) -> Findings:
    """Return the rows that reach no leaf of another class, and values that take the others to one.

    scikit-learn rounds a tree's inputs to float32, so the search does too. Scalers and rounding
    keep order, so the real pipeline's outputs at a region's two ends enclose all the others.
    """
    tree, feed, classes = head.model.tree_, head.feed, head.model.classes_
    lowest, highest = (
        head.features(write_numbers(X, region.columns, end)).astype(np.float32)
        for end in (region.low, region.high)
    )
    region = region.in_float64()
    entry_of = {column: entry for entry, column in enumerate(feed.column)}
    reached, candidates = np.zeros(len(X), dtype=bool), region.centre.copy()
    # A cell is the range of float32 values, on the moving columns, that leads to a node.
    pending = [(0, np.arange(len(X)), np.full((2, len(feed.column)), [[_DOWN], [_UP]]))]
    while pending:
        node, rows, cell = pending.pop()
        if tree.children_left[node] < 0:
            rows = rows[~reached[rows] & (labels[rows] != classes[tree.value[node, 0].argmax()])]
            if len(rows):
                first = np.maximum(lowest[rows][:, feed.column], cell[0])
                last = np.minimum(highest[rows][:, feed.column], cell[1])
                within, values = _point_in_cell(head, region[rows], first, last)
                reached[rows[within]], candidates[rows[within]] = True, values[within]
            continue
        column = tree.feature[node]
        last_left = _round_down(tree.threshold[node])
        missing = np.isnan(lowest[rows, column])
        left = np.where(missing, tree.missing_go_to_left[node], lowest[rows, column] <= last_left)
        right = np.where(missing, left == 0, highest[rows, column] > last_left)
        left_cell, right_cell = cell.copy(), cell.copy()
        if (entry := entry_of.get(column)) is not None:
            left_cell[1, entry] = min(cell[1, entry], last_left)
            right_cell[0, entry] = max(cell[0, entry], np.nextafter(last_left, _UP))
        for child, goes, child_cell in (
            (tree.children_left[node], left != 0, left_cell),
            (tree.children_right[node], right, right_cell),
        ):
            if goes.any() and (child_cell[0] <= child_cell[1]).all():
                pending.append((child, rows[goes], child_cell))
    return Findings(~reached, candidates)


def _round_down(threshold: np.float64) -> np.float32:
    nearest = np.float32(threshold)
    return nearest if np.float64(nearest) <= threshold else np.nextafter(nearest, _DOWN)


def _point_in_cell(
    head: Head, region: Region, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Map a cell back to spurious values. Return who may reach it, and a point well inside."""
    feed = head.feed
    low, high = region.low.copy(), region.high.copy()
    np.maximum.at(low.T, feed.source, ((first - feed.offset) / feed.slope).T)
    np.minimum.at(high.T, feed.source, ((last - feed.offset) / feed.slope).T)
    # Each value's rounding error, on its way to the tree and back.
    blur = np.zeros_like(low)
    sizes = (np.maximum(abs(first), abs(last)) + 2 * feed.offset_size) / feed.slope
    np.maximum.at(blur.T, feed.source, sizes.T * feed.roundings * max(head.roundoff, 2.0**-23))
    # A column that reaches the tree twice may be asked for two ranges that do not meet.
    within = (low <= high + 2 * blur).all(axis=1)
    middle = (low + high) / 2
    if region.radius is None:
        return within, middle
    nearest = region.centre.clip(low, high)
    distance, error, depth = (
        np.linalg.norm(vector, axis=1)
        for vector in (nearest - region.centre, blur, middle - nearest)
    )
    share = ((region.radius - distance) / (2 * depth + 1e-300)).clip(0, 1)
    within &= distance <= region.radius + 2 * error
    return within, nearest + share[:, None] * (middle - nearest)
