"""Read the caller's labels."""

import warnings

import numpy as np
import pandas as pd

from spurious_utils._inputs.rows import from_any_library, to_numpy


def read_labels(y: object, rows: int, name: str) -> np.ndarray:
    """Return one label for each row, as a flat array. A table of one column will do."""
    labels = to_numpy(from_any_library(y, name))
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape}. Give one label for each of the {rows} rows."
        )
    labels = labels.reshape(rows)
    if (absent := pd.isna(labels)).any():
        raise ValueError(f"{name} has no label in row {absent.argmax()}. Drop or label that row.")
    if labels.dtype == object:
        texts = sum(isinstance(label, str) for label in labels)
        if 0 < texts < rows:
            raise ValueError(f"{name} mixes text and numbers. Give labels of one type.")
        if not texts:
            labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError(f"{name} holds fractions. Give class labels: regression is not covered.")
    return labels


def warn_of_order(stacklevel: int = 3, **named: object) -> None:
    """Rows are paired by position. Warn if pandas' indexes say that they should not be."""
    indexes = [(k, v.index) for k, v in named.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        first, order = indexes[0]
        if len(index) == len(order) and not index.equals(order) and set(index) == set(order):
            warnings.warn(
                f"{name} has the index of {first} in another order, and rows are paired by "
                f"position. To pair them by index, pass {name}.loc[{first}.index]. If the "
                f"positions are right, pass {name}.to_numpy().",
                stacklevel=stacklevel,
            )
