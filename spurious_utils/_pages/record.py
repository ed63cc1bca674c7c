"""A result as JSON that any language can read."""

import json
import math
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

import spurious_utils

_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "torch", "xgboost", "lightgbm", "transformers")


@dataclass(frozen=True)
class Record:
    """The content of a JSON file. A table becomes a list of rows, without its index."""

    format: str
    format_version: int
    content: Mapping[str, object]

    def text(self) -> str:
        whole = {"format": self.format, "format_version": self.format_version, **self.content}
        # One entry a line, so that two files make a readable diff.
        lines = (
            f"{json.dumps(key)}: {json.dumps(_plain(value), ensure_ascii=False, allow_nan=False)}"
            for key, value in whole.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"


def versions() -> dict[str, str]:
    """Return the versions of this package, of Python, and of the libraries that are in use."""
    found = {"spurious-utils": spurious_utils.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            found["scikit-learn" if name == "sklearn" else name] = str(version)
    return found


def _plain(value: object) -> object:
    """JSON has no NaN or infinity, so the first becomes null and the second text."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Series | pd.Index):
        return [_plain(entry) for entry in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if pd.isna(value) is True:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
