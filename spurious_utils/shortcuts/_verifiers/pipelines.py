"""See through scikit-learn pipelines. Only exact types count: a subclass may differ."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn import model_selection, preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from spurious_utils._inputs import column_names
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.base import Classifier
from spurious_utils.shortcuts._verifiers.head import (
    Feed,
    Head,
    Opaque,
    Threshold,
    is_exactly,
    roundoff_of,
)

_SEARCHES = (model_selection.GridSearchCV, model_selection.RandomizedSearchCV)
_THRESHOLDS = (model_selection.FixedThresholdClassifier, model_selection.TunedThresholdClassifierCV)


def read_pipeline(classifier: Classifier, X: Batch, columns: np.ndarray) -> Head:
    """Follow these columns of X to the last step of the model, or raise `Opaque`."""
    *steps, last = _steps(classifier.model)
    # An outer threshold reads the scores of an inner one, and ignores its decisions.
    threshold = _threshold(last) if is_exactly(last, *_THRESHOLDS) else None
    while is_exactly(last, *_THRESHOLDS):
        *steps, last = *steps, *_steps(getattr(last, "estimator_", last.estimator))

    def inputs(rows: Batch) -> Batch:
        rows = classifier.inputs(rows)
        for step in steps:
            rows = step.transform(rows)
        return rows

    feed, given = Feed.direct(columns), classifier.inputs(X)
    if column_names(given) != column_names(X):
        feed, X = feed.select(X.columns.get_indexer(given.columns)), given
    # A ColumnTransformer finds its columns by name, in whatever order they come. Where X's names
    # are not text, scikit-learn goes by position.
    if steps and isinstance(X, pd.DataFrame) and hasattr(steps[0], "feature_names_in_"):
        found = X.columns.get_indexer(steps[0].feature_names_in_)
        if all(type(name) is str for name in X.columns):
            feed = feed.select(found)
        elif (found >= 0).any():
            raise Opaque("X's column names are not all plain text")
    for step in steps:
        feed = _follow(step, feed)
    head = Head(last, inputs, feed, roundoff_of(), threshold)
    kinds = [*(X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype]), head.features(X[:1]).dtype]
    kinds += [weights.dtype for weights in getattr(last, "coefs_", [])]
    sizes = {kind.itemsize for kind in kinds if kind.kind == "f"}
    return replace(head, roundoff=roundoff_of(*(np.finfo(f"f{size}").eps for size in sizes)))


def _threshold(wrapper: BaseEstimator) -> Threshold:
    inner = getattr(wrapper, "estimator_", wrapper.estimator)
    method = wrapper.response_method
    on_probability = method == "predict_proba" or (
        method == "auto" and hasattr(inner, "predict_proba")
    )
    if isinstance(wrapper, model_selection.TunedThresholdClassifierCV):
        value, label = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        value, label = wrapper.threshold, wrapper.pos_label
    if isinstance(value, str):  # "auto"
        value = 0.5 if on_probability else 0.0
    positive = 1 if label is None else inner.classes_.tolist().index(label)
    return Threshold(float(value), positive, on_probability)


def _steps(model: BaseEstimator) -> list[BaseEstimator]:
    if is_exactly(model, *_SEARCHES):
        return _steps(model.best_estimator_)
    frozen = sys.modules.get("sklearn.frozen")  # It came with scikit-learn 1.6.
    if frozen and is_exactly(model, frozen.FrozenEstimator):
        return _steps(model.estimator)
    if is_exactly(model, Pipeline):
        return [inner for _, step in model.steps for inner in _steps(step)]
    return [] if model is None or isinstance(model, str) else [model]


def _follow(step: BaseEstimator, feed: Feed) -> Feed:
    if not len(feed.column):
        return feed
    if is_exactly(step, preprocessing.StandardScaler):
        centred = feed.rescale(plus=-step.mean_ if step.with_mean else None)
        return centred.rescale(times=1 / step.scale_.astype(float) if step.with_std else None)
    if is_exactly(step, preprocessing.RobustScaler):
        centred = feed.rescale(plus=-step.center_ if step.with_centering else None)
        return centred.rescale(times=1 / step.scale_.astype(float) if step.with_scaling else None)
    if is_exactly(step, preprocessing.MinMaxScaler) and not step.clip:
        return feed.rescale(times=step.scale_, plus=step.min_)
    if is_exactly(step, preprocessing.MaxAbsScaler) and not getattr(step, "clip", False):
        return feed.rescale(times=1 / step.scale_.astype(float))
    if is_exactly(step, preprocessing.FunctionTransformer) and step.func is None:
        return feed
    if is_exactly(step, SimpleImputer) and pd.isna(step.missing_values):
        # Members of a box are never missing. A column that was always missing is dropped.
        always_kept = step.keep_empty_features
        return feed.select(np.flatnonzero(always_kept | ~pd.isna(step.statistics_)))
    if is_exactly(step, ColumnTransformer) and not step.transformer_weights:
        return _follow_columns(step, feed)
    raise Opaque(f"a spurious column passes through {type(step).__name__}")


def _follow_columns(step: ColumnTransformer, feed: Feed) -> Feed:
    names = getattr(step, "feature_names_in_", None)
    numbering = pd.DataFrame([range(step.n_features_in_)], columns=names)
    parts = [feed.select([])]
    for name, transformer, selector in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.start == outputs.stop:
            continue
        part = feed.select(np.ravel(_safe_indexing(numbering, selector, axis=1)))
        for inner in _steps(transformer):
            part = _follow(inner, part)
        parts.append(replace(part, column=part.column + outputs.start))
    return Feed.join(parts)
