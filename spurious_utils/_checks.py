"""Checks on arguments, with errors that name the fix."""

import math
from numbers import Integral, Real


def check_count(name: str, value: int, *, least: int = 1, booleans: bool = True) -> None:
    """True counts as 1, as in Python. ``booleans=False`` is for a number that defines a result."""
    is_whole = isinstance(value, Integral) and (booleans or not isinstance(value, bool))
    if not is_whole or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_share(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1 (a quarter is 0.25), not {value!r}.")


def check_weight(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")
