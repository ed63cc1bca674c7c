"""Each bound on its own, against scores computed directly, on larger counts than brute force."""

import numpy as np
import pytest

from spurious_utils.data_bias import Fake, Flip, Missing
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias._problem.training_set import read_training_set
from spurious_utils.data_bias._tree.impurity import secants
from spurious_utils.data_bias._tree.learner import Tree
from spurious_utils.data_bias._tree.nodes import Bins, Problem
from spurious_utils.data_bias._tree.proof.duels import choose_references, least_lead
from spurious_utils.data_bias._tree.proof.intervals import score_range


def score(y):
    shares = np.bincount(y) / max(len(y), 1)
    return len(y) * (shares * (1 - shares)).sum()


def split_score(X, y, cut):
    left = X[:, cut.feature] <= cut.low
    return score(y[left]) + score(y[~left])


def concentrated_change(X, y, budgets, n_classes, rng):
    """Spend each budget on rows that are alike, which is where the bounds are tight."""
    added, flips, fakes = budgets
    X = np.vstack([X, np.tile(rng.integers(-1, 5, size=X.shape[1]), (added, 1))])
    y = np.append(y, np.full(added, rng.integers(n_classes)))

    def alike(count):
        centre = rng.integers(len(y))
        return np.argsort(np.abs(X - X[centre]).sum(axis=1) + 9 * (y != y[centre]))[:count]

    y[alike(flips)] = rng.integers(n_classes)
    gone = alike(fakes)
    return np.delete(X, gone, axis=0), np.delete(y, gone)


@pytest.mark.parametrize("budgets", [(9, 0, 0), (0, 7, 0), (0, 0, 12), (4, 3, 5), (0, 30, 30)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_intervals_and_duels_hold_under_large_changes(budgets, n_classes):
    rng = np.random.default_rng([n_classes, *budgets])
    X = rng.binomial(3, 0.3, size=(120, 2))
    y = (X[:, 0] + (rng.random(120) < 0.3) * rng.integers(n_classes, size=120)) % n_classes
    train = read_training_set(X, y)
    bias = Missing(budgets[0]) + Flip(budgets[1]) + Fake(budgets[2])
    node = Problem(Tree(1), Bins(train), spell_out(bias, train)).root()
    cuts = node.cuts()
    lower, upper, _ = score_range(cuts.counts, node.problem.moves, node.room(cuts))
    reference = choose_references(node, cuts)[0]
    lead = least_lead(cuts, reference)
    for _ in range(150):
        changed = concentrated_change(X, y, budgets, n_classes, rng)
        scores = np.array([split_score(*changed, cuts[i]) for i in range(len(cuts))])
        assert (lower - 1e-9 <= scores).all() and (scores <= upper + 1e-9).all()
        assert (lead - 1e-9 <= scores - split_score(*changed, reference.cut)).all()


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_secants_lie_below_the_score_and_touch_it_at_the_ends(n_classes):
    rng = np.random.default_rng(n_classes)
    for _ in range(50):
        y = np.append(np.arange(n_classes), rng.integers(n_classes, size=20))
        counts = np.bincount(y)[None]
        shares, slack = counts / len(y), rng.random((2, 1, n_classes)) / 5
        assert (secants(shares - slack[0], shares + slack[1]) * counts).sum() <= score(y)
        assert (secants(shares, shares + slack[1]) * counts).sum() == pytest.approx(score(y))
