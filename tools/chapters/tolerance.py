"""Compare two printed outputs: the words exactly, and the numbers within a tolerance."""

import re
from itertools import zip_longest

DEFAULT_TOLERANCE = 0.001
_NUMBER = r"[-−]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?(?:[eE][-+]?\d+)?%?"
# White space is no token: a table's padding changes with the width of its numbers.
_TOKEN = re.compile(rf"{_NUMBER}|[^\W\d]+|\S")


def first_difference(stored: str, fresh: str, tolerance: float | None = None) -> str | None:
    """Describe the first real difference between two outputs, or return None.

    A number may move by ``tolerance * max(1, abs(stored))``, with 41% read as 0.41. Without a
    tolerance of its own, an output gets `DEFAULT_TOLERANCE`, and its whole numbers may not move.

    Examples
    --------
    >>> first_difference("error 0.9000", "error 0.8999")
    >>> first_difference("error 0.91", "error 0.41")
    '0.91 became 0.41, beyond the tolerance of 0.001'
    """
    for old, new in zip_longest(_TOKEN.findall(stored), _TOKEN.findall(fresh), fillvalue=""):
        if old == new:
            continue
        if not (re.fullmatch(_NUMBER, old) and re.fullmatch(_NUMBER, new)):
            return f"{old!r} became {new!r}"
        if tolerance is None and not re.search(r"[.eE%]", old + new):
            return f"the whole number {old} became {new}"
        allowed = DEFAULT_TOLERANCE if tolerance is None else tolerance
        moved = abs(_value(new) - _value(old)) / max(1, abs(_value(old)))
        if not round(moved, 12) <= allowed:
            return f"{old} became {new}, beyond the tolerance of {allowed}"
    return None


def _value(number: str) -> float:
    value = float(number.rstrip("%").replace(",", "").replace("−", "-"))
    return value / 100 if number.endswith("%") else value
