"""Writing a file so that a reader finds the old one or the whole new one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of ``path`` unless writing fails.

    As with writing in place, a link leads to the new content, and a private file stays private.
    """
    target = path.resolve()
    draft = target.with_name(f".{target.name}.partial")
    try:
        yield draft
        with suppress(OSError):  # There may be no older file, and some drives keep no modes.
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        # A full disk names no file, and other errors name the draft.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
