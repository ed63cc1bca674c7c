"""Random cases, with what the package says of them and what brute force does."""

from functools import cache

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from spurious_utils.data_bias import certify
from tests.data_bias.brute_force import changeable
from tests.data_bias.random_cases import random_case, random_settings


def certified(kind, setting, seed, **options):
    """Return the result for a random case, and the mask of its certified rows."""
    X, y, X_test, bias, depth, _ = random_case(kind, seed)
    tree = DecisionTreeClassifier(max_depth=depth, **random_settings(setting, seed, y))
    result = certify(X, y, X_test, bias=bias, learner=tree, progress=False, **options)
    return result, result.verdict == "certified"


@cache
def oracle(kind, setting, seed):
    """Mark the test rows of a random case whose prediction some training set changes."""
    X, y, X_test, bias, depth, addable = random_case(kind, seed)
    settings = random_settings(setting, seed, y)
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0, **settings)
    prediction = tree.fit(X, y).predict(np.asarray(X_test))
    return changeable(X, y, X_test, prediction, bias, depth, addable, 2, **settings)
