"""The one door: what `audit`, `fit`, `predict` and `certify` accept, and what they refuse.

- ``rows``: any table becomes a pandas DataFrame, a tensor stays one, and the rest are arrays.
- ``labels``: any column of labels becomes a flat array, paired with the rows by position.
- ``columns``: finding a column, and matching two tables' columns by name.
"""

from spurious_utils._inputs.columns import (
    column_names,
    column_position,
    fitted_names,
    in_fitted_order,
    match_columns,
)
from spurious_utils._inputs.labels import read_labels, warn_of_order
from spurious_utils._inputs.rows import Rows, is_tensor, read_rows, to_numbers, to_numpy

__all__ = [
    "Rows",
    "column_names",
    "column_position",
    "fitted_names",
    "in_fitted_order",
    "is_tensor",
    "match_columns",
    "read_labels",
    "read_rows",
    "to_numbers",
    "to_numpy",
    "warn_of_order",
]
