"""Evidence on the paper's theory: the examples of chapters 2 to 4, computed exactly."""

from dataclasses import replace

from spurious_utils import theory
from spurious_utils.theory import BooleanFunction, CubeProblem
from tools.evidence.common import Figures, require

CUBE = theory.cube_points(3)
FUNCTIONS = theory.all_functions(3)
SHAPE = BooleanFunction.from_rule(lambda x1, x2, x3: x1)
COLOUR = BooleanFunction.from_rule(lambda x1, x2, x3: x3)
EITHER = BooleanFunction.from_rule(lambda x1, x2, x3: x2 | x3)
# The paper's Figure 1: colour follows shape in the source, and is independent of it in the target.
FIGURE_1 = CubeProblem(
    desired=SHAPE,
    shortcut=COLOUR,
    source=["000", "010", "101", "111"],
    target=CUBE,
    models=[SHAPE, COLOUR, SHAPE.complement(), COLOUR.complement()],
)


def figure_1() -> Figures:
    shape, colour = FIGURE_1.terms(SHAPE), FIGURE_1.terms(COLOUR)
    require(shape.source_error == colour.source_error, "the two rules tie on the source")
    require(shape.target_error < colour.target_error, "the colour rule loses on the target")
    return {"shape": shape, "colour": colour}


def active_set() -> Figures:
    x = "010"
    printed = min(sum(map(str.__eq__, z, x)) for z in CUBE if EITHER(z) == EITHER(x))
    needed = len(theory.active_sets(EITHER, x)[0])
    require(printed < needed, "equation (3) keeps too few features")
    return {"printed": printed, "needed": needed}


def probes() -> Figures:
    for model in FUNCTIONS:
        for x in CUBE:
            least = min(theory.difference(model, SHAPE, x), FIGURE_1.worst_loss(model, x))
            require(least >= abs(model(x) - SHAPE(x)), "d and r are at least the plain loss")
    return {"functions": len(FUNCTIONS)}


def invariance() -> Figures:
    reversed_colours = replace(FIGURE_1, target=["001", "011", "100", "110"])
    colours = [sorted(map(COLOUR, points)) for points in (FIGURE_1.source, reversed_colours.target)]
    shape, colour = reversed_colours.terms(SHAPE), reversed_colours.terms(COLOUR)
    require(colours[0] == colours[1], "colour has one distribution in both domains")
    require(colour.source_error < colour.target_error, "an invariant feature can fail")
    require(shape.c == shape.target_error == 0, "a model that ignores the shortcut does not")
    return {"colour": colour}


def objectives() -> Figures:
    def both_probes(model: BooleanFunction) -> float:
        wrong = [
            any(model(z) != SHAPE(x) for z in theory.subcube(x, fixed=held))
            for x in FIGURE_1.source
            for held in ([1, 2], [2, 3])
        ]
        return sum(wrong) / len(FIGURE_1.source)

    require([FIGURE_1.terms(f).c <= both_probes(f) for f in FUNCTIONS], "(16) is an upper bound")
    least = min(map(both_probes, FUNCTIONS))
    require(both_probes(SHAPE) == both_probes(COLOUR) == least, "the two rules tie at its minimum")
    return {"least": f"{least:g}"}


def a4() -> Figures:
    allowed = sum(theory.check_a4(replace(FIGURE_1, models=[f])).holds for f in FUNCTIONS)
    require(allowed < len(FUNCTIONS) / 4, "A4 rules out most functions")
    return {"allowed": allowed, "functions": len(FUNCTIONS)}


def lemma_b1() -> Figures:
    case = _counterexample(source=["111"], target=["100"])
    d, r = theory.difference(EITHER, SHAPE, "111"), case.worst_loss(EITHER, "111")
    require(d > r, "the printed lemma has a counterexample")
    return {"d": d, "r": r}


def theorem_3_1() -> Figures:
    case = _counterexample(source=["111"], target=["100"])
    terms = case.terms(EITHER)
    excess = terms.target_error - terms.source_error - terms.c
    require(0 < excess <= case.core_shift(), "the bound fails as printed, and holds with τ")
    return {"terms": terms}


def one_sided_divergence() -> Figures:
    case = replace(FIGURE_1, models=[SHAPE, COLOUR])
    terms, divergence = case.terms(COLOUR), case.divergence(one_sided=True)
    others = terms.source_error + case.joint_error()
    require(
        others + divergence < terms.target_error <= others + case.divergence(),
        "the bound fails with equation (8), and holds with its absolute value",
    )
    return {"bound": others + divergence, "error": terms.target_error}


def joint_error() -> Figures:
    require(FIGURE_1.joint_error() == 0, "λ is 0 when the class holds the desired function")
    return {}


def theorem_3_2() -> Figures:
    case = _counterexample(source=["000", "111"], target=["111", "111"])
    terms, divergence = case.terms(EITHER), case.divergence()
    require(terms.q == 0, "q is 0")
    require(divergence < terms.c, "the printed theorem has a counterexample")
    for model in FUNCTIONS:
        paired = replace(FIGURE_1, models=[model, SHAPE.complement()])
        found = paired.terms(model)
        require(found.c <= paired.divergence() + found.q, "it holds if only the colour shifts")
    return {"terms": terms, "divergence": divergence}


def identical_samples() -> Figures:
    case = replace(FIGURE_1, target=FIGURE_1.source, models=FUNCTIONS)
    require(case.divergence() == 0, "identical samples have no divergence")
    require([t.c == t.q for t in map(case.terms, FUNCTIONS)], "identical samples have q = c")
    return {"functions": len(FUNCTIONS)}


def tighter_bound() -> Figures:
    shape, colour = FIGURE_1.terms(SHAPE), FIGURE_1.terms(COLOUR)
    divergence = FIGURE_1.divergence()
    require(shape.c < divergence < colour.c, "each bound is the tighter for one model")
    require(colour.q > 0, "the colour rule is right by luck on some of the target")
    return {"shape": shape, "colour": colour, "divergence": divergence}


def _counterexample(*, source: list[str], target: list[str]) -> CubeProblem:
    """The model is the shortcut, x2 or x3. A2 to A5 hold under both readings of equation (3)."""
    models = [EITHER, SHAPE, SHAPE.complement()]
    case = CubeProblem(desired=SHAPE, shortcut=EITHER, source=source, target=target, models=models)
    checks = theory.check_a2, theory.check_a3, theory.check_a4, theory.check_a5
    require([check(case).holds for check in checks], "the counterexample meets A2 to A5")
    return case
