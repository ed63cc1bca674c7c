"""A model with a ``predict`` method, as in scikit-learn."""

import numpy as np

from spurious_utils._inputs import column_names, match_columns, read_rows
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.base import Classifier, top_labels
from spurious_utils.shortcuts._models.texts import is_texts


class EstimatorClassifier(Classifier):
    """It decides for itself whether it can take NaN."""

    _unknown_labels: tuple[object, ...] = ()

    def prepare(self, X: object, name: str) -> Batch:
        return read_rows(_batch.to_numpy(X) if _batch.is_tensor(X) else X, name)

    def inputs(self, X: Batch) -> Batch:
        if is_texts(X):
            return super().inputs(X)
        # A pipeline may select columns, so only their order is ours to mend.
        same = set(self.fitted_names) == set(column_names(X) or [])
        return match_columns(X, self.fitted_names if same else None, "X", "the model").copy()

    def notes(self) -> list[str]:
        if not self._unknown_labels:
            return []
        return [
            f"The labels {list(self._unknown_labels[:5])} are not among the model's classes, so "
            "their rows count as wrong. Check that the labels are encoded as in training."
        ]

    def _run(self, X: Batch) -> Batch:
        labels = self.model.predict(self.inputs(X))
        if np.ndim(labels) > 1 and np.shape(labels)[1] > 1 and hasattr(self.model, "classes_"):
            raise ValueError("The model predicts several labels for each row. Audit one at a time.")
        return top_labels(labels)

    def _check_labels(self, labels: list, prediction: np.ndarray, name: str) -> None:
        classes = np.asarray(getattr(self.model, "classes_", labels)).tolist()
        if not set(labels) & set(classes):
            raise ValueError(
                f"{name} holds {labels[:5]}, and the model's classes are {classes[:5]}. "
                "Encode them in the same way."
            )
        super()._check_labels(labels, prediction, name)
        known = {*classes, *self._unknown_labels}
        self._unknown_labels += tuple(label for label in labels if label not in known)
