"""Each bound on its own, against scores computed directly, on larger counts than brute force."""

import numpy as np
import pytest
from scipy.stats import entropy

from spurious_utils.data_bias import Fake, Flip, Missing
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias._problem.training_set import read_training_set
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.bins import Bins
from spurious_utils.data_bias._tree.learner import Tree
from spurious_utils.data_bias._tree.nodes import Problem
from spurious_utils.data_bias._tree.proof.contest import STANDS, UNTRIED, fight, open_contest
from spurious_utils.data_bias._tree.proof.intervals import score_range
from spurious_utils.data_bias._tree.rules import ADD, FLIP, REMOVE, Impurity

KINDS = np.array([ADD, FLIP, REMOVE])
IMPURITIES = pytest.mark.parametrize(
    ("by_entropy", "weighted"), [(False, False), (False, True), (True, False), (True, True)]
)


def score(counts, measure):
    masses = counts * measure.weights
    if not masses.any():
        return 0
    shares = masses / masses.sum()
    return masses.sum() * (entropy(shares) if measure.criterion else 1 - shares @ shares)


def random_impurity(by_entropy, weighted, n_classes, rng):
    weights = rng.uniform(0.05, 1, n_classes) if weighted else np.ones(n_classes)
    return Impurity(int(by_entropy), weights / weights.max())


@pytest.mark.slow
@IMPURITIES
def test_tangents_chords_and_intervals_enclose_every_changed_side(by_entropy, weighted):
    rng = np.random.default_rng([by_entropy, weighted])
    for _ in range(400):
        n_classes = rng.integers(2, 5)
        measure = random_impurity(by_entropy, weighted, n_classes, rng)
        counts = rng.integers(rng.choice([3, 12, 90]), size=n_classes).astype(float)
        budgets = rng.integers(1, 9, size=3) * (rng.random(3) < 0.5)
        room = np.minimum([np.full(n_classes, 9), counts, counts], budgets[:, None])
        allowance = np.c_[room, np.minimum(room.sum(axis=1), budgets)].astype(np.int64)
        below, above = np.empty((4, n_classes)), np.empty(n_classes)
        floor = impurity.chords(counts, measure, KINDS, allowance, below)
        height = impurity.tangent(counts, measure, budgets.sum(), rng.choice([0, 5]), above)
        lower, upper = score_range(counts, measure, KINDS, allowance, np.empty((2, n_classes)))

        # Bounds are tightest where the changes are alike, so each move mostly takes one class.
        after, untouched = counts.copy(), counts.copy()
        for kind, budget in zip(KINDS, budgets, strict=True):
            for old, new in rng.permuted([range(n_classes)] * 2, axis=1)[:, :2]:
                rows = budget if kind == ADD else min(budget, untouched[old])
                rows = rows if rng.random() < 0.7 else rng.integers(rows + 1)
                budget -= rows
                after[old] += rows if kind == ADD else -rows
                untouched[old] -= rows * (kind != ADD)
                after[new] += rows * (kind == FLIP)
                slopes = below[impurity.ADDED, old], below[impurity.REMOVED, old]
                flip = below[impurity.FLIPPED_FROM, old] + below[impurity.FLIPPED_TO, new]
                floor += rows * {ADD: slopes[0], FLIP: flip, REMOVE: slopes[1]}[kind]
        actual = score(after, measure)
        assert impurity.score(after, measure) == pytest.approx(actual, abs=1e-9)
        assert max(floor, lower) - 1e-9 <= actual
        assert actual <= min(height + above @ (after - counts), upper) + 1e-9
        one_more = score(after + np.eye(n_classes)[rng.integers(n_classes)], measure)
        assert -1e-9 <= one_more - actual <= impurity.largest_step(after.sum() + 1, by_entropy)


@IMPURITIES
def test_secants_lie_below_the_score_and_touch_it_at_the_ends(by_entropy, weighted):
    rng = np.random.default_rng([by_entropy, weighted])
    for n_classes in [2, 3, 5] * 20:
        measure = random_impurity(by_entropy, weighted, n_classes, rng)
        counts = rng.integers(6, size=n_classes) + np.eye(n_classes)[0]
        shares = counts * measure.weights / (counts @ measure.weights)
        least, greatest = (shares + rng.random((2, n_classes)) * [[-0.2], [0.2]]).clip(0, 1)
        actual = score(counts, measure)
        assert impurity.secants(least, greatest, measure) @ counts <= actual + 1e-9
        assert impurity.secants(shares, greatest, measure) @ counts == pytest.approx(actual)


def concentrated_change(X, y, budgets, n_classes, rng):
    """Spend each budget on two clumps of like rows. Return the rows, old and new classes, moves."""
    changes, free = [], np.ones(len(y), dtype=bool)
    for kind, budget in zip(KINDS, budgets, strict=True):
        first = rng.integers(budget + 1)
        for count in (first, budget - first):
            centre, new = rng.integers(len(y)), rng.integers(n_classes)
            if kind == ADD:
                changes += [(rng.integers(-1, 5, size=X.shape[1]), None, new, kind)] * count
                continue
            distance = np.abs(X - X[centre]).sum(axis=1) + 9 * (y != y[centre]) + 99 * ~free
            for row in np.argsort(distance)[:count]:
                free[row] = False
                if kind == REMOVE or new != y[row]:
                    changes.append((X[row], y[row], new if kind == FLIP else None, kind))
    return changes


@pytest.mark.slow
@IMPURITIES
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_winning_cut_stands_and_its_sides_keep_to_what_they_are_handed(
    n_classes, by_entropy, weighted
):
    rng = np.random.default_rng([n_classes, by_entropy, weighted])
    measure, shrunk, upsets = random_impurity(by_entropy, weighted, n_classes, rng), 0, 0
    for budgets in [(9, 0, 0), (0, 6, 0), (0, 0, 12), (3, 2, 4)]:
        X = rng.binomial(3, 0.4, size=(120, 3))
        y = (X[:, :2].sum(axis=1) + rng.integers(3, size=120)) * n_classes // 8 % n_classes
        y[:n_classes] = range(n_classes)
        train = read_training_set(X, y)
        moves = spell_out(Missing(budgets[0]) + Flip(budgets[1]) + Fake(budgets[2]), train)
        weights = tuple(measure.weights) if weighted else None
        tree = Tree(1, criterion="entropy" if by_entropy else "gini", weights=weights)
        problem = Problem(tree, Bins(train), moves)
        contest = open_contest(problem, problem.root, problem.allowance)
        tried = np.flatnonzero(contest.status == UNTRIED)
        room = contest.handed[tried]
        while len(untried := np.flatnonzero(contest.status == UNTRIED)):
            fight(problem.rules, contest, untried)
        shrunk += (contest.handed[tried] < room)[contest.status[tried] == STANDS].sum()
        standing = {
            (cut["feature"], cut["low"]): at
            for at, cut in enumerate(contest.cuts)
            if contest.status[at] == STANDS
        }
        splits = [(feature, low) for feature in range(3) for low in np.unique(X[:, feature])[:-1]]
        for _ in range(25):
            changes = concentrated_change(X, y, budgets, n_classes, rng)
            outcomes = [changed_split(X, y, changes, *split, measure) for split in splits]
            winner = np.argmin([value for value, _ in outcomes])
            at, spent = standing[splits[winner]], outcomes[winner][1]
            assert (spent[:, problem.rules.kinds] <= contest.handed[at]).all()
            upsets += at > 0
    assert shrunk and upsets


def changed_split(X, y, changes, feature, low, measure):
    """Return a split's score after some changes, and side × kind × (class + 1) of those."""
    n_classes, right = len(measure.weights), X[:, feature] > low
    counts = np.array([np.bincount(y[side], minlength=n_classes) for side in (~right, right)])
    spent = np.zeros((2, 3, n_classes + 1))
    for row, old, new, kind in changes:
        side = int(row[feature] > low)
        spent[side, kind, [new if old is None else old, -1]] += 1
        for label, sign in ((old, -1), (new, 1)):
            if label is not None:
                counts[side, label] += sign
    return sum(score(side, measure) for side in counts), spent
