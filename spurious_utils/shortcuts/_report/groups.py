"""The audit's terms within each group of rows."""

import numpy as np
import pandas as pd

from spurious_utils._intervals import clopper_pearson
from spurious_utils.groups import group_columns
from spurious_utils.shortcuts._report.evidence import Evidence

_MOST_CLASSES = 2


def group_table(report: Evidence, groups: object, confidence: float) -> pd.DataFrame:
    verdict, answers = report.verdict, report._rows()
    marks = {name: verdict == name for name in ("wrong", "flipped", "unknown")}
    classes = np.union1d(answers["label"], answers["prediction"])
    for label in classes if len(classes) <= _MOST_CLASSES else []:
        marks[f"predicts {label}"] = (answers["prediction"] == label).to_numpy()
    keys = [
        column.rename(name if isinstance(name, str) else "group")
        for name, column in group_columns(groups, len(verdict)).items()
    ]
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
