"""The oracle: list every training set in a bias model, and refit scikit-learn on each."""

from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from spurious_utils.data_bias import Between, Fake, Flip, Missing


def allows(term, row):
    """Whether a term's targeting covers a row, given as (features, label)."""
    features, label = row
    if term.label is not None and label not in np.atleast_1d(term.label):
        return False
    for column, wanted in (term.where or {}).items():
        if isinstance(wanted, Between):
            if not wanted.low <= features[column] <= wanted.high:
                return False
        elif features[column] not in np.atleast_1d(wanted):
            return False
    return True


def as_rows(X, y):
    rows = zip(np.asarray(X, dtype=float).tolist(), np.asarray(y).tolist(), strict=True)
    return tuple(sorted((tuple(features), label) for features, label in rows))


def one_change(rows, term, addable, classes):
    if isinstance(term, Missing):
        yield from ((*rows, new) for new in product(addable, classes) if allows(term, new))
        return
    for row in set(rows):
        if allows(term, row):
            at = rows.index(row)
            rest = rows[:at] + rows[at + 1 :]
            if isinstance(term, Fake):
                yield rest
            else:
                yield from ((*rest, (row[0], other)) for other in classes if other != row[1])


def training_sets(X, y, bias, addable):
    """Every set in the bias model whose added rows come from ``addable``."""
    sets, classes = {as_rows(X, y)}, np.unique(y).tolist()
    for kind in (Missing, Flip, Fake):
        for term in (term for term in bias.terms if isinstance(term, kind)):
            for _ in range(term.budget(len(y))):
                sets |= {
                    tuple(sorted(changed))
                    for rows in sets
                    for changed in one_change(rows, term, addable, classes)
                }
    return sorted(sets - {()})


def changeable(X, y, X_test, prediction, bias, depth, addable=(), tie_breaks=3, **settings):
    """For each test row, whether some training set and tie-break predicts another class."""
    X_test, changed = np.asarray(X_test, dtype=np.float32), np.zeros(len(X_test), dtype=bool)
    tree = DecisionTreeClassifier(max_depth=depth, random_state=np.random.RandomState(0))
    tree.set_params(**settings)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for rows in training_sets(X, y, bias, addable):
            features, labels = zip(*rows, strict=True)
            features, labels = np.array(features, dtype=np.float32), np.array(labels)
            # Within one feature, scikit-learn breaks ties the same way under every seed.
            for _ in range(tie_breaks if features.shape[1] > 1 else 1):
                tree.fit(features, labels, check_input=False)
                changed |= tree.predict(X_test, check_input=False) != prediction
    return changed


def assert_witnesses_hold(result, X, y, X_test, **settings):
    """Each witness lies in the bias model, and changes its row's class on a refit."""
    refuted = np.flatnonzero(result.verdict == "refuted")
    for witness in {result.witness(row) for row in refuted}:
        new_X, new_y = witness.apply(X, y)
        tree = DecisionTreeClassifier(max_depth=result.max_depth, random_state=witness.random_state)
        after = tree.set_params(**settings).fit(new_X, new_y).predict(X_test)
        for row in (row for row in refuted if result.witness(row) is witness):
            assert result.prediction[row] != after[row] == witness.prediction
        added = (witness.to_frame().iloc[:, 0] == "add").sum()
        addable = set(map(tuple, np.asarray(new_X)[len(new_y) - added :].tolist()))
        assert as_rows(new_X, new_y) in training_sets(X, y, result.bias, addable)
