"""Read the caller's rows, whichever library holds them."""

import sys
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

# An array, a pandas DataFrame or a tensor. No union can name the last without importing torch.
Rows: TypeAlias = Any


def read_rows(X: object, name: str) -> Rows:
    """Return X with one row for each input, without a copy if possible. Only texts may be flat."""
    if sparse.issparse(X):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    rows = from_any_library(X, name)
    if not rows.ndim:
        raise ValueError(f"{name} has no rows: it is a {type(X).__name__}. Give an array or table.")
    if 0 in rows.shape:
        raise ValueError(f"{name} is empty: its shape is {tuple(rows.shape)}, so it has no rows.")
    if rows.ndim == 1 and (is_tensor(rows) or rows.dtype != object):
        raise ValueError(
            f"{name} has shape {tuple(rows.shape)}, and needs one row for each input. One row is "
            f"{name}[[i]], or {name}.iloc[[i]]; for one column, reshape to (n, 1)."
        )
    return rows


def from_any_library(values: Rows, name: str) -> Rows:
    if is_tensor(values):
        if values.layout != sys.modules["torch"].strided:
            raise TypeError(f"{name} is a sparse tensor. Pass {name}.to_dense().")
        return values.detach()
    if isinstance(values, pd.DataFrame):
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise TypeError(f"{name} has masked cells. Pass {name}.astype(float).filled(np.nan).")
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.RecordBatch):
        values = arrow.table(values)  # Narwhals reads only tables, and NumPy would drop the names.
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        return np.array(values, dtype=object)  # NumPy would pad each text to the longest.
    if not isinstance(values, np.ndarray | pd.Series):
        found = nw.from_native(values, pass_through=True, allow_series=True)
        if isinstance(found, nw.LazyFrame):
            raise TypeError(f"{name} is a query that has not run yet. Pass {name}.collect().")
        if isinstance(found, nw.DataFrame):
            return pd.DataFrame({column: _to_pandas(found[column]) for column in found.columns})
        if isinstance(found, nw.Series):
            values = _to_pandas(found)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length. Give all one shape.") from error
    # Among texts, NumPy would turn numbers and NaN into text too.
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" else array


def is_tensor(X: object) -> bool:
    # Whoever holds a tensor has imported torch, so we never have to.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(X, torch.Tensor)


def to_numpy(X: Rows) -> np.ndarray:
    if not is_tensor(X):
        return np.asarray(X)
    X = X.detach().cpu()
    return (X.float() if X.dtype == sys.modules["torch"].bfloat16 else X).numpy()


def to_numbers(X: Rows, name: str) -> np.ndarray:
    """Return an array of numbers, with NaN in empty cells, or say which column holds none."""
    array = to_numpy(X)
    if array.dtype.kind in "biuf":
        return array.astype(array.dtype.newbyteorder("="), copy=False)  # As torch needs them.
    if isinstance(X, pd.DataFrame):
        return np.column_stack([to_numbers(X_j, f"Column {j!r} of {name}") for j, X_j in X.items()])
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates. Convert them to numbers by a fixed rule.")
    if array.dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers. Give each of their parts a column.")
    try:
        return np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only ({error}). Encode it first.") from None


def _to_pandas(column: nw.Series) -> pd.Series:
    # Narwhals' own to_pandas needs pyarrow, which users of polars may lack.
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return pd.Series(column.to_numpy())
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_list(), list(column.dtype.categories)))
    return pd.Series(column.to_list(), dtype="category" if column.dtype == nw.Categorical else None)
