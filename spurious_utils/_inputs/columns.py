"""Find columns by name or position, and match those of two tables."""

import sys
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spurious_utils._inputs.rows import Rows


def column_names(X: Rows) -> list[Hashable] | None:
    return X.columns.tolist() if isinstance(X, pd.DataFrame) else None


def column_position(column: Hashable, names: Sequence[Hashable] | None, count: int) -> int:
    """Return the position of a column that is given by name or, failing that, by position."""
    if names and column in names:
        if names.count(column) > 1:
            raise ValueError(f"The table has several columns named {column!r}. Rename them.")
        return names.index(column)
    if isinstance(column, int | np.integer):
        if not -count <= column < count:
            raise ValueError(f"There is no column {column}: a row has {count} columns.")
        return int(column) % count
    if names:
        raise ValueError(f"There is no column {column!r}. The columns are {list(names)}.")
    raise ValueError(
        f"The rows have no column names, so {column!r} cannot be found. Give whole-number "
        "positions, or pass a DataFrame."
    )


def match_columns(X: Rows, names: Sequence[Hashable] | None, name: str, reference: str) -> Rows:
    """Put X's columns in the order of ``names``, those of ``reference``, if both have names."""
    own = column_names(X)
    if own is None or names is None or own == list(names):
        return X
    lacking = [column for column in names if column not in X.columns]
    extra = X.columns.difference(list(names), sort=False).tolist()
    if lacking or extra:
        raise ValueError(
            f"The columns of {name} differ from those of {reference}: it lacks {lacking} "
            f"and adds {extra}. Give both the same columns."
        )
    if not X.columns.is_unique or len(own) != len(names):
        raise ValueError(f"{name} or {reference} has two columns of one name. Rename them.")
    return X.iloc[:, X.columns.get_indexer_for(list(names))]


def fitted_names(model: object) -> list[Hashable]:
    """Return the columns that a model was trained on. It may be in a ``Sequential`` by now."""
    names, torch = getattr(model, "feature_names_in_", None), sys.modules.get("torch")
    if names is None and torch and isinstance(model, torch.nn.Sequential) and len(model):
        return fitted_names(model[0])
    return [] if names is None else list(names)


def in_fitted_order(X: Rows, model: object, name: str) -> Rows:
    """Put X's columns in the order in which ``fit`` last gave them to a module."""
    own, fitted = column_names(X) or [], fitted_names(model)
    # pandas numbers the columns of an array, such as a scaler's output. Those are no names.
    unnamed = set(own).isdisjoint(fitted) and list(range(len(own))) in (own, fitted)
    return X if unnamed or not fitted else match_columns(X, fitted, name, "the training rows")
