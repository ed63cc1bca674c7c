"""Network verifiers against brute force, and modules that are not what their layers suggest."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import optimize
from sklearn.neural_network import MLPClassifier
from torch import nn
from torch.nn import functional as F
from torchvision import transforms
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms import v2

from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import Box, NormBall, audit
from spurious_utils.shortcuts._verifiers.relu import verifier

NO_SEARCH = {"draws": 0, "steps": 0, "time_limit": np.inf}
GRID = torch.cartesian_prod(*[torch.linspace(-1, 1, 61)] * 2)


@pytest.fixture(autouse=True)
def seeded():
    with generators_restored():
        seed_generators(0)
        yield


def network(*widths):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        nn.init.normal_(layers[-2].weight)
    return nn.Sequential(*layers[:-1])


def predictor(model):
    def predict(X):
        with torch.no_grad():
            scores = model.eval()(torch.as_tensor(X))
        return (scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).long()).numpy()

    return predict


def flips_on_grid(predict, X, y, offsets=None):
    members = X[:, None].repeat(1, len(GRID if offsets is None else offsets), 1)
    members[..., :2] = GRID if offsets is None else members[..., :2] + offsets
    return (predict(members.flatten(0, 1)).reshape(len(X), -1) != y[:, None]).any(axis=1)


def problem(seed, hidden, classes, rows=60):
    torch.manual_seed(seed)
    model, X = (
        network(5, *hidden, classes),
        torch.randn(rows, 5) * torch.tensor([0.4, 0.4, 2, 2, 2]),
    )
    with torch.no_grad():
        model[-1].bias -= model(X).median(0).values + 0.1
    return model, X, predictor(model)(X)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("hidden", "classes"), [((16,), 1), ((24,), 4), ((8, 6), 3), ((5, 5, 5), 2)]
)
def test_a_relu_network_is_exact_over_a_box(seed, hidden, classes, check_report):
    model, X, y = problem(seed, hidden, classes)
    report = audit(model, X, y, spurious=Box([0, 1], -1, 1), **NO_SEARCH)
    predict = predictor(model)
    check_report(report, predict, X, y, flips_on_grid(predict, X, y), exact=False)
    assert report.exact and 0 < report.c_upper < 1
    assert report.flipping_inputs[:, :2].abs().max() <= 1
    assert torch.equal(report.flipping_inputs[:, 2:], X[report.flipped_rows, 2:])


@pytest.mark.parametrize("seed", range(3))
def test_case_splits_and_milp_agree_in_many_dimensions(seed, monkeypatch):
    model, X, y = problem(seed, (14,), 3)
    with_splits = audit(model, X, y, spurious=NormBall(0.5), **NO_SEARCH)
    monkeypatch.setattr(verifier, "split_cases", lambda networks, bounds, deadline: bounds)
    milp_alone = audit(model, X, y, spurious=NormBall(0.5), **NO_SEARCH)
    upper = with_splits.stages["c_upper"]
    assert upper["case splits"] < upper["linear bounds"] and milp_alone.exact
    assert np.array_equal(with_splits.verdict, milp_alone.verdict)


@pytest.mark.parametrize("hidden", [(12,), (8, 8)])
def test_a_euclidean_ball_is_bracketed(hidden, check_report):
    model, X, y = problem(0, hidden, 3, rows=200)
    report = audit(model, X, y, spurious=NormBall(1, norm=2, columns=[0, 1]))
    seen = flips_on_grid(predictor(model), X, y, GRID[GRID.norm(dim=1) <= 1])
    check_report(report, predictor(model), X, y, seen, exact=False)
    assert 0.9 * seen.mean() <= report.c_lower < report.c_upper < 1
    assert (report.flipping_inputs - X[report.flipped_rows]).norm(dim=1).max() < 1 + 1e-6
    assert "Euclidean" in report.notes[0]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("classes", [2, 3])
def test_a_scikit_learn_mlp_is_exact(classes, table, check_report):
    X, y = table[0][:60], table[1][:60].clip(0, classes - 1) * 5
    model = MLPClassifier((8, 4), learning_rate_init=0.03, max_iter=60, random_state=0).fit(X, y)
    report = audit(model, X, y, spurious=Box([0, 1], -1, 1), time_limit=np.inf)
    seen = flips_on_grid(lambda rows: model.predict(rows.numpy()), torch.tensor(X), y)
    check_report(report, model.predict, X, y, seen, exact=False)
    assert report.exact and 0 < report.c_upper < 1 - report.error


def needle(width, deep=False):
    """Predicts class 1 only within ``width`` / 2 of x = 0.3, and is flat further out."""
    model = nn.Sequential(nn.Linear(1, 3), nn.ReLU(), nn.Linear(3, 1)).double()
    knots = torch.tensor([0.3 - width, 0.3, 0.3 + width], dtype=torch.float64)
    weights = torch.tensor([[2.0, -4.0, 2.0]], dtype=torch.float64) / width
    state = [torch.ones(3, 1), -knots, weights, -torch.ones(1)]
    model.load_state_dict(dict(zip(model.state_dict(), state, strict=True)))
    return nn.Sequential(nn.ReLU(), model) if deep else model


@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("width", [1e-2, 1e-3, 1e-5, 1e-7, 1e-9, 1e-12])
def test_a_needle_is_found_or_left_unknown_however_thin(width, deep):
    report = audit(needle(width, deep), [[0.0]], [0], spurious=Box(0, -1, 1), **NO_SEARCH)
    assert report.c_upper == 1
    assert report.c_lower == 1 or width < 1e-3


def test_a_flip_that_only_rounding_causes_is_not_proved_away():
    # Exactly, the logit is x + 1e8 - 1e8 - 0.5 > 0. In float32 the x is lost.
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1))
    for layer, bias in zip(model[::2], [1e8, -1e8, -0.5], strict=True):
        layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([bias])})
    assert model(torch.ones(1, 1)) < 0
    assert audit(model, [[64.0]], [1], spurious=Box(0, 1, 64), **NO_SEARCH).c_lower == 1
    # It is lost in part further up too, so a small exact margin proves nothing there.
    assert audit(model, [[64.0]], [1], spurious=Box(0, 5, 64), **NO_SEARCH).c_upper == 1
    assert audit(model.double(), [[64.0]], [1], spurious=Box(0, 1, 64), **NO_SEARCH).c_upper == 0


@pytest.mark.parametrize("status", [1, 2, 4])
def test_a_solver_that_does_not_finish_proves_nothing(status, monkeypatch):
    model, X, y = problem(0, (8, 6), 3)
    failure = optimize.OptimizeResult(status=status, x=None, fun=None, mip_dual_bound=1.0)
    monkeypatch.setattr(optimize, "milp", lambda *args, **options: failure)
    report = audit(model, X, y, spurious=Box([0, 1], -1, 1), **NO_SEARCH)
    assert report.c_lower < report.c_upper == report.stages.loc["linear bounds", "c_upper"]
    assert ("time_limit" in report.notes[0]) == (status == 1)


@pytest.mark.parametrize("seconds", [0, 1e-9])
def test_without_time_the_open_rows_count_against_the_model(seconds):
    model, X, y = problem(0, (24,), 4)
    report = audit(model, X, y, spurious=Box([0, 1], -1, 1), time_limit=seconds)
    assert report.c_lower < report.c_upper == report.stages.loc["linear bounds", "c_upper"]
    assert "time_limit" in report.notes[0]


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.first, self.last, self.run = nn.Linear(5, 5), nn.Linear(5, 3), forward
        self.norm, self.drop = nn.BatchNorm1d(5), nn.Dropout()
        for value in (
            self.first.weight,
            self.last.weight,
            self.norm.weight,
            self.norm.running_mean,
        ):
            nn.init.normal_(value)

    def forward(self, x):
        return self.run(self, x)


def hooked(hook):
    model = Custom(lambda m, x: m.last(m.first(x).relu()))
    model.first.register_forward_hook(lambda module, inputs, output: hook(output))
    return model


def edits_in_place(m, x):
    hidden = m.first(x)
    hidden[:, 0] = 0
    return m.last(hidden)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Custom(lambda m, x: m.last(F.relu(m.first(x.view(x.size(0), -1)), inplace=True))),
        lambda: Custom(lambda m, x: m.last(m.drop(m.norm(m.first(x)).relu())).log_softmax(1)),
        lambda: Custom(lambda m, x: m.last(m.first((x - torch.arange(5.0)) / -2).relu() * 3 + 1)),
        lambda: Custom(lambda m, x: -1 * (m.first(m.first(x)).relu() @ m.last.weight.T)),
        lambda: Custom(lambda m, x: m.last(m.first(x).relu()).add(99).relu()),
        lambda: hooked(lambda output: output * -2),
    ],
)
def test_a_module_is_read_from_what_it_does(build, check_report):
    model, X = build(), 3 * torch.randn(40, 5)
    predict = predictor(model)
    y = predict(X)
    report = audit(model, X, y, spurious=Box([0, 1], -1, 1), **NO_SEARCH)
    check_report(report, predict, X, y, flips_on_grid(predict, X, y), exact=False)
    assert report.exact and (report.verdict == "safe").any()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Custom(lambda m, x: m.last(m.first(x).relu() + x)),
        lambda: Custom(lambda m, x: m.last(m.first(x).tanh())),
        lambda: Custom(lambda m, x: m.last(x).sigmoid()),
        lambda: Custom(lambda m, x: m.last(x).softmax(0)),
        lambda: Custom(lambda m, x: m.last(x.softmax(1))),
        lambda: Custom(lambda m, x: m.last(x) * (-1 if x.max() > 1e9 else 1)),
        lambda: Custom(lambda m, x: m.last(x) * (-1 if x.tolist()[0][0] == 0.123 else 1)),
        lambda: Custom(lambda m, x: m.last(torch.from_numpy(x.numpy().clip(-99, 99)))),
        lambda: Custom(lambda m, x: m.last(F.dropout(x, 1e-9))),
        lambda: Custom(lambda m, x: m.last(x + torch.randn(5) * 1e-6)),
        lambda: Custom(lambda m, x: m.last(x.half().float())),
        lambda: Custom(lambda m, x: m.last(x.add(1, alpha=2))),
        lambda: Custom(edits_in_place),
        lambda: hooked(lambda output: output.clamp(max=1e9)),
        lambda: nn.Sequential(nn.BatchNorm1d(5, track_running_stats=False), nn.Linear(5, 3)),
        lambda: nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 3, 5), nn.Flatten()),
    ],
)
def test_any_other_module_gets_the_trivial_bound(build):
    model, X = build(), 3 * torch.randn(40, 5)
    report = audit(model, X, predictor(model)(X), spurious=Box(0, 0, 0.1), draws=1, steps=1)
    assert not (report.verdict == "safe").any()
    assert any("trivial" in note for note in report.notes)


def in_band(x: torch.Tensor) -> bool:
    return bool(((x[:, 0] - 0.0333).abs() < 1e-7).any())


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "make_gate",
    [
        lambda: torch.jit.script(in_band),
        lambda: lambda x: in_band(torch.autograd.Variable(x)),
        lambda: lambda x: in_band(torch.Tensor(x)),
        lambda: lambda x: in_band(nn.Parameter(x)),
        lambda: lambda x: in_band(x.as_subclass(torch.Tensor)),
    ],
)
def test_a_branch_on_values_that_were_read_unseen_stops_the_proof(make_gate):
    gate, X = make_gate(), 3 * torch.randn(40, 5)
    model = Custom(lambda m, x: m.last(x) * (-1 if gate(x) else 1))
    member = X.clone().index_fill(1, torch.tensor(0), 0.0333)
    assert (predictor(model)(member) != predictor(model)(X)).mean() > 0.5
    report = audit(model, X, spurious=Box(0, 0, 0.1), draws=1, steps=1)
    assert "safe" not in report.verdict and "trivial" in report.notes[0]


def test_sparse_weights_give_the_trivial_bound():
    model, X = Custom(lambda m, x: x @ m.last.weight.T.to_sparse()), torch.randn(40, 5)
    report = audit(model, X, spurious=Box(0, 0, 0.1), draws=1, steps=0)
    assert "safe" not in report.verdict and "cannot be recorded" in report.notes[0]


def test_reduced_precision_stops_the_proof():
    model, X, y = problem(0, (4,), 2)
    torch.set_float32_matmul_precision("high")
    try:
        report = audit(model, X, y, spurious=Box(0, 0, 0.1))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert "precision" in report.notes[0] and report.bound == 1
    with torch.autocast("cpu"):
        assert "precision" in audit(model, X, y, spurious=Box(0, 0, 0.1)).notes[0]
    report = audit(model.bfloat16(), X, y, spurious=Box(0, 0, 0.1))
    assert "precision" in report.notes[0] and report.bound == 1


def test_the_attack_finds_what_random_draws_miss():
    model, X = network(60, 20, 3), torch.randn(100, 60)
    with torch.inference_mode():
        report = audit(model, X, predictor(model)(X), spurious=NormBall(0.1), time_limit=0)
    lower = report.stages["c_lower"]
    assert lower["attack"] > 2 * lower["random draws"] > 0
    assert lower["attack"] > 0.9 * lower["linear bounds"]


MEAN, STD = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))


def frozen(norm):
    norm.running_mean[:], norm.running_var[:] = torch.tensor(
        [MEAN.ravel().tolist(), (STD.ravel() ** 2 - norm.eps).tolist()]
    )
    return norm.requires_grad_(False)


@pytest.mark.parametrize(
    "normalise",
    [
        transforms.Normalize(MEAN.ravel().tolist(), STD.ravel().tolist()),
        v2.Normalize(MEAN.ravel().tolist(), STD.ravel().tolist()),
        frozen(nn.BatchNorm2d(3)),
        frozen(FrozenBatchNorm2d(3)),
    ],
)
def test_normalising_in_the_model_or_in_the_set_gives_the_same_audit(normalise):
    head = nn.Sequential(nn.Flatten(), network(48, 6, 3))
    pixels = (1.4 * torch.rand(40, 3, 4, 4) - 0.2).clip(0, 1)
    inputs = normalise.eval()(pixels)
    y = predictor(head)(inputs)
    limits = {"low": -MEAN / STD, "high": (1 - MEAN) / STD}
    corner = np.arange(16).reshape(4, 4) == 0
    for on_pixels, on_inputs in [
        (NormBall(0.03, low=0, high=1), NormBall(0.03 / STD, **limits)),
        (Box(corner, 0, 1), Box(corner, **limits)),
    ]:
        inside = audit(nn.Sequential(normalise, head), pixels, y, spurious=on_pixels)
        outside = audit(head, inputs, y, spurious=on_inputs)
        assert inside.exact and 0 < inside.c_upper < 1
        assert np.array_equal(inside.verdict, outside.verdict)


@pytest.mark.parametrize(
    "pack",
    [
        lambda scores, hidden: (scores, hidden),
        lambda scores, hidden: {"logits": scores, "probabilities": scores.softmax(1)},
        lambda scores, hidden: SimpleNamespace(hidden=hidden, logits=scores),
    ],
)
def test_the_scores_are_found_among_other_outputs(pack):
    model = Custom(lambda m, x: pack(m.last(hidden := m.first(x).relu()), hidden))
    X, plain = 3 * torch.randn(40, 5), nn.Sequential(model.first, nn.ReLU(), model.last)
    y, box = predictor(plain)(X), Box([0, 1], -1, 1)
    found, expected = (audit(each, X, y, spurious=box) for each in (model, plain))
    assert found.exact and np.array_equal(found.verdict, expected.verdict)


@pytest.mark.parametrize(("classes", "squash"), [(1, nn.Sigmoid()), (3, nn.Softmax(1))])
def test_a_final_sigmoid_or_softmax_changes_no_verdict(classes, squash):
    (model, X, y), box = problem(0, (8,), classes), Box([0, 1], -1, 1)
    found, expected = (audit(m, X, y, spurious=box) for m in (nn.Sequential(model, squash), model))
    assert found.exact and np.array_equal(found.verdict, expected.verdict)
