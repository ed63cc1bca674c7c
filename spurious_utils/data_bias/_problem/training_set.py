"""Turn the caller's tables into checked arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spurious_utils.data_bias._problem.encoding import Encoding
from spurious_utils.data_bias._problem.tables import (
    LARGEST,
    read_like,
    read_raw,
    warn_of_identifiers,
)

MAX_CLASSES = 100


@dataclass(frozen=True)
class TrainingSet:
    """Features as float64, and labels as positions in ``classes``, sorted as scikit-learn does."""

    X: np.ndarray
    y: np.ndarray
    classes: np.ndarray
    encoding: Encoding


def read_training_set(X: Any, y: Any) -> TrainingSet:
    """Check and convert a training set, for its first split."""
    table = read_raw(X, "X_train")
    encoding = Encoding([table], max_depth=1)
    return TrainingSet(encoding.encode(table), *read_labels(y, len(table.numbers)), encoding)


def read_with_test_rows(
    X: Any, y: Any, X_test: Any, max_depth: int
) -> tuple[TrainingSet, np.ndarray]:
    """Check and convert a training set, and its test rows, which are rounded to float32."""
    table = read_raw(X, "X_train")
    labels = read_labels(y, len(table.numbers))
    test = read_like(X_test, "X_test", table.columns, table.named)
    encoding = Encoding([table, test], max_depth)
    warn_of_identifiers(table, stacklevel=4)
    train = TrainingSet(encoding.encode(table), *labels, encoding)
    return train, as_tree_sees(encoding.encode(test))


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the classes, and the classes."""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise ValueError(
            f"y_train has shape {labels.shape}, but X_train has {n_rows} rows. "
            "Give one label for each row."
        )
    # NumPy would turn a NaN in a list of text labels into the text "nan".
    absent = pd.isna(np.asarray(y, dtype=object) if labels.dtype.kind == "U" else labels)
    if absent.any():
        raise ValueError(f"y_train has no label in row {absent.argmax()}. Drop or label that row.")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError("y_train holds fractions. Give class labels: regression is not covered.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError("y_train mixes text and numbers. Give labels of one type.") from error
    if len(classes) < 2:
        raise ValueError(f"y_train holds only the class {classes.tolist()}. Give two or more.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y_train has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Check that it is the label, and not an ID or an amount."
        )
    return codes, classes


def as_tree_sees(values: np.ndarray) -> np.ndarray:
    """Round to float32 as scikit-learn does, but keep float64 for exact comparisons."""
    return np.clip(values, -LARGEST, LARGEST).astype(np.float32).astype(np.float64)
