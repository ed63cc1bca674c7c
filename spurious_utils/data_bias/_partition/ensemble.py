"""The classifier."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from spurious_utils._checks import check_count
from spurious_utils._inputs import Rows, read_labels, read_rows
from spurious_utils.data_bias._partition.dealing import deal
from spurious_utils.data_bias._partition.plain_table import check_plain_table, plain_table
from spurious_utils.data_bias._problem.encoding import Encoding
from spurious_utils.data_bias._problem.tables import read_like, read_raw

_ENCODERS = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)


class Voter(NamedTuple):
    """One part's fitted model, and the features that it gets; None is the plain table."""

    model: BaseEstimator
    features: np.ndarray | None


class PartitionEnsemble(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Deal the training rows into parts, fit a classifier on each, and let them vote.

    A changed row alters few parts, so `certify` can prove a vote safe without looking inside the
    classifier. The fit does not depend on the order of the rows. An empty part has no vote, a part
    with one class votes for it, and a tie goes to the class that sorts first.

    Parameters
    ----------
    estimator : classifier
        The same rows and seed must give the same model. Put any scaling or filling of cells
        inside it, in a pipeline, so that each part does its own. It gets empty numbers as NaN, and
        text one-hot encoded by its part's categories. A pipeline that has an encoder or a
        ``ColumnTransformer`` of its own gets the table's columns instead, in fixed types: numbers
        and truth values as float64, and text as object.
    parts : int
        More parts withstand more bias, and leave each model fewer rows to learn from.
    random_state : int
        Seeds the dealing, and stands in for each ``random_state`` within ``estimator`` that is not
        a whole number.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    part_of_row_ : ndarray of int
        The part that each training row went to.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X = np.arange(200)[:, None]
    >>> model = PartitionEnsemble(GaussianNB(), parts=9).fit(X, X[:, 0] >= 100)
    >>> model.predict([[10], [190]]).tolist(), model.votes([[10], [190]]).tolist()
    ([False, True], [[9, 0], [0, 9]])
    """

    def __init__(self, estimator: BaseEstimator, parts: int = 25, *, random_state: int = 0) -> None:
        self.estimator = estimator
        self.parts = parts
        self.random_state = random_state

    def fit(self, X: Rows, y: Rows) -> Self:
        """Fit one model on each part. ``X`` may hold text and empty cells."""
        check_count("parts", self.parts, booleans=False)
        check_count("random_state", self.random_state, least=0)
        X = read_rows(X, "X")
        table = read_raw(X, "X")
        self.classes_, codes = np.unique(read_labels(y, len(X), "y"), return_inverse=True)
        self.n_features_in_ = len(table.columns)
        self.__dict__.pop("feature_names_in_", None)
        if table.named and all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        self._columns, self._named = table.columns, table.named
        self._text_columns, self._encoding = set(table.texts), None
        steps = self.get_params().values()
        if any(isinstance(step, _ENCODERS) for step in steps):
            check_plain_table(X, table, steps)
        else:
            self._encoding = Encoding([table], max_depth=0)

        dealt = deal(table, codes, self.parts, self.random_state)
        self.part_of_row_, self._base, given = dealt.part, self._seeded(), self._prepare(X)
        self._voters = {
            part: self._fit_part(part, given, rows, codes[rows])
            for part, rows in dealt.by_part.items()
        }
        return self

    def votes(self, X: Rows) -> np.ndarray:
        """Return the number of parts that vote for each of ``classes_``, as row × class."""
        check_is_fitted(self)
        return self._count(self._prepare(X), self._voters)

    def predict(self, X: Rows) -> np.ndarray:
        """Return the class with the most votes."""
        winners = self.votes(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Return each class's share of the votes, which is no calibrated probability."""
        return self.votes(X) / len(self._voters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _seeded(self) -> BaseEstimator:
        if not (isinstance(self.estimator, BaseEstimator) and is_classifier(self.estimator)):
            raise TypeError(f"estimator={self.estimator!r}: give a scikit-learn classifier.")
        loose = [
            name
            for name, value in self.estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and not isinstance(value, Integral)
        ]
        return clone(self.estimator).set_params(**dict.fromkeys(loose, self.random_state))

    def _prepare(self, X: Rows) -> Rows:
        """Return the rows in the form that the parts' models get."""
        table = read_like(X, "X", self._columns, self._named)
        if self._encoding is not None:
            # Adding 0 turns -0 into 0, as in the dealing.
            return self._encoding.encode(table, gap=np.nan) + 0.0
        frame = plain_table(table, self._text_columns)
        return frame.set_axis(self._columns, axis=1) if self._named else frame.to_numpy()

    def _fit_part(self, part: int, given: Rows, rows: np.ndarray, y: np.ndarray) -> Voter:
        """Fit on some prepared rows, whose labels ``y`` are positions among the classes."""
        # A row's position moves when an earlier one is removed, so the model must not see it.
        is_frame, features = isinstance(given, pd.DataFrame), None
        X = given.iloc[rows].reset_index(drop=True) if is_frame else given[rows]
        if self._encoding is not None:
            features = _features_in_use(X, self._encoding)
            X = X[:, features]
        model = DummyClassifier() if (y == y[0]).all() or not X.shape[1] else clone(self._base)
        with _naming_the_part(part, self.estimator):
            return Voter(model.fit(X, self.classes_[y]), features)

    def _ballot(self, part: int, voter: Voter, given: Rows) -> np.ndarray:
        """Return one part's class for each prepared row, as a position among the classes."""
        model, features = voter
        with _naming_the_part(part, self.estimator):
            predicted = model.predict(given if features is None else given[:, features])
            chosen = np.reshape(predicted, (len(given), 1)) == self.classes_
            if not chosen.any(axis=1).all():
                raise ValueError("It predicted a label that no training row has.")
        return chosen.argmax(axis=1).astype(np.min_scalar_type(len(self.classes_)))

    def _count(self, given: Rows, parts: Iterable[int]) -> np.ndarray:
        """Count the votes of some parts, none of them empty, on prepared rows."""
        votes = np.zeros((len(given), len(self.classes_)), dtype=int)
        for part in parts:
            votes[np.arange(len(given)), self._ballot(part, self._voters[part], given)] += 1
        return votes


def _features_in_use(X: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return the features that this part would have if it were the whole table.

    Otherwise a new category in one part would give every other part's model a further column.
    """
    used = np.where(encoding.is_flag, X.any(axis=0), ~np.isnan(X).all(axis=0))
    for column in encoding.text_columns:
        # A column that is all empty is left out, whether other parts hold text or numbers in it.
        if column.has_empty and not used[column.features[:-1]].any():
            used[column.features[-1]] = False
    return np.flatnonzero(used)


@contextmanager
def _naming_the_part(part: int, estimator: BaseEstimator) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"{type(estimator).__name__} failed on part {part}. If the part is too small for it, "
            f"give fewer parts; if it cannot take NaN, put an imputer before it. It said: {error}"
        ) from error
