"""The checkpoint's file: tensors in safetensors format, with a JSON record in its header."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from spurious_utils._files import replacing
from spurious_utils.train._engine.fingerprint import digest

Record = dict[str, Any]  # As JSON holds it.
VERSION = 2  # Version 1 hashed code, where this holds a trial.
WAY_OUT = "It is untouched. To train afresh, choose another path or delete the file."
_KEY = "spurious_utils.checkpoint"


class CheckpointError(ValueError):
    """A checkpoint belongs to another run, or cannot be read. The file is left as it was."""


def read_record(path: Path) -> Record | None:
    """Return the file's header, or None if nothing has been saved yet."""
    if not path.exists():
        return None
    if path.is_dir():
        raise CheckpointError(
            f"{path} is a folder. Name a file, such as {path / 'run.safetensors'}."
        )
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()[_KEY])
        version = record["version"]
    except (SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        raise CheckpointError(
            f"{path} is damaged, or is not a checkpoint of fit ({error!r}). {WAY_OUT}"
        ) from error
    if version not in range(1, VERSION + 1):
        raise CheckpointError(
            f"{path} has format version {version}, and this spurious_utils reads up to {VERSION}. "
            f"Finish the run with the release that began it. {WAY_OUT}"
        )
    return record


def read(path: Path) -> tuple[Record, dict[str, Tensor]] | None:
    if (record := read_record(path)) is None:
        return None
    # A copy, because the file is mapped into memory and will be replaced.
    tensors = {name: value.clone() for name, value in load_file(path).items()}
    if record.pop("checksum", None) != _checksum(record, tensors):
        raise CheckpointError(f"{path} is damaged: its checksum is wrong. {WAY_OUT}")
    return record, tensors


def write(path: Path, record: Record, tensors: Mapping[str, Tensor]) -> None:
    """Replace the file in one step, so that it is always a whole checkpoint, old or new."""
    # safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    record = {"version": VERSION, **record}
    header = json.dumps({**record, "checksum": _checksum(record, tensors)})
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(save(tensors, {_KEY: header}))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        advice = "The last checkpoint is kept, and the same call goes on from it. Cannot write"
        raise OSError(error.errno, f"{error.strerror}. {advice}", str(path)) from error


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs off the path. The system frees the lock if this process is killed."""
    lock_file = path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_file, timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise CheckpointError(
            f"Another run is using {path}. Wait until it ends, or give each run a path of its own."
        ) from None
    except OSError as error:
        raise CheckpointError(f"Cannot write {path}: {error}. Choose another path.") from error
    try:
        yield
    finally:
        # Windows cannot delete an open file, and there the lock removes its own.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def _checksum(record: Record, tensors: Mapping[str, Tensor]) -> str:
    return digest([json.dumps(record, sort_keys=True), sorted(tensors.items())])
