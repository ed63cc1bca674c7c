"""The checkpoint's file: tensors in safetensors format, with a JSON record in its header."""

import glob
import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spurious_utils.train._engine.fingerprint import digest

Record = dict[str, Any]  # As JSON holds it.
VERSION = 1
_KEY = "spurious_utils.checkpoint"
_WAY_OUT = "It is untouched. To train afresh, choose another path or delete the file."


class CheckpointError(ValueError):
    """A checkpoint belongs to another run, or cannot be read. The file is left as it was."""


def read(path: Path, run: Mapping[str, object]) -> tuple[Record, dict[str, Tensor]] | None:
    """Return this run's record and tensors, or None if nothing has been saved yet."""
    if not path.exists():
        return None
    record, tensors = _open(path, run, with_tensors=True)
    if record.pop("checksum", None) != _checksum(record, tensors):
        raise CheckpointError(f"{path} is damaged: its checksum is wrong. {_WAY_OUT}")
    return record, tensors


def write(path: Path, record: Record, tensors: Mapping[str, Tensor]) -> None:
    """Replace the file in one step, so that it is always a whole checkpoint, old or new."""
    # safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    record = {"version": VERSION, **record}
    header = json.dumps({**record, "checksum": _checksum(record, tensors)})
    draft = _draft(path, secrets.token_hex(4))
    try:
        with draft.open("xb") as file:
            file.write(save(tensors, {_KEY: header}))
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            # Another run may have been given the same path since this one began.
            _open(path, record["run"], with_tensors=False)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def make_room(path: Path) -> None:
    """Find out before training whether the path can be written, and clear a killed run's drafts."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _draft(path, secrets.token_hex(4)).touch()
        for draft in path.parent.glob(_draft(Path(glob.escape(path.name)), "[0-9a-f]" * 8).name):
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CheckpointError(f"Cannot write {path}: {error}. Choose another path.") from error


def _draft(path: Path, token: str) -> Path:
    return path.with_name(f"{path.name}.{token}.partial")


def _checksum(record: Mapping[str, object], tensors: Mapping[str, Tensor]) -> str:
    return digest([json.dumps(record, sort_keys=True), sorted(tensors.items())])


def _open(
    path: Path, run: Mapping[str, object], *, with_tensors: bool
) -> tuple[Record, dict[str, Tensor]]:
    if path.is_dir():
        raise CheckpointError(
            f"{path} is a folder. Name a file, such as {path / 'run.safetensors'}."
        )
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()[_KEY])
            version = record["version"]
            saved = dict(record["run"]) if version == VERSION else {}
            names = file.keys() if with_tensors else []
            # A copy, because the file is mapped into memory and will be replaced.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        raise CheckpointError(
            f"{path} is damaged, or is not a checkpoint of fit ({error!r}). {_WAY_OUT}"
        ) from error
    if version != VERSION:
        raise CheckpointError(
            f"{path} has format version {version}, and this spurious_utils reads {VERSION}. "
            f"Finish the run with the release that began it. {_WAY_OUT}"
        )
    if changes := [
        _change(name, saved.get(name), run[name]) for name in run if saved.get(name) != run[name]
    ]:
        raise CheckpointError(
            f"{path} belongs to another run: {'; '.join(changes)}. To resume it, build the model "
            f"and the method anew, with the seeds and arguments that it began with. {_WAY_OUT}"
        )
    return record, tensors


def _change(name: str, saved: object, now: object) -> str:
    if name.endswith(" (hash)"):
        return f"{name.removesuffix(' (hash)')} changed"
    return f"{name} was {saved!r} and is now {now!r}"
