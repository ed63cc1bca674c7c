"""The ridge classifier that a certificate is about."""

from numbers import Real

from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline

# Flips leave the features alone, so a step that reads no label gives the same output every time.
_BLIND_TO_LABELS = (
    SimpleImputer,
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)
_EXACT_SOLVERS = ("auto", "cholesky", "svd")


def steps_of(learner: BaseEstimator) -> list[BaseEstimator]:
    """Return a pipeline's steps, or a lone estimator as the only one."""
    if not isinstance(learner, Pipeline):
        return [learner]
    return [step for _, step in learner.steps if step not in (None, "passthrough")]


def read_steps(learner: BaseEstimator) -> list[BaseEstimator]:
    """Return unfitted copies of the steps, and refuse whatever the proof does not cover."""
    *preparation, ridge = steps_of(learner)
    for step in preparation:
        if type(step) not in _BLIND_TO_LABELS:
            known = ", ".join(kind.__name__ for kind in _BLIND_TO_LABELS)
            raise ValueError(
                f"{type(step).__name__} before a RidgeClassifier cannot be certified. The steps "
                f"that are known to read no label are {known}, and text needs no encoder. If this "
                "step reads none either, apply it to X_train and X_test first."
            )
    _check_settings(ridge)
    # The prover refits on one array, which must stay as it is.
    return [*map(clone, preparation), clone(ridge).set_params(copy_X=True)]


def _check_settings(ridge: RidgeClassifier) -> None:
    if type(ridge) is not RidgeClassifier:
        raise TypeError(f"{type(ridge).__name__} may fit otherwise. Give a plain RidgeClassifier.")
    if ridge.class_weight is not None or ridge.positive:
        name = "positive" if ridge.positive else "class_weight"
        raise ValueError(
            f"A RidgeClassifier with {name}={getattr(ridge, name)!r} cannot be certified: its "
            "scores are not linear in the labels. Leave that at its default."
        )
    if ridge.solver not in _EXACT_SOLVERS:
        raise ValueError(
            f"solver={ridge.solver!r} stops short of the exact fit, so it cannot be certified. "
            f"Give one of {_EXACT_SOLVERS}."
        )
    if not isinstance(ridge.alpha, Real):
        raise ValueError(f"alpha={ridge.alpha!r}: give one number for all classes.")
