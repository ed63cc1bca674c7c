"""Write a result in the form that its file's name asks for."""

import os
from collections.abc import Callable
from pathlib import Path

from spurious_utils._files import replacing
from spurious_utils._pages.page import Page
from spurious_utils._pages.record import Record


def save(
    path: str | os.PathLike[str], *, page: Callable[[], Page], record: Callable[[], Record]
) -> Path:
    """Write the page or the record, and return the path. An older file survives any failure."""
    path = Path(path).expanduser()
    ending = path.suffix.lower()
    if ending not in (".html", ".htm", ".json"):
        raise ValueError(
            f"Cannot tell how to save {path.name!r}. End the name in .html for a page to read, "
            "or in .json for a program."
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in. Create it first.")
    text = record().text() if ending == ".json" else page().text()
    try:
        with replacing(path) as draft:
            # Half of a surrogate pair, as in a text cut inside an emoji, has no UTF-8.
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    return path
