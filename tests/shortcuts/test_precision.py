"""No row is called safe because of a solver's tolerance, or of the type that stores a number."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from spurious_utils.shortcuts import Box, Combined, NormBall, Values, audit

NO_SEARCH = {"draws": 0, "steps": 0}


def module(*layers, dtype=torch.float64):
    steps = []
    for weight, bias in layers:
        weight, bias = (torch.tensor(np.array(part), dtype=dtype) for part in (weight, bias))
        steps += [nn.utils.skip_init(nn.Linear, *weight.shape[::-1], dtype=dtype), nn.ReLU()]
        steps[-2].load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(*steps[:-1])


def peak(direction, at, width, gain, height, depth, dtype=torch.float64):
    """A logit of -1, which rises by ``height`` where direction·x = at. ``gain`` cancels out."""
    knots = at + width * np.array([-1, 0, 1])
    slopes = np.array([[1, -2, 1]]) * height / (width * gain)
    first = (gain * np.tile(direction, (3, 1)), -gain * knots)
    middle = [(slopes, [0]), ([[1]], [0])][:depth]
    last = ([[1]] if middle else slopes, [-1])
    return module(first, *middle, last, dtype=dtype)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_planted_peak_is_never_proved_away_at_any_scale(depth, dtype):
    rng, verdicts = np.random.default_rng(depth), []
    for _ in range(40):
        reach, gain = 10 ** rng.uniform(-6, 12, size=2)
        direction = rng.normal(size=rng.integers(1, 4))
        width = reach * 10 ** rng.uniform(-12, -1)
        low = -width * rng.uniform(20, 50) if rng.random() < 0.5 else -reach
        flip = rng.uniform(-5, 5, len(direction)) * width
        model = peak(direction, direction @ flip, width, gain, rng.uniform(1.1, 3), depth, dtype)
        rows = torch.tensor(np.array([flip, low + 0 * flip]), dtype=dtype)
        at_peak, at_row = model(rows)[:, 0].tolist()
        if at_peak > 0 > at_row:
            box = Box(range(len(direction)), low, max(reach, 5 * width))
            verdicts += audit(model, rows[1:], [0], spurious=box, **NO_SEARCH).verdict.tolist()
    assert len(verdicts) > 20 and set(verdicts) == {"flipped", "unknown"}


@pytest.mark.slow
@pytest.mark.parametrize("scale", 10.0 ** np.arange(-6, 13, 3))
@pytest.mark.parametrize("gain", [1e-6, 1, 1e12])
def test_units_alone_cost_no_proof(scale, gain):
    for height, verdict in [(0.9, "safe"), (1.1, "flipped")]:
        model = peak([1.0], 0.3 * scale, 0.1 * scale, gain, height, depth=1)
        report = audit(model, [[0.0]], [0], spurious=Box(0, -scale, scale), **NO_SEARCH)
        assert report.verdict.tolist() == [verdict]


@pytest.mark.parametrize("reach", [1e7, 1e8, 1e10, 1e12])
def test_a_box_too_wide_for_the_solver_is_named_as_the_cause(reach):
    model = peak([1.0], 0.25, 1, 1, height=0.9, depth=1)
    report = audit(model, [[-20.0]], [0], spurious=Box(0, -20, reach))
    assert report.verdict.tolist() == ["unknown"] and "tolerances" in report.notes[0]


def test_sums_that_overflow_prove_nothing():
    # Exactly, class 1 scores twice class 0. In float32 both become infinite near x = 0, and tie.
    tent = [([[1], [-1]], [0, 0]), ([[-1e20, -1e20]], [1e20])]
    model = module(*tent, ([[1e20], [2e20]], [0, 1e36]), dtype=torch.float32)
    assert model(torch.zeros(1, 1)).argmax() == 0
    assert audit(model, [[3.0]], [1], spurious=Box(0, -2, 3), **NO_SEARCH).c_upper == 1


BIG = 2**53


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, torch.tensor])
def test_large_whole_numbers_are_listed_exactly(kind):
    def parity(rows):
        return np.asarray(rows)[:, 0] % 2

    report = audit(parity, kind([[BIG]]), [0], spurious=Values(0, [BIG, BIG + 1]))
    assert np.asarray(report.flipping_inputs).tolist() == [[BIG + 1]]
    assert "outside" in audit(parity, kind([[BIG + 1]]), [1], spurious=Values(0, [BIG])).notes[0]


@pytest.mark.parametrize("spurious", [Values(1, [0.5]), Box(1, 0, 1), NormBall(1, columns=1)])
def test_fractions_in_one_column_leave_a_large_number_in_another_alone(spurious):
    drawn = spurious.draw(np.array([[BIG + 1, 0]]), np.random.default_rng(0))
    assert drawn[0, 0] == BIG + 1 and drawn[0, 1] % 1


def test_a_listed_number_that_no_column_type_holds_is_kept():
    rng, small = np.random.default_rng(0), np.zeros((1, 1), np.int8)
    for X in (small, pd.DataFrame(small)):
        assert np.asarray(Values(0, [BIG + 1]).draw(X, rng)).tolist() == [[BIG + 1]]


def test_a_ball_around_a_rounded_whole_number_proves_nothing():
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    report = audit(model, np.array([[BIG + 1]]), [1], spurious=NormBall(0.5))
    assert report.c_upper == 1 and "float64" in report.notes[0]


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    "spurious",
    [
        NormBall(0.9, columns=0),
        NormBall(0.9, norm=2),
        Box(0, 2048, 2048.9),
        Box(0, 2048.9, 2048.9),
        Values(0, [2048.9]),
        Combined(Values(0, [2048.9]), Box(1, 0, 0)),
    ],
    ids=repr,
)
def test_a_set_finer_than_the_rows_is_searched_in_float64(spurious, kind):
    tree = DecisionTreeClassifier().fit([[2048.0, 0], [2049.0, 0]], [0, 1])
    report = audit(tree, kind(np.array([[2048, 0]], "float16")), [0], spurious=spurious)
    assert report.verdict.tolist() == ["flipped"]
    assert tree.predict(report.flipping_inputs) == 1


def test_float32_rows_are_searched_again_only_if_the_set_needs_it():
    def is_odd(rows):
        return (rows[:, 0] % 2).astype(int)

    X = np.array([[2**24]], "float32")
    assert audit(is_odd, X, [0], spurious=Values(0, [2**24 + 1])).c_lower == 1
    report = audit(is_odd, X, [0], spurious=Values(0, [2**24, 2**24 + 2, 0.1]))
    assert report.c_upper == 0 and not report.notes


@pytest.mark.parametrize("norm", [2, np.inf])
def test_a_float16_module_is_attacked_and_told_why_nothing_is_proved(norm):
    model = module(([[1e-4, 1e-4]], [0]), dtype=torch.float16)
    X = torch.tensor([[-100.0, -100], [-900, -900]])
    report = audit(model, X, [0, 0], spurious=NormBall(300, norm=norm))
    assert report.verdict.tolist() == ["flipped", "unknown"]
    assert all("float16" in note for note in report.notes)
    with pytest.raises(ValueError, match="too large for torch.float16"):
        audit(model, X, [0, 0], spurious=Box(0, 0, 1e6))


@pytest.mark.parametrize("empty", ["nullable", "object"])
def test_pandas_na_is_an_empty_cell(empty):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=99), "age": rng.integers(20, 60, 99).astype(float)})
    y = X["debt"] + X["age"] / 20 > 2
    X.loc[:9, "age"] = np.nan
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
    other = X.convert_dtypes() if empty == "nullable" else X.astype(object)
    for spurious in (Box("debt", -0.2, 0.2), Box("age", 35, 40), Values("age", [pd.NA, 40])):
        if empty == "object" and isinstance(spurious, Values):
            spurious = Values("age", [np.nan, 40])
        expected, found = (audit(tree, table, y, spurious=spurious) for table in (X, other))
        assert np.array_equal(found.verdict, expected.verdict) and found.exact
    assert np.isnan(Values(0, [pd.NA]).draw(np.zeros((1, 1)), rng)).all()


def test_a_row_that_rounding_put_beyond_a_limit_is_still_audited():
    tree, X = DecisionTreeClassifier().fit([[0], [1]], [0, 1]), np.float32([[0.1]])
    assert audit(tree, X, [0], spurious=NormBall(0.05, low=0, high=0.1)).c_upper == 0
    report = audit(tree, X, [0], spurious=NormBall(1e-7, low=0, high=0.1))
    assert report.c_upper == 1 and "float64 failed" in report.notes[0]
