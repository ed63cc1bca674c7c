"""The audit's terms within each group of rows."""

import numpy as np
import pandas as pd

from spurious_utils._inputs import to_numpy
from spurious_utils._inputs.rows import from_any_library
from spurious_utils._intervals import clopper_pearson
from spurious_utils.shortcuts._report.evidence import Evidence

_MOST_CLASSES = 2


def group_table(report: Evidence, groups: object, confidence: float) -> pd.DataFrame:
    verdict, answers = report.verdict, report._rows()
    marks = {name: verdict == name for name in ("wrong", "flipped", "unknown")}
    classes = np.union1d(answers["label"], answers["prediction"])
    for label in classes if len(classes) <= _MOST_CLASSES else []:
        marks[f"predicts {label}"] = (answers["prediction"] == label).to_numpy()
    keys = _read_groups(groups, len(verdict))
    grouped = pd.DataFrame(marks).groupby(keys, dropna=False, observed=True)
    rows, counts = grouped.size(), grouped.sum()
    wrong, flipped, unknown = (counts.pop(name) for name in ("wrong", "flipped", "unknown"))
    error_low, error_high = clopper_pearson(wrong, rows, confidence)
    table = {
        "rows": rows,
        "error": wrong / rows,
        "error_low": error_low if report.labelled else 0.0,
        "error_high": error_high if report.labelled else 0.0,
        "c_lower": flipped / rows,
        "c_upper": (flipped + unknown) / rows,
        "c_low": clopper_pearson(flipped, rows, confidence)[0],
        "c_high": clopper_pearson(flipped + unknown, rows, confidence)[1],
    }
    return pd.DataFrame(table | {name: count / rows for name, count in counts.items()})


def _read_groups(groups: object, rows: int) -> list[pd.Series]:
    """Return the columns to group by. A gap is a group too, and an empty group is left out."""
    if not isinstance(groups, pd.Series | pd.Categorical):
        groups = from_any_library(groups, "groups")
        groups = groups if isinstance(groups, pd.DataFrame) else to_numpy(groups)
    shape = np.shape(groups)
    if len(shape) not in (1, 2) or shape[0] != rows or 0 in shape:
        raise ValueError(
            f"groups has shape {shape}. Give one group for each of the {rows} rows: a column's "
            "values, not its name, or a table of columns to cross."
        )
    table = pd.DataFrame(groups).reset_index(drop=True)
    return [
        column.rename(name if isinstance(name, str) else "group") for name, column in table.items()
    ]
