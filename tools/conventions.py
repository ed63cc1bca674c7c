"""The conventions of a chapter that book/contributing.md describes."""


def fold_label(code: str) -> str | None:
    """Return the comment on a cell's first line, which the book puts on its fold."""
    first = code.lstrip().partition("\n")[0]
    return first.removeprefix("# ") if first.startswith("# ") else None
