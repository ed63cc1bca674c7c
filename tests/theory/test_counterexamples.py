"""Each counterexample meets its assumptions and breaks its claim, under every choice of ties."""

from dataclasses import replace
from fractions import Fraction

import pytest

from spurious_utils.theory import (
    BooleanFunction,
    CubeProblem,
    all_functions,
    check_a2,
    check_a3,
    check_a4,
    check_a5,
    difference,
    phi_finite,
)
from tests.theory import oracle

rule = BooleanFunction.from_rule
X1 = rule(lambda x1, x2, x3: x1)
X3 = rule(lambda x1, x2, x3: x3)
PARITY = rule(lambda x1, x2, x3: x1 ^ x2)
EITHER = rule(lambda x1, x2, x3: x2 | x3)
ONE_AT_001 = BooleanFunction("01000000")


def admissible(model, desired, shortcut, source, target):
    """Build a problem, and confirm A2 to A4 with the package and for every choice of ties."""
    problem = CubeProblem(
        desired=desired,
        shortcut=shortcut,
        source=source.split(),
        target=target.split(),
        models=[model, desired, shortcut, desired.complement()],
    )
    assert check_a2(problem) and check_a3(problem) and check_a4(problem)
    f, g = desired.table, shortcut.table
    assert f != g and all(f[x] == g[x] for x in oracle.numbers(problem.source))
    for x in range(8):
        assert not any(oracle.breaks_a3(f, g, x))
        assert not any(any(oracle.breaks_a4(m.table, f, g, x)) for m in problem.models)
    return problem


def a5_verdicts(problem):
    source, target = oracle.numbers(problem.source), oracle.numbers(problem.target)
    choices = oracle.choices(problem.desired.table, source)
    return {not oracle.uncovered(source, target, held) for held in choices} | {
        check_a5(problem).holds
    }


def flippable_shares(problem, model, points):
    """The set of values that c (or q) takes over every choice of ties."""
    points = oracle.numbers(points)
    return {
        oracle.c(model.table, problem.desired.table, points, free)
        for free in oracle.choices(problem.shortcut.table, points)
    }


def printed_active_sets(f, x):
    """Equation (3): the features shared with the farthest input of the same label."""
    shared = [(len(f) - 1) & ~(x ^ z) for z in range(len(f)) if f[z] == f[x]]
    return [mask for mask in shared if mask.bit_count() == min(map(int.bit_count, shared))]


READINGS = {"words": oracle.active, "equation 3": printed_active_sets}
NEVER = BooleanFunction("00000000")


@pytest.fixture(params=READINGS)
def reading(request, monkeypatch):
    """Make the oracle take its active sets from the paper's words, or from its formula."""
    monkeypatch.setattr(oracle, "active", READINGS[request.param])


def test_the_parity_counterexamples_need_the_papers_words(monkeypatch):
    monkeypatch.setattr(oracle, "active", printed_active_sets)
    for model in X1, ONE_AT_001:
        assert any(all(oracle.breaks_a4(model.table, PARITY.table, X3.table, x)) for x in range(8))


def test_the_printed_active_set_need_not_fix_the_label():
    assert printed_active_sets("0111", 0b10) == [0]
    assert oracle.active("0111", 0b10) == [0b10]


def test_the_printed_active_set_gives_a_parity_shortcut_no_c():
    shortcut = rule(lambda x1, x2, x3: x2 ^ x3).table
    assert all(printed_active_sets(shortcut, x) == [0] for x in range(8))
    source = [0b000, 0b101]
    assert oracle.c(shortcut, X1.table, source, dict.fromkeys(source, 0)) == 0
    assert oracle.c(shortcut, X1.table, source, next(oracle.choices(shortcut, source))) == 1


def test_c_can_depend_on_how_ties_are_broken():
    model = rule(lambda x1, x2, x3: x2)
    problem = CubeProblem(
        desired=X1, shortcut=EITHER, source=["111"], target=["100"], models=[model]
    )
    assert flippable_shares(problem, model, problem.source) == {0, 1}
    assert (problem.terms(model).c, problem.terms(X3).c) == (1, 0)
    assert replace(problem, spurious_features=[2, 3]).terms(X3).c == 1


def test_lemma_b1_fails_from_left_to_right(reading):
    model = EITHER
    problem = admissible(model, X1, EITHER, "111", "100")
    assert model("111") == X1("111") == EITHER("111")
    assert (difference(model, X1, "111"), problem.worst_loss(model, "111")) == (1, 0)
    assert len(oracle.active(EITHER.table, 7)) == 2
    assert all(oracle.d(model.table, X1.table, 7, a) for a in oracle.active(X1.table, 7))
    assert not any(oracle.r(model.table, X1.table, 7, b) for b in oracle.active(EITHER.table, 7))


def test_theorem_3_1_fails_under_both_readings(reading):
    breaks_theorem_3_1(EITHER, X1, EITHER, "111", "100", True, 0, 1)
    quarter = Fraction(1, 4)
    breaks_theorem_3_1(NEVER, X1, X3, "000 000 000 101", "101", True, quarter, 1 - quarter)


def test_theorem_3_1_fails_for_a_parity_label():
    breaks_theorem_3_1(X1, PARITY, X3, "000 101", "010 110", False, 0, 1)


def breaks_theorem_3_1(model, desired, shortcut, source, target, a5, source_error, shift):
    problem = admissible(model, desired, shortcut, source, target)
    assert a5_verdicts(problem) == {a5}
    terms = problem.terms(model)
    assert flippable_shares(problem, model, problem.source) == {terms.c} == {0}
    for points, value, expected in [
        (problem.source, terms.source_error, source_error),
        (problem.target, terms.target_error, 1),
    ]:
        assert oracle.error(model.table, desired.table, oracle.numbers(points)) == value == expected
    # c is 0 on every sample, and the sample's error is within φ of the source error.
    assert source_error + 2 * phi_finite(4, 1000) < terms.target_error
    assert problem.core_shift() == shift


def test_theorem_3_2_fails_under_both_readings(reading):
    breaks_theorem_3_2(EITHER, X1, EITHER, "000 111", "111 111", Fraction(1, 2), 0)


def test_theorem_3_2_fails_for_a_parity_label():
    breaks_theorem_3_2(ONE_AT_001, PARITY, X3, "000 110", "110 110", Fraction(1, 2), 0)


def breaks_theorem_3_2(model, desired, shortcut, source, target, c, divergence):
    problem = admissible(model, desired, shortcut, source, target)
    assert a5_verdicts(problem) == {True}
    terms = problem.terms(model)
    assert flippable_shares(problem, model, problem.source) == {terms.c} == {c}
    assert flippable_shares(problem, model, problem.target) == {terms.q} == {0}
    arguments = (
        [m.table for m in problem.models],
        *map(oracle.numbers, (problem.source, problem.target)),
    )
    assert oracle.divergence_8(*arguments) == problem.divergence(one_sided=True) == divergence
    assert oracle.divergence_33(*arguments) == problem.divergence() == divergence
    assert terms.c > problem.divergence() + terms.q


def test_a_spurious_change_can_raise_robust_accuracy_when_active_sets_vary():
    problem = CubeProblem(
        desired=X1,
        shortcut=EITHER,
        source=["000"],
        target=["010"],
        models=[model := BooleanFunction("01001111"), X1.complement()],
    )
    assert problem.core_shift() == 0
    terms = problem.terms(model)
    assert flippable_shares(problem, model, problem.source) == {terms.c} == {1}
    assert flippable_shares(problem, model, problem.target) == {terms.q} == {0}
    assert terms.c > problem.divergence() + terms.q
    assert replace(problem, spurious_features=[2, 3]).terms(model).q == 1


def test_ben_davids_bound_fails_with_the_one_sided_divergence():
    problem = CubeProblem(
        desired=X1, shortcut=X3, source=["000", "101"], target=["001", "100"], models=[X1, X3]
    )
    terms = problem.terms(X3)
    assert oracle.divergence_8([X1.table, X3.table], [0, 5], [1, 4]) == 0
    assert terms.source_error + problem.divergence(one_sided=True) + problem.joint_error() == 0
    assert terms.target_error == problem.divergence() == 1


def test_a4_rules_out_most_models():
    problem = admissible(X1, PARITY, X3, "000", "001")
    allowed = [m.table for m in all_functions(3) if check_a4(replace(problem, models=[m]))]
    assert allowed == [
        m
        for m in oracle.tables(3)
        if not any(any(oracle.breaks_a4(m, PARITY.table, X3.table, x)) for x in range(8))
    ]
    assert len(allowed) < 256 / 2


def test_neither_c_nor_d_is_always_tighter():
    problem = CubeProblem(
        desired=X1,
        shortcut=X3,
        source=["000", "101"],
        target=["000", "001", "100", "101"],
        models=[X1, X3, X1.complement(), X3.complement()],
    )
    assert problem.terms(X1).c == 0
    assert problem.divergence() == problem.terms(X3).target_error == Fraction(1, 2)
    assert problem.terms(X3).c == 1
