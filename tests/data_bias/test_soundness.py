"""No wrong certificate and no false witness, against brute force with scikit-learn."""

import os
from functools import cache

import numpy as np
import pytest

from spurious_utils.data_bias import certify
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.proof import duels, intervals, walk
from tests.data_bias.brute_force import assert_witnesses_hold, changeable
from tests.data_bias.random_cases import KINDS, random_case

pytestmark = pytest.mark.filterwarnings("ignore:The work limit", "ignore:.*matches no training row")
# Six seeds meet every depth, with and without targeting, with two and with three classes.
SEEDS = range(int(os.environ.get("TREE_SEEDS", 6)))


def certified(case, **options):
    X, y, X_test, bias, depth, _ = case
    result = certify(X, y, X_test, bias=bias, max_depth=depth, progress=False, **options)
    return result, result.verdict == "certified"


@cache
def oracle(kind, seed):
    X, y, X_test, bias, depth, addable = case = random_case(kind, seed)
    prediction = certified(case, refute=False)[0].prediction
    return changeable(X, y, X_test, prediction, bias, depth, addable)


@pytest.fixture(autouse=True)
def screen_even_a_few_cuts(monkeypatch):
    """Tiny tables would never reach the bounds that the package keeps for crowded nodes."""
    monkeypatch.setattr(walk, "_FEW_CUTS", 0)
    monkeypatch.setattr(walk, "_MANY_CUTS", 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_verdicts_agree_with_every_training_set(kind):
    seen = set()
    for seed in SEEDS:
        case = random_case(kind, seed)
        _, by_intervals = certified(case, method="interval", refute=False)
        _, by_duels = certified(case, refute=False, work_limit=120)
        _, by_all_duels = certified(case, refute=False)
        result, by_search = certified(case, work_limit=120)
        assert not ((by_intervals | by_all_duels | by_search) & oracle(kind, seed)).any(), seed
        assert (by_intervals <= by_all_duels).all(), seed
        assert (by_duels <= by_search).all(), seed
        assert_witnesses_hold(result, *case[:3])
        seen |= set(result.verdict)
    assert {"certified", "refuted"} <= seen


def test_a_branch_whose_rows_were_settled_while_it_waited_is_skipped():
    case = random_case("missing", 11)
    result, by_search = certified(case, work_limit=120)
    assert not (by_search & oracle("missing", 11)).any()
    assert_witnesses_hold(result, *case[:3])


def loosen_duels(patch):
    gain = duels._most_gain
    patch.setattr(duels, "_most_gain", lambda *arguments: 0.5 * gain(*arguments))


def loosen_intervals(patch):
    def narrowed(counts, moves, rooms, real=intervals.score_range):
        lower, upper, stays = real(counts, moves, rooms)
        return lower + 0.45 * (upper - lower), upper - 0.45 * (upper - lower), stays

    patch.setattr(intervals, "score_range", narrowed)


def loosen_leaves(patch):
    real = walk.can_overtake
    patch.setattr(walk, "can_overtake", lambda counts, _, __, method: real(counts, [], [], method))


def loosen_secants(patch):
    real = impurity.secants
    patch.setattr(impurity, "secants", lambda *ranges: real(*ranges) + 0.05)


@pytest.mark.parametrize(
    ("loosen", "options"),
    [
        (loosen_duels, {"refute": False}),
        (loosen_intervals, {"refute": False, "method": "interval"}),
        (loosen_leaves, {"refute": False}),
        (loosen_secants, {"work_limit": 120}),
    ],
)
@pytest.mark.slow
def test_the_oracle_catches_a_loosened_bound(monkeypatch, loosen, options):
    cases = [(kind, seed) for kind in ("flip", "fake", "flip+fake", "missing") for seed in SEEDS]
    loosen(monkeypatch)
    assert any(
        (certified(random_case(*case), **options)[1] & oracle(*case)).any() for case in cases
    )


def test_a_witness_against_a_certificate_is_an_error_not_a_result(monkeypatch):
    X, y, X_test, bias, depth, _ = case = random_case("flip", 0)
    refuted = np.flatnonzero(certified(case)[0].verdict == "refuted")
    real = walk.Walk.threats

    def overlook_one_row(self, problem):
        for threat in real(self, problem):
            if len(rows := np.setdiff1d(threat.rows, refuted[0])):
                yield walk.Threat(threat.path, rows, threat.label, threat.rival, threat.outvotes)

    monkeypatch.setattr(walk.Walk, "threats", overlook_one_row)
    with pytest.raises(RuntimeError, match="contradicts a certificate"):
        certify(X, y, X_test, bias=bias, max_depth=depth)
