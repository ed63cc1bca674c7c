"""The layers of scikit-learn's linear models and ReLU networks."""

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from spurious_utils.shortcuts._verifiers.head import is_exactly
from spurious_utils.shortcuts._verifiers.relu.network import Layer

_LINEAR = (
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.Perceptron,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.SGDClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
)


def has_logistic_probabilities(head: BaseEstimator) -> bool:
    if isinstance(head, SVC) or getattr(head, "multi_class", None) == "multinomial":
        return False
    return getattr(head, "loss", "log_loss") == "log_loss"


def read_estimator(head: BaseEstimator) -> list[Layer]:
    if is_exactly(head, *_LINEAR):
        weight = head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_
        return [Layer.dense(np.atleast_2d(weight), head.intercept_)]
    if is_exactly(head, SVC) and head.kernel == "linear" and len(head.classes_) == 2:
        vectors, weights = (
            part.toarray() if sparse.issparse(part) else part
            for part in (head.support_vectors_, head.dual_coef_)
        )
        return [Layer.dense(vectors, 0).then(Layer.dense(weights, head.intercept_))]
    if is_exactly(head, MLPClassifier) and head.activation == "relu":
        return [
            Layer.dense(weight.T, bias)
            for weight, bias in zip(head.coefs_, head.intercepts_, strict=True)
        ]
    return []
