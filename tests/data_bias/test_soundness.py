"""No wrong certificate and no false witness, against brute force with scikit-learn."""

import os
from functools import cache

import pytest

from spurious_utils.data_bias import certify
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


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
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
