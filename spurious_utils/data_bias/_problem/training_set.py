"""Turn the caller's tables into checked arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spurious_utils._inputs import Rows, read_labels, read_rows
from spurious_utils.data_bias._problem import tables
from spurious_utils.data_bias._problem.encoding import Encoding
from spurious_utils.data_bias._problem.ignored import Ignored, without
from spurious_utils.data_bias._problem.own_cells import OwnCells
from spurious_utils.data_bias.bias import Term

MAX_CLASSES = 100


@dataclass(frozen=True)
class TrainingSet:
    """Features as float64, and labels as positions in ``classes``, sorted as scikit-learn does."""

    X: np.ndarray
    y: np.ndarray
    classes: np.ndarray
    encoding: Encoding
    own_cells: OwnCells | None = None

    def table(self, features: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        """Return features as the caller's table. ``rows`` has their positions, or -1 if added."""
        frame = self.encoding.decode(features)
        return frame if self.own_cells is None else self.own_cells.restore(frame, rows)


def read_training_set(X: Rows, y: Rows) -> TrainingSet:
    """Check and convert a training set, for its first split."""
    table = tables.read_raw(X, "X_train")
    encoding = Encoding([table], max_depth=1)
    own_cells = OwnCells(table.rounded, encoding, ()) if table.rounded else None
    labels = number_labels(y, len(table.numbers))
    return TrainingSet(encoding.encode(table), *labels, encoding, own_cells)


def read_problem(
    X: Rows,
    y: Rows,
    X_test: Rows,
    max_depth: int,
    ignore: object = None,
    terms: tuple[Term, ...] = (),
) -> tuple[TrainingSet, np.ndarray]:
    """Check and convert a training set, and its test rows, which are rounded to float32."""
    X = read_rows(X, "X_train")
    ignored = Ignored.read(X, ignore)
    table = tables.read_raw(without(ignored, X, "X_train"), "X_train")
    labels = number_labels(y, len(table.numbers))
    X_test = without(ignored, X_test, "X_test")
    test = tables.read_like(X_test, "X_test", table.columns, table.named)
    encoding = Encoding([table, test], max_depth, ignored)
    tables.warn_of_identifiers(table, stacklevel=6)
    columns = table.rounded
    if ignored:
        cells = ignored.frame(X, "X_train")[ignored.dropped].reset_index(drop=True).copy()
        columns = columns | dict(cells.items())
    own_cells = OwnCells(columns, encoding, terms) if columns else None
    train = TrainingSet(encoding.encode(table), *labels, encoding, own_cells)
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
