"""The model that a certificate is about, as a pipeline that takes the caller's own table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from spurious_utils._inputs import Rows, read_rows
from spurious_utils.data_bias._problem.encoding import Encoding
from spurious_utils.data_bias._problem.ignored import without
from spurious_utils.data_bias._problem.training_set import TrainingSet


class TableReader(TransformerMixin, BaseEstimator):
    """Drops the ignored columns, and encodes the others by a fixed rule. It learns nothing.

    An empty number becomes ``gap``. With None, the columns are passed on as they are.
    """

    def __init__(self, encoding: Encoding, gap: float | None) -> None:
        self.encoding = encoding
        self.gap = gap

    def fit(self, X: Rows, y: Rows = None) -> Self:
        return self

    def transform(self, X: Rows) -> Rows:
        if self.gap is None:
            return without(self.encoding.ignored, read_rows(X, "X"), "X")
        return self.encoding.read(X, "X", self.gap)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        columns = [column.name for column in self.encoding.columns]
        names = columns if self.gap is None else self.encoding.names
        return np.array(list(map(str, names)), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return True


@dataclass(frozen=True)
class Subject:
    """A learner with its training set. ``fitted_steps`` may fit, so it is called only on demand."""

    title: str
    notes: tuple[str, ...]
    train: TrainingSet
    gap: float | None
    fitted_steps: Callable[[], list[BaseEstimator]]
    # Whether the fit is all that the proof needs, so that no limit can cost a certificate.
    proof_is_free: bool = False

    @cached_property
    def model(self) -> Pipeline:
        *preparation, last = self.fitted_steps()
        steps = [(f"step {number}", step) for number, step in enumerate(preparation, 1)]
        reader = TableReader(self.train.encoding, self.gap)
        return Pipeline([("table", reader), *steps, ("model", last)])
