"""Tiny random problems, with enough signal and repeated rows for certificates to be common."""

from itertools import product

import numpy as np

from spurious_utils.data_bias import Between, Fake, Flip, Missing

KINDS = {
    "missing": [Missing],
    "flip": [Flip],
    "fake": [Fake],
    "missing+flip": [Missing, Flip],
    "missing+fake": [Missing, Fake],
    "flip+fake": [Flip, Fake],
    "flip+flip": [Flip, Flip],
    "all": [Missing, Flip, Fake],
}
SETTINGS = ["plain", "leaf", "split", "shares", "entropy", "weights", "together"]


def random_case(kind, seed):
    """Return X, y, X_test, the bias, the depth, and the features that added rows may have."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    kinds, targeted = KINDS[kind], seed % 2
    n_classes, depth = 2 + (seed % 3 == 2), 1 + seed // 2 % 3
    budget = int(rng.integers(1, 3)) if len(kinds) == 1 else 1
    crowded = Missing in kinds and budget * len(kinds) > 1
    levels = [int(rng.integers(2, 4)), 2] if crowded else rng.integers(2, 5, size=2).tolist()
    if len(kinds) == 3 or rng.random() < 0.15:
        levels = [3]
    points = np.array(list(product(*(2.0 * np.arange(level) for level in levels))))
    points = points[rng.random(len(points)) < 0.9] if len(points) > 3 else points
    cell = np.repeat(np.arange(len(points)), rng.integers(1, rng.choice([3, 7, 12]), len(points)))
    y = rng.integers(n_classes, size=len(points))[cell]
    y = np.where(rng.random(len(y)) < rng.choice([0, 0.1, 0.4]), rng.permutation(y), y)
    X, y = points[np.append(cell, [0] * n_classes)], np.append(y, np.arange(n_classes))

    terms = [
        kind(budget, **(_target(rng, levels, n_classes) if targeted else {})) for kind in kinds
    ]
    # Test and added rows lie on the observed values, inside the gaps and beyond both ends.
    X_test = np.array(list(product(*(np.arange(-1, 2 * level, 0.5) for level in levels))))
    grids = [np.append(2.0 * np.arange(level), [-1, 0.4, 1.6, 2 * level]) for level in levels]
    addable = list(product(*(grid.tolist() for grid in grids)))
    if crowded:
        addable = [addable[i] for i in rng.permutation(len(addable))[:9]]
    return X, y, X_test, sum(terms[1:], terms[0]), depth, addable


def _target(rng, levels, n_classes):
    column = int(rng.integers(len(levels)))
    wanted = [0, 2, [0, 4], Between(1, 3), Between(high=0.4)][rng.integers(5)]
    return [
        {"where": {column: wanted}},
        {"label": int(rng.integers(n_classes))},
        {"where": {column: wanted}, "label": int(rng.integers(n_classes))},
        {"where": {0: Between(low=1), len(levels) - 1: [0, 2]}},
    ][rng.integers(4)]


def random_settings(name, seed, y):
    """Return the tree's settings of one of `SETTINGS`, for a case with the labels ``y``."""
    rng = np.random.default_rng([seed, SETTINGS.index(name)])
    weights = rng.permutation([1, [2, 0.3, 1 / 3][seed % 3], 3][: y.max() + 1])
    choices = {
        "leaf": {"min_samples_leaf": int(rng.integers(2, 2 + len(y) // 5 + 1))},
        "split": {"min_samples_split": int(rng.integers(3, 3 + len(y)))},
        "shares": {"min_samples_leaf": rng.uniform(0.05, 0.3), "min_samples_split": rng.random()},
        "entropy": {"criterion": "entropy"},
        "weights": {"class_weight": dict(enumerate(weights.tolist()))},
    }
    if name == "together":
        return choices["leaf"] | choices["entropy"] | choices["weights"]
    return choices.get(name, {})
