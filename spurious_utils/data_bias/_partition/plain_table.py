"""The table for a pipeline that does its own encoding, in types that no other row can change.

One empty cell turns a column of truth values into objects, and one new category shifts the codes of
a Categorical. If the parts saw that, a single row would change them all.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector

from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.tables import RawTable


def plain_table(table: RawTable, text_columns: Collection[int]) -> pd.DataFrame:
    """Return numbers and truth values as float64, text as objects, and empty cells as NaN."""
    columns = {}
    for j, name in enumerate(table.columns):
        # Adding 0 turns -0 into 0.
        numbers, is_text = table.numbers[:, j] + 0.0, j in text_columns
        table.check_kind(j, is_text)
        cells = np.asarray(table.texts.get(j, numbers), dtype=object if is_text else float)
        columns[name] = pd.Series(np.where(pd.isna(cells), np.nan, cells), dtype=cells.dtype)
    return pd.DataFrame(columns)


def check_plain_table(X: Rows, table: RawTable, steps: Collection[object]) -> None:
    """Refuse a column whose type one row could decide, and a selector that we would mislead."""
    for j in np.flatnonzero(np.isnan(table.numbers).all(axis=0)):
        if j not in table.texts:
            raise ValueError(
                f"Column {table.columns[j]!r} is empty, so one row could make it text or numbers "
                "in every part. Drop it."
            )
    if not table.named:
        return
    plain = plain_table(table, table.texts)
    for step in (step for step in steps if isinstance(step, ColumnTransformer)):
        for name, _, selector in step.transformers:
            if isinstance(selector, make_column_selector) and selector(X) != selector(plain):
                raise ValueError(
                    f"The step {name!r} selects columns by type, and would get {selector(plain)} "
                    f"in place of {selector(X)}: each part has numbers and truth values as "
                    "float64, and text as object. Select by those types, or by name."
                )
