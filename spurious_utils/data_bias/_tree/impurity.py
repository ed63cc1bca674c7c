"""All of Gini's and entropy's maths. A new concave impurity belongs in this file alone.

A side's *score* is its weighted size times its impurity, and the tree minimises the sum over both
sides. Either score is concave in the class counts, and no added row lowers it.
"""

import math

import numpy as np

from spurious_utils.data_bias._tree.compiled import kernel, lean_part
from spurious_utils.data_bias._tree.rules import ADD, FLIP, Impurity, totals

GINI, ENTROPY = 0, 1
# scikit-learn's names for them.
CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY}
# The lines of a table of slopes. A flip's slope is the sum of its two parts.
ADDED, REMOVED, FLIPPED_TO, FLIPPED_FROM = 0, 1, 2, 3


@lean_part
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@lean_part
def score(counts: np.ndarray, impurity: Impurity) -> float:
    """Return the score of one side."""
    size = terms = 0.0
    for label in range(len(counts)):
        mass = counts[label] * impurity.weights[label]
        size += mass
        terms += _x_log_x(mass) if impurity.criterion == ENTROPY else mass * mass
    if size <= 0:
        return 0.0
    return _x_log_x(size) - terms if impurity.criterion == ENTROPY else size - terms / size


@lean_part
def score_of_two(first: float, second: float, criterion: int) -> float:
    """Return the score of a side with two classes, from their weighted counts."""
    if criterion == ENTROPY:
        return _x_log_x(first + second) - _x_log_x(first) - _x_log_x(second)
    return 2 * first * second / (first + second) if first + second > 0 else 0.0


@kernel
def scores(sides: np.ndarray, impurity: Impurity) -> np.ndarray:
    """Return the score of each split, from split × side × class."""
    result = np.empty(len(sides))
    for at in range(len(sides)):
        result[at] = score(sides[at, 0], impurity) + score(sides[at, 1], impurity)
    return result


@lean_part
def largest_step(n_rows: float, criterion: int) -> float:
    """Bound what one row adds to the score of a side that ends with at most ``n_rows``."""
    return math.log(max(n_rows, 1.0)) + 1 if criterion == ENTROPY else 2.0


@lean_part
def tangent(
    counts: np.ndarray, impurity: Impurity, changes: float, shift: float, slopes: np.ndarray
) -> float:
    """Fill in each class's slope for a plane above the score, and return its height here.

    It touches the score where the lesser classes have ``shift`` more rows. That is closer where
    changes make a small side much less pure.
    """
    weights, largest = impurity.weights, 0.0
    # Entropy's tangent is vertical at an absent class, so touch it a few rows further on.
    floor = changes / 2 + 1e-12 if impurity.criterion == ENTROPY else 0.0
    for label in range(len(counts)):
        largest = max(largest, counts[label] * weights[label])
    size = squares = height = 0.0
    for label in range(len(counts)):
        slopes[label] = max(counts[label] + shift, floor) * weights[label]
        slopes[label] = min(slopes[label], max(largest, floor))
        size += slopes[label]
        squares += slopes[label] ** 2
    size = size if size > 0 else 1.0
    for label in range(len(counts)):
        share = slopes[label] / size
        if impurity.criterion == ENTROPY:
            loss = -math.log(share)
        else:
            loss = 1 - 2 * share + squares / size**2
        slopes[label] = loss * weights[label]
        height += slopes[label] * counts[label]
    return height


@lean_part
def chords(
    counts: np.ndarray,
    impurity: Impurity,
    kinds: np.ndarray,
    allowance: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Fill in the slopes of a plane below the score, within an allowance; return its height."""
    size = 0.0
    for label in range(len(counts)):
        size += counts[label] * impurity.weights[label]
        for line in range(len(slopes)):
            slopes[line, label] = 0.0
    if size == 0:
        return 0.0
    if impurity.criterion == ENTROPY:
        return _entropy_chords(counts, size, impurity, kinds, allowance, slopes)
    return _gini_chords(counts, size, impurity, kinds, allowance, slopes)


@lean_part
def _gini_chords(
    counts: np.ndarray,
    size: float,
    impurity: Impurity,
    kinds: np.ndarray,
    allowance: np.ndarray,
    slopes: np.ndarray,
) -> float:
    adds, flips, removals = totals(kinds, allowance)
    n_rows, lightest = 0.0, 1.0
    for label in range(len(counts)):
        n_rows += counts[label]
        lightest = min(lightest, impurity.weights[label])
    changes = adds + min(flips + removals, n_rows)
    lost_by_flips = changes * (1 - lightest) if flips else 0.0
    # Chords grow steep as a side nears empty, and there "the score is at least 0" is better.
    if size <= 2 * (changes if removals else lost_by_flips):
        return 0.0
    height = tangent(counts, impurity, 0.0, 0.0, slopes[FLIPPED_TO])
    for label in range(len(counts)):
        slope, mass = slopes[FLIPPED_TO, label], changes * impurity.weights[label]
        slopes[ADDED, label] = slope * size / (size + mass)
        slopes[REMOVED, label] = -slope * size / (size - mass) if removals else 0.0
        slopes[FLIPPED_FROM, label] = -slope - 2 * changes / (size - lost_by_flips)
    return height


@lean_part
def _entropy_chords(
    counts: np.ndarray,
    size: float,
    impurity: Impurity,
    kinds: np.ndarray,
    allowance: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Bound the size's x log x by its tangent, and each class's by a chord in each direction."""
    of_size = math.log(size) + 1
    for label in range(len(counts)):
        comes = goes = 0.0
        for move in range(len(kinds)):
            if kinds[move] == ADD:
                comes += allowance[move, label]
            else:
                goes += allowance[move, label]
                comes += allowance[move, -1] if kinds[move] == FLIP else 0
        weight = impurity.weights[label]
        mass, rise, fall = weight * counts[label], weight * comes, weight * min(goes, counts[label])
        if rise > 0:
            up = (_x_log_x(mass + rise) - _x_log_x(mass)) / rise
            slopes[ADDED, label] = slopes[FLIPPED_TO, label] = weight * max(of_size - up, 0.0)
        if fall > 0:
            down = (_x_log_x(mass) - _x_log_x(mass - fall)) / fall
            slopes[REMOVED, label] = slopes[FLIPPED_FROM, label] = weight * (down - of_size)
    return score(counts, impurity)


@lean_part
def term_range(least: float, greatest: float, criterion: int) -> tuple[float, float]:
    """Bound one class's term of the impurity, from the range of its share."""
    if criterion == GINI:
        return least * (1 - greatest), greatest * (1 - least)
    peak = min(max(1 / math.e, least), greatest)
    return min(-_x_log_x(least), -_x_log_x(greatest)), -_x_log_x(peak)


def tangents(sides: np.ndarray, impurity: Impurity) -> np.ndarray:
    """Return the slopes of a plane above the score of each side, from side × class."""
    slopes = np.empty(sides.shape)
    for counts, line in zip(np.ascontiguousarray(sides, dtype=float), slopes, strict=True):
        tangent(counts, impurity, 1.0, 0.0, line)
    return slopes


def secants(least: np.ndarray, greatest: np.ndarray, impurity: Impurity) -> np.ndarray:
    """Return the slopes of a plane below the score, while the weighted shares stay in range."""
    if impurity.criterion == ENTROPY:
        low, high = (-x * np.log(np.maximum(x, 1e-300)) for x in (least, greatest))
        wide = greatest - least > 1e-9
        slope = np.where(wide, high - low, 0) / np.where(wide, greatest - least, 1)
        offset = np.where(wide, low - slope * least, np.minimum(low, high))
    else:
        slope, offset = 1 - least - greatest, least * greatest
    return (slope + offset.sum(axis=-1, keepdims=True)) * impurity.weights
