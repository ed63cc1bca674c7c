"""The trees of scikit-learn's classifiers."""

from dataclasses import replace

import numpy as np
from sklearn import ensemble
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._verifiers.ensembles.trees import (
    Ensemble,
    Tree,
    last_rounded_to,
    set_bits,
)
from spurious_utils.shortcuts._verifiers.head import Head, Opaque, as_matrix, is_exactly

_TREES = (DecisionTreeClassifier, ExtraTreeClassifier)


def read_sklearn(head: Head) -> Ensemble | None:
    model = head.model
    if is_exactly(model, *_TREES) and head.threshold is None:
        return _read_labels(model)
    if is_exactly(model, *_TREES):
        return _read_votes(model, [model])
    if is_exactly(model, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier):
        return _read_votes(model, model.estimators_)
    if is_exactly(model, ensemble.GradientBoostingClassifier):
        return _read_boosting(model)
    if is_exactly(model, ensemble.HistGradientBoostingClassifier):
        return _read_histogram_boosting(model)
    return None


def _tree(estimator: BaseEstimator, *, times: float = 1.0, owner: int = -1) -> Tree:
    nodes = estimator.tree_
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise Opaque(f"this {type(estimator).__name__} splits on categories")
    # These trees round their inputs to float32.
    return Tree(
        feature=nodes.feature,
        threshold=last_rounded_to(nodes.threshold),
        left=nodes.children_left,
        right=nodes.children_right,
        missing_left=nodes.missing_go_to_left,
        value=times * nodes.value[:, 0],
        owner=owner,
    )


def _read_labels(model: BaseEstimator) -> Ensemble:
    """A lone tree adds nothing up, so only each leaf's label matters, however close the vote."""
    tree, classes = _tree(model), np.arange(len(model.classes_))
    one_hot = (tree.value.argmax(axis=1)[:, None] == classes).astype(float)

    def scores(inputs: Batch) -> np.ndarray:
        return (model.predict(inputs)[:, None] == model.classes_).astype(float)

    return Ensemble([replace(tree, value=one_hot)], 0.0 * classes, as_matrix, scores, None)


def _read_votes(model: BaseEstimator, members: list[BaseEstimator]) -> Ensemble:
    if not all(is_exactly(member, *_TREES) for member in members):
        raise Opaque("the forest holds something other than plain trees")

    def scores(inputs: Batch) -> np.ndarray:
        return len(members) * model.predict_proba(inputs)

    trees = [_tree(member) for member in members]
    return Ensemble(trees, np.zeros(len(model.classes_)), as_matrix, scores, steepness=None)


def _read_boosting(model: BaseEstimator) -> Ensemble:
    is_prior = is_exactly(model.init_, DummyClassifier) and model.init_.strategy == "prior"
    if not is_prior and model.init_ != "zero":
        raise Opaque("the boosting starts from another model, given as init")
    trees = [
        _tree(member, times=model.learning_rate, owner=owner)
        for (_, owner), member in np.ndenumerate(model.estimators_)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    steepness = 2.0 if model.loss == "exponential" else 1.0
    return Ensemble(trees, base[0], as_matrix, model.decision_function, steepness)


def _read_histogram_boosting(model: BaseEstimator) -> Ensemble:
    # The model encodes its categorical columns, and moves them to the front.
    is_categorical = model.is_categorical_
    original = np.arange(model.n_features_in_)
    if is_categorical is not None:
        original = np.argsort(~is_categorical, kind="stable")

    def matrix(inputs: Batch) -> np.ndarray:
        return model._preprocess_X(inputs, reset=False)[:, np.argsort(original)]

    trees = []
    for predictors in model._predictors:
        for owner, predictor in enumerate(predictors):
            nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
            categories = {
                node: set_bits(bitsets[nodes["bitset_idx"][node]])
                for node in np.flatnonzero(nodes["is_categorical"]).tolist()
            }
            tree = Tree(
                feature=original[nodes["feature_idx"]],
                threshold=nodes["num_threshold"],
                left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
                right=nodes["right"],
                missing_left=nodes["missing_go_to_left"],
                value=nodes["value"][:, None],
                owner=owner,
                categories=categories,
            )
            trees.append(tree)
    return Ensemble(trees, model._baseline_prediction.ravel(), matrix, model.decision_function)
