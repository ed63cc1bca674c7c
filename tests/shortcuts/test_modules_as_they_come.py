"""Torch modules and tables as people have them give the plain module's answer, or a clear error."""

import copy
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from spurious_utils.shortcuts import Box, Values, audit, divergence

X = np.random.default_rng(0).integers(-8, 9, size=(80, 3)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)
WEIGHTS = [1, 0.5, 0.25]
LOGIT = X @ WEIGHTS + 0.125
TABLE = pd.DataFrame(X, columns=["debt", "age", "kin"])
LISTED, RANGED = Values(1, [-4, 4]), Box(1, -4, 4)
# Column 1 adds from -2 to 2 to the logit.
WORST = LOGIT - X[:, 1] / 2 + np.where(Y, -2, 2)
TRUTH = np.select([(LOGIT > 0) != Y, (WORST > 0) != Y], ["wrong", "flipped"], "safe").tolist()


def linear(outputs=2):
    layer = nn.utils.skip_init(nn.Linear, 3, outputs)
    state = {"weight": [[0, 0, 0], WEIGHTS], "bias": [0, 0.125]}
    layer.load_state_dict({name: torch.tensor(value[-outputs:]) for name, value in state.items()})
    return layer


class Then(nn.Module):
    def __init__(self, first, finish):
        super().__init__()
        self.first, self.finish = first, finish

    def forward(self, x):
        return self.finish(self.first(x))


PACKINGS = {
    "dict": lambda scores: {"hidden": 2 * scores, "logits": scores},
    "tuple": lambda scores: (scores, -scores),
    "named tuple": lambda scores: namedtuple("Output", "loss logits")(None, scores),
    "object": lambda scores: SimpleNamespace(logits=scores),
}
MODULES = {name: Then(linear(), pack) for name, pack in PACKINGS.items()} | {
    "sigmoid": nn.Sequential(linear(1), nn.Sigmoid()),
    "squeezed sigmoid": Then(linear(1), lambda logit: logit.sigmoid().squeeze()),
    "sigmoid in a dict": Then(linear(1), lambda logit: {"p": torch.sigmoid(logit)}),
    "softmax": nn.Sequential(linear(), nn.Softmax(1)),
    "float16": linear().half(),
    "bfloat16": linear().bfloat16(),
}


@pytest.mark.parametrize("kind", MODULES)
def test_each_kind_of_output_gives_the_worked_answer(kind):
    assert audit(MODULES[kind], X, Y, spurious=LISTED).verdict.tolist() == TRUTH
    ranged = audit(MODULES[kind], X, Y, spurious=RANGED).verdict
    assert np.char.replace(ranged, "unknown", "safe").tolist() == TRUTH


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_function_may_hand_on_a_modules_output(pack):
    report = audit(lambda rows: pack(linear()(torch.tensor(rows))), X, Y, spurious=LISTED)
    assert report.verdict.tolist() == TRUTH


def test_a_frozen_batch_norm_keeps_its_mode_and_its_statistics():
    model = nn.Sequential(nn.BatchNorm1d(3, eps=1e-12).requires_grad_(False), linear())
    model[0].eval()
    before = copy.deepcopy(model.state_dict())
    assert audit(model, X, Y, spurious=RANGED).verdict.tolist() == TRUTH
    assert [model.training, model[0].training] == [True, False]
    assert all(before[name].equal(value) for name, value in model.state_dict().items())


def test_a_batch_norm_without_statistics_is_named():
    model = nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False), linear())
    with pytest.raises(ValueError, match="track_running_stats"):
        audit(model, X, Y, spurious=LISTED)


def test_the_advice_about_an_ambiguous_output_helps():
    small = X / 100 + 0.3
    with pytest.raises(ValueError, match=r"Return two scores for each row: \(0, logit\)"):
        audit(linear(1), small, spurious=RANGED)
    assert audit(linear(2), small, spurious=RANGED).c_lower == 1


def test_labels_that_the_model_does_not_know_are_pointed_out():
    report = audit(LogisticRegression().fit(X, Y), X, 2 * Y - 1, spurious=Box(1, -8, 8))
    assert report.notes[0].startswith("The labels [-1] are not among the model's classes")


def test_float16_that_overflows_is_named():
    with pytest.raises(ValueError, match="80000.*too large.*float16"):
        audit(linear().half(), X * 1e4, Y, spurious=LISTED)
    with pytest.raises(ValueError, match="not finite in float16"):
        audit(linear().half(), X, Y, spurious=Values(1, [1e5]))


def test_a_modules_columns_are_matched_by_name():
    model, shuffled = linear(), TABLE[["kin", "debt", "age"]]
    model.feature_names_in_ = list(TABLE)
    for wrapped in (model, nn.Sequential(model, nn.Softmax(1))):
        assert audit(wrapped, shuffled, Y, spurious=Box("age", -4, 4)).verdict.tolist() == TRUTH
    assert audit(model, pd.DataFrame(X), Y, spurious=RANGED).verdict.tolist() == TRUTH
    with pytest.raises(ValueError, match="Name the spurious columns"):
        audit(model, shuffled, Y, spurious=RANGED)
    with pytest.raises(ValueError, match=r"lacks \['kin'\]"):
        audit(model, TABLE.drop(columns="kin"), Y, spurious=RANGED)


def test_a_module_names_the_cell_that_it_cannot_take():
    gappy = TABLE.convert_dtypes()
    assert audit(linear(), gappy, Y, spurious=RANGED).verdict.tolist() == TRUTH
    gappy.loc[7, "kin"] = pd.NA
    for rows in (gappy, gappy.astype(object), gappy.to_numpy()):
        with pytest.raises(ValueError, match="missing.*row 7"):
            audit(linear(), rows, Y, spurious=RANGED)
    with pytest.raises(ValueError, match="'kin' of X must hold numbers"):
        audit(linear(), TABLE.assign(kin="aunt"), Y, spurious=RANGED)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["age", "kin"])
def test_pandas_na_is_a_gap_like_any_other(column):
    plain = TABLE.astype(float)
    plain.loc[:9, column] = np.nan
    nullable, labels = plain.convert_dtypes(), LOGIT > 0
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(nullable, labels)
    for spurious in (Box("age", -4, 4), Values("age", [pd.NA, 4])):
        found, expected = (audit(tree, t, labels, spurious=spurious) for t in (nullable, plain))
        assert found.exact and found.verdict.tolist() == expected.verdict.tolist()
    shifted = nullable.assign(debt=nullable["debt"] + 5)
    assert divergence(nullable, shifted) == divergence(plain, shifted.astype(float)) > 0


def test_the_divergence_takes_any_precision():
    half = torch.tensor(X).half()
    assert divergence(half, half.bfloat16() + 5) == divergence(X, X + 5)
    assert divergence(half, X.astype(float) + 1e60) == 1


@pytest.mark.parametrize("rows", range(70, 80))
def test_the_guarantee_is_rounded_up_wherever_it_is_shown(rows):
    model = LogisticRegression().fit(X, Y)
    report = audit(model, X[:rows], Y[:rows], spurious=RANGED, delta=0.1)
    printed = next(line.split()[1] for line in repr(report).split("\n") if line[:5] == "bound")
    assert 0 <= float(printed) - report.bound < 0.001
    assert f"at least 0.9, the error is at most {printed} " in repr(report)
    assert "choosing it or the spurious set" in repr(report)
    assert report.plot(Figure().subplots()).axes[0].texts[0].get_text() == printed
