import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from spurious_utils.shortcuts import divergence


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(600, 600), (3000, 300), (300, 3000)])
@pytest.mark.parametrize("shift", [0, 1.5])
@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_it_is_the_total_variation_of_two_normals_at_any_sample_sizes(sizes, shift, classifier):
    rng = np.random.default_rng(0)
    X, X_target = (rng.normal(size=(size, 2)) for size in sizes)
    found = divergence(X, X_target + [shift, 0], classifier=classifier)
    assert found == pytest.approx(2 * norm.cdf(shift / 2) - 1, abs=0.08)


def test_a_classifier_that_memorises_gains_nothing():
    X, X_target = np.random.default_rng(0).normal(size=(2, 500, 5))
    assert divergence(X, X_target, classifier=KNeighborsClassifier(1)) < 0.08


def test_changed_copies_of_the_source_rows_do_not_hide_the_shift():
    X = np.random.default_rng(0).normal(size=(500, 8))
    paired = divergence(X, X + 0.7, classifier=KNeighborsClassifier(1))
    fresh = np.random.default_rng(1).normal(size=(500, 8)) + 0.7
    assert paired == pytest.approx(
        divergence(X, fresh, classifier=KNeighborsClassifier(1)), abs=0.1
    )


def test_text_missing_values_and_column_order():
    X = pd.DataFrame({"town": ["a", None] * 50, "age": pd.array([1, None] * 50), "ok": True})
    assert divergence(X, X[["ok", "age", "town"]]) == 0
    assert divergence(X, X.assign(town="unseen")) == 1
    assert divergence(X, X.assign(age=X["age"].fillna(0))) == pytest.approx(0.5)
    with pytest.raises(ValueError, match=r"lacks \['ok'\]"):
        divergence(X, X.drop(columns="ok"))


def test_images_and_seeds():
    images = np.random.default_rng(0).random((2, 60, 1, 3, 3))
    first = divergence(torch.tensor(images[0]), images[1] + 0.2, seed=3)
    assert 0 < first == divergence(images[0], images[1] + 0.2, seed=3) < 1
