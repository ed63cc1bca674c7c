"""The repaired results hold for every model of three bits, and every choice of ties."""

from dataclasses import replace
from itertools import product

import pytest

from spurious_utils.theory import BooleanFunction, all_functions
from tests.theory import oracle

MODELS = oracle.tables(3)


def test_a3_means_that_the_two_functions_depend_on_different_features():
    pairs = oracle.separable_pairs()
    used = {f: oracle.relevant(f) for f in MODELS[1:-1]}
    assert pairs == [(f, g) for f, g in product(used, repeat=2) if not used[f] & used[g]]
    # Some choice of ties satisfies A3 for each of these pairs. So does every other choice.
    assert not any(any(oracle.breaks_a3(f, g, x)) for f, g in pairs for x in range(8))


@pytest.mark.slow
def test_lemma_b1_repaired():
    seen = set()
    for (f, g), x in product(oracle.separable_pairs(), range(8)):
        for a, b, model in product(oracle.active(f, x), oracle.active(g, x), MODELS):
            seen.add((a | b == 0b111, oracle.d(model, f, x, a), oracle.r(model, f, x, b)))
    # (the sets cover every feature, d, r): r ≤ d always, and r = d when they cover.
    assert seen == {(True, 0, 0), (True, 1, 1), (False, 0, 0), (False, 1, 1), (False, 1, 0)}


def test_error_plus_c_is_the_error_on_the_worst_spurious_shift(separable_problems):
    for problem in separable_problems:
        f, source = problem.desired.table, oracle.numbers(problem.source[:3])
        for free in oracle.choices(problem.shortcut.table, source):
            targets = list(product(*(oracle.reach(x, free[x], 8) for x in source)))
            for model in MODELS:
                wrong = [a != b for a, b in zip(model, f, strict=True)]
                worst = max(sum(wrong[z] for z in target) for target in targets)
                bound = oracle.error(model, f, source) + oracle.c(model, f, source, free)
                assert worst == bound * len(source)


def test_core_shift_is_the_least_term_that_repairs_theorem_3_1(separable_problems):
    for problem in separable_problems:
        f = problem.desired.table
        source, target = oracle.numbers(problem.source), oracle.numbers(problem.target)
        free = next(oracle.choices(problem.shortcut.table, source))
        assert problem.core_shift() == max(
            oracle.error(m, f, target) - oracle.error(m, f, source) - oracle.c(m, f, source, free)
            for m in MODELS
        )


@pytest.mark.slow
def test_core_shift_keeps_the_bound_true_without_a3(problems):
    for problem, model in product(problems, all_functions(3)[::15]):
        terms = problem.terms(model)
        assert terms.target_error <= terms.source_error + terms.c + problem.core_shift()


@pytest.mark.slow
def test_theorem_3_2_repaired(separable_problems):
    slacks = []
    for problem, model in product(separable_problems[:30], MODELS):
        f = problem.desired.table
        source, target = oracle.numbers(problem.source), oracle.numbers(problem.target)
        # The smallest class allowed, and the smaller divergence: any other D is no less.
        divergence = oracle.divergence_8([model, oracle.negate(f)], source, target)
        for free in oracle.choices(problem.shortcut.table, source + target):
            c, q = (oracle.c(model, f, points, free) for points in (source, target))
            r_s, r_t = (oracle.robust(model, f, points, free) for points in (source, target))
            slacks.append(divergence + q + (r_t - r_s) - c)
    assert min(slacks) == 0


@pytest.mark.slow
def test_theorem_3_2_with_fixed_spurious_features(problems):
    parity = BooleanFunction("00111100")
    for problem, model in product(problems[:20], all_functions(3)):
        named = replace(
            problem, desired=parity, spurious_features=[3], models=[model, parity.complement()]
        )
        terms = named.terms(model)
        assert terms.c <= named.divergence(one_sided=True) + terms.q + named.core_shift()
        recoloured = replace(named, target=[x[:2] + "1" for x in named.source])
        terms = recoloured.terms(model)
        assert terms.c <= recoloured.divergence(one_sided=True) + terms.q
        assert terms.source_error + terms.c == terms.target_error + terms.q


def test_theorem_3_2_holds_when_the_class_has_every_function(problems):
    for problem in problems[:40]:
        divergence = replace(problem, models=all_functions(3)).divergence()
        gaps = [
            oracle.mean(x == z for x in problem.source)
            - oracle.mean(x == z for x in problem.target)
            for z in {*problem.source, *problem.target}
        ]
        assert divergence == sum(map(abs, gaps)) / 2
        assert all(t.c <= divergence + t.q for t in map(problem.terms, all_functions(3)))


def test_ben_davids_bound(problems):
    slacks = [
        terms.source_error + problem.divergence() + problem.joint_error() - terms.target_error
        for problem in problems
        for terms in map(problem.terms, problem.models)
    ]
    assert min(slacks) == 0
