"""Turn the caller's tables into checked arrays."""

from dataclasses import dataclass

import numpy as np

from spurious_utils._inputs import Rows, read_labels
from spurious_utils.data_bias._problem import tables
from spurious_utils.data_bias._problem.encoding import Encoding

MAX_CLASSES = 100


@dataclass(frozen=True)
class TrainingSet:
    """Features as float64, and labels as positions in ``classes``, sorted as scikit-learn does."""

    X: np.ndarray
    y: np.ndarray
    classes: np.ndarray
    encoding: Encoding


def read_training_set(X: Rows, y: Rows) -> TrainingSet:
    """Check and convert a training set, for its first split."""
    table = tables.read_raw(X, "X_train")
    encoding = Encoding([table], max_depth=1)
    return TrainingSet(encoding.encode(table), *number_labels(y, len(table.numbers)), encoding)


def read_problem(X: Rows, y: Rows, X_test: Rows, max_depth: int) -> tuple[TrainingSet, np.ndarray]:
    """Check and convert a training set, and its test rows, which are rounded to float32."""
    table = tables.read_raw(X, "X_train")
    labels = number_labels(y, len(table.numbers))
    test = tables.read_like(X_test, "X_test", table.columns, table.named)
    encoding = Encoding([table, test], max_depth)
    tables.warn_of_identifiers(table, stacklevel=4)
    train = TrainingSet(encoding.encode(table), *labels, encoding)
    return train, tables.as_tree_sees(encoding.encode(test))


def number_labels(y: Rows, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the classes, and the classes."""
    classes, codes = np.unique(read_labels(y, n_rows, "y_train"), return_inverse=True)
    if classes.dtype == object and np.asarray(y).dtype.kind == "U":
        classes = classes.astype(str)
    if len(classes) < 2:
        raise ValueError(f"y_train holds only the class {classes.tolist()}. Give two or more.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y_train has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Check that it is the label, and not an ID or an amount."
        )
    return codes, classes
