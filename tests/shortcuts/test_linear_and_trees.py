"""The exact verifiers against brute force. The search is off, so they must find every flip."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn import linear_model, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from spurious_utils.shortcuts import Box, NormBall, Values, audit

NO_SEARCH = {"draws": 0, "steps": 0}


def flips_on_grid(model, X, y, columns, grids):
    points = np.array(list(itertools.product(*grids)))
    members = np.repeat(X, len(points), axis=0)
    members[:, columns] = np.tile(points, (len(X), 1))
    return (model.predict(members).reshape(len(X), -1) != y[:, None]).any(axis=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LinearSVC(),
        LinearDiscriminantAnalysis(),
        linear_model.RidgeClassifier(),
        linear_model.Perceptron(),
        linear_model.SGDClassifier(random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(with_mean=False), "passthrough", LogisticRegression()),
        make_pipeline(preprocessing.MinMaxScaler((-2, 5)), LogisticRegression()),
        make_pipeline(preprocessing.RobustScaler(), preprocessing.MaxAbsScaler(), LinearSVC()),
        GridSearchCV(make_pipeline(SimpleImputer(), LinearSVC()), {"linearsvc__C": [1, 2]}, cv=2),
    ],
)
def test_a_linear_model_is_worst_at_a_corner(model, classes, table, check_report):
    X, y = table[0] * 3 + 10, np.array(["b", "c", "a"])[table[1].clip(0, classes - 1)]
    model.fit(X, y)
    report = audit(model, X, y, spurious=Box([4, 0, 2], 9, [10, 11, 12]), **NO_SEARCH)
    truth = flips_on_grid(model, X, y, [4, 0, 2], [(9, 10), (9, 11), (9, 12)])
    check_report(report, model.predict, X, y, truth)
    assert 0 < report.c_upper < 1 - report.error


def test_a_linear_kernel_is_exact_for_two_classes_only(table, check_report):
    X, y = table
    model, box = SVC(kernel="linear").fit(X, y > 0), Box([0, 1], -1, 1)
    truth = flips_on_grid(model, X, y > 0, [0, 1], [(-1, 1)] * 2)
    check_report(audit(model, X, y > 0, spurious=box), model.predict, X, y > 0, truth)
    assert not (audit(model.fit(X, y), X, y, spurious=box).verdict == "safe").any()


def test_a_linear_model_over_a_clipped_euclidean_ball(table, check_report):
    X, y = table[0][:60].clip(-1, 1), table[1][:60] > 0
    model = LogisticRegression().fit(X, y)
    report = audit(model, X, y, spurious=NormBall(0.9, norm=2, low=-1, high=1), **NO_SEARCH)

    def worst_margin(x, sign):
        inside = {"type": "ineq", "fun": lambda z: 0.81 - ((z - x) ** 2).sum()}
        return minimize(
            lambda z: sign * (z @ model.coef_[0] + model.intercept_[0]),
            x,
            bounds=[(-1, 1)] * 5,
            constraints=inside,
        ).fun

    truth = np.array([worst_margin(*row) < 0 for row in zip(X, 2 * y - 1, strict=True)])
    check_report(report, model.predict, X, y, truth)
    moves = report.flipping_inputs - X[report.flipped_rows]
    assert np.linalg.norm(moves, axis=1).max() < 0.9 + 1e-12
    assert abs(report.flipping_inputs).max() <= 1 and 0 < report.c_upper < 1 - report.error


def test_a_tie_is_never_called_safe_for_the_class_that_loses_it():
    model = LogisticRegression().fit([[0, 0], [1, 1]], [0, 1])
    model.coef_, model.intercept_ = np.array([[1.0, -1.0]]), np.zeros(1)
    X = np.array([[1.0, 0.0]])
    assert audit(model, X, [1], spurious=Box([0, 1], [1, 0], [2, 1]), **NO_SEARCH).c_lower == 1
    report = audit(model, X[:, ::-1], [0], spurious=Box([0, 1], [0, 1], [1, 2]), **NO_SEARCH)
    assert report.verdict.tolist() == ["unknown"] and "rounding" in report.notes[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_matches_a_grid_that_meets_every_cell(seed, check_report):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 7, size=(120, 4)).astype([np.float64, np.float32][seed % 2])
    y = (X.sum(axis=1) + rng.integers(0, 3, 120)).astype(int) // 4 % 3
    X[rng.random(X.shape) < 0.05 * (seed % 3)] = np.nan
    tree = DecisionTreeClassifier(max_depth=2 + seed % 6, random_state=0)
    model = (make_pipeline(StandardScaler(), tree) if seed % 4 > 1 else tree).fit(X, y)
    # Thresholds are multiples of 0.5, and so are the box's ends.
    low = rng.integers(0, 8, size=2) / 2
    high = low + rng.integers(0, 5, size=2) / 2
    report = audit(model, X, y, spurious=Box([3, 1], low, high), **NO_SEARCH)
    grids = [np.arange(a, b + 0.1, 0.25) for a, b in zip(low, high, strict=True)]
    check_report(report, model.predict, X, y, flips_on_grid(model, X, y, [3, 1], grids))
    changed = report.flipping_inputs[:, [3, 1]]
    assert ((low <= changed) & (changed <= high)).all()


@pytest.mark.parametrize("norm", [2, np.inf])
def test_a_tree_over_a_ball(norm, table, check_report):
    X, y = table
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)).fit(X, y)
    report = audit(model, X, y, spurious=NormBall(0.4, norm=norm, columns=[0, 1]), **NO_SEARCH)
    moves = np.array(list(itertools.product(np.linspace(-0.4, 0.4, 21), repeat=2)))
    moves = np.pad(moves[np.linalg.norm(moves, ord=norm, axis=1) <= 0.4], [(0, 0), (0, 3)])
    seen = (model.predict((X[:, None] + moves).reshape(-1, 5)).reshape(300, -1) != y[:, None]).any(
        1
    )
    check_report(report, model.predict, X, y, seen, exact=False)
    lengths = np.linalg.norm(report.flipping_inputs - X[report.flipped_rows], ord=norm, axis=1)
    assert report.exact and lengths.max() < 0.4 + 1e-12 and 0 < report.c_upper < 1


def test_a_tree_compares_float32_values_with_its_threshold():
    below = np.nextafter(np.float32(1000), np.float32(0))
    tree = DecisionTreeClassifier().fit([[0], [below], [1000], [2000]], [0, 0, 1, 0])
    threshold = (float(below) + 1000) / 2
    assert threshold in tree.tree_.threshold
    # In float64 the end equals the threshold and goes left. It rounds to 1000, which goes right.
    assert audit(tree, [[0.0]], [0], spurious=Box(0, 0, threshold)).c_lower == 1
    assert audit(tree, [[0.0]], [0], spurious=Box(0, 0, threshold - 1e-9)).c_upper == 0


def test_a_leaf_one_float32_wide_is_found():
    values = np.float32(1000) + np.arange(3)[:, None] * np.spacing(np.float32(1000))
    tree = DecisionTreeClassifier().fit(values, [0, 1, 0])
    report = audit(tree, [[0.0]], [0], spurious=Box(0, 0, 5000), **NO_SEARCH)
    assert report.flipping_inputs.tolist() == [[values[1, 0]]]


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": rng.choice(["north", "south", "<b>"], 200),
            "empty": np.nan,
            "age": rng.integers(20, 70, 200),
            "hours": np.where(rng.random(200) < 0.1, np.nan, rng.integers(10, 60, 200)),
            "id": range(200),
        }
    )
    score = X["age"] + X["hours"].fillna(30) + 20 * (X["town"] == "north") + rng.normal(0, 5, 200)
    return X, pd.Series(np.where(score > 85, "high", "low"))


def with_text_columns(head):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = [("text", OneHotEncoder(), ["town"]), ("numbers", numbers, ["empty", "hours", "age"])]
    return make_pipeline(ColumnTransformer([*steps, ("again", "passthrough", [2])]), head)


@pytest.mark.filterwarnings("ignore:Skipping features", "ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    "head",
    [
        linear_model.RidgeClassifier(),
        DecisionTreeClassifier(max_depth=5, random_state=0),
        MLPClassifier((6,), learning_rate_init=0.02, max_iter=150, random_state=1),
    ],
)
def test_a_pipeline_with_text_columns_is_seen_through(head, people, check_report):
    X, y = people
    model = with_text_columns(head).fit(X, y)
    X = X[X.columns[::-1]]
    grid = itertools.product(np.arange(40, 46.1, 0.5), np.arange(30, 35.1, 0.5))
    members = pd.concat([X.assign(age=age, hours=hours) for age, hours in grid])
    truth = (model.predict(members).reshape(-1, 200) != y.to_numpy()).any(axis=0)
    report = audit(model, X, y, spurious=Box(["age", "hours"], [40, 30], [46, 35]), **NO_SEARCH)
    check_report(report, model.predict, X, y, truth)
    assert 0 < report.c_upper < 1 - report.error
    assert report.flipping_inputs["town"].equals(X["town"].iloc[report.flipped_rows])


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_any_model_is_exact_on_listed_values_and_on_columns_that_it_drops(people, check_report):
    X, y = people
    model = with_text_columns(RandomForestClassifier(5, random_state=0)).fit(X, y)
    towns = X["town"].unique()
    truth = np.any([model.predict(X.assign(town=town)) != y for town in towns], axis=0)
    report = audit(model, X, y, spurious=Values("town", towns))
    check_report(report, model.predict, X, y, truth)
    assert report.c_lower > 0 and not report.notes
    assert audit(model, X, y, spurious=Box("id", 0, 999), **NO_SEARCH).c_upper == 0


class Contrary(LogisticRegression):
    def predict(self, X):
        return np.where(abs(X[:, 0] - 0.123) < 1e-9, 2, super().predict(X))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("model", "named"),
    [
        (Contrary(), "Contrary"),
        (AdaBoostClassifier(n_estimators=3, random_state=0), "AdaBoostClassifier"),
        (MLPClassifier((3,), activation="tanh", max_iter=5, random_state=0), "MLPClassifier"),
        (make_pipeline(PCA(), LogisticRegression()), "PCA"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), LinearSVC()), "MinMaxScaler"),
        (make_pipeline(preprocessing.FunctionTransformer(abs), LinearSVC()), "FunctionTransformer"),
        (make_pipeline(SimpleImputer(missing_values=0), LinearSVC()), "SimpleImputer"),
    ],
)
def test_other_models_get_the_trivial_bound_and_are_named(model, named, table):
    report = audit(model.fit(*table), *table, spurious=Box(0, -0.2, 0.2), draws=2, steps=2)
    assert report.c_upper == pytest.approx(1 - report.error) and report.bound == 1
    assert named in report.notes[0] and "trivial" in report.notes[0]


def test_a_method_replaced_on_the_instance_stops_the_proof(table):
    model = LogisticRegression().fit(*table)
    model.decision_function = lambda X: LogisticRegression.decision_function(model, X)
    assert not (audit(model, *table, spurious=Box(0, 0, 0.1)).verdict == "safe").any()
