"""Save and restore everything that the next epoch of a run depends on."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor, nn

from spurious_utils.train._engine import checkpoint_file, identity
from spurious_utils.train._engine.checkpoint_file import WAY_OUT, CheckpointError, Record
from spurious_utils.train._engine.hardware import Hardware
from spurious_utils.train._randomness import random_state, set_random_state

_HARDWARE = ("the kind of device", "the number of processes", "mixed precision")
_REPLAY_TOLERANCE = 1e-5


class Checkpoint(ExitStack):
    """One run's checkpoint, as a context that holds the file against other runs.

    Only the main process touches the file, so no shared disk is needed.
    """

    def __init__(
        self, path: str | os.PathLike[str], trained: nn.ModuleDict, hardware: Hardware
    ) -> None:
        super().__init__()
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a file's path, not {path!r}.")
        # Replacing a link would leave the file that it points to behind.
        self._path = Path(path).expanduser().resolve()
        self._trained, self._hardware = trained, hardware
        self._saved: Record = {"losses": [], "finished": False}

    @property
    def finished(self) -> bool:
        return self._saved["finished"]

    def open(
        self,
        facts: Callable[[], identity.Facts],
        trial: Callable[[], list[float]],
        replay: Callable[[int], list[float]],
    ) -> list[float]:
        """Load the weights and torch's generators, if this run saved any. Return its losses.

        ``replay(n)`` repeats the run's start, for at most n epochs, and returns those losses.
        """
        on_main = self._hardware.on_main
        saved = on_main(self._claim_and_read)
        self._identity: Record = {
            "run": on_main(lambda: facts() | identity.describe(self._trained)),
            "machine": on_main(lambda: identity.machine(self._hardware.device)),
            "trial": trial(),
        }
        if saved:
            self._saved, tensors = saved
            self._check_facts()
            if self._saved["version"] == 1:
                self._check_code(replay)
            else:
                self._check_trial(trial)
            self._trained.load_state_dict(_section(tensors, "weights"))
            self._moments = _section(tensors, "optimiser")
            if not self.finished:
                states = _section(tensors, f"random.{self._hardware.rank}")
                set_random_state(states, self._hardware.device)
        return list(self._saved["losses"])

    def restore(self, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
        """Bring back the optimiser of a stage that was stopped part of the way through."""
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, value in self._moments.items():
            index, key = name.split(".")
            state[int(index)][key] = value
        optimiser.load_state_dict({**optimiser.state_dict(), "state": dict(state)})
        scaler.load_state_dict(self._saved["scaler"])

    def save(
        self,
        losses: list[float],
        optimiser: torch.optim.Optimizer | None = None,
        scaler: torch.amp.GradScaler | None = None,
        *,
        finished: bool = False,
    ) -> None:
        """Save the run. Between two stages, and at the end, there is no optimiser."""
        tensors = {f"weights.{name}": value for name, value in self._trained.state_dict().items()}
        for rank, states in enumerate(self._hardware.gather(random_state(self._hardware.device))):
            tensors |= {f"random.{rank}.{kind}": state for kind, state in states.items()}
        if optimiser:
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser.{index}.{key}": value for key, value in state.items()}
        record = self._identity | {
            "losses": losses,
            "scaler": scaler.state_dict() if scaler else {},
            "finished": finished,
        }
        self._hardware.on_main(lambda: self._write(record, tensors))

    def _claim_and_read(self) -> tuple[Record, dict[str, Tensor]] | None:
        # A finished run writes nothing, so any number may open it, in a read-only folder too.
        if not (checkpoint_file.read_record(self._path) or {}).get("finished"):
            self.enter_context(checkpoint_file.claimed(self._path))
        return checkpoint_file.read(self._path)

    def _write(self, record: Record, tensors: Mapping[str, Tensor]) -> None:
        # A lock does not reach every machine that shares a drive.
        found = checkpoint_file.read_record(self._path)
        if found and found["run"] not in (record["run"], self._saved.get("run")):
            raise self._refusal("it was replaced while this one trained")
        checkpoint_file.write(self._path, record, tensors)

    def _check_facts(self) -> None:
        saved, now = self._saved["run"], self._identity["run"]
        if self.finished and saved["the kind of device"] != now["the kind of device"]:
            now = {name: value for name, value in now.items() if name not in _HARDWARE}
        if changes := identity.differences(saved, now):
            raise self._refusal("; ".join(changes[:6]))

    def _check_trial(self, trial: Callable[[], list[float]]) -> None:
        saved, now = self._saved, self._identity
        if identity.trials_agree(saved["trial"], now["trial"]):
            return
        change = "the model or the method gives another loss or gradient on a fixed batch"
        if not identity.trials_agree(trial(), now["trial"]):
            excuse = "The loss draws on a generator that fit cannot seed"
        elif saved["machine"] != now["machine"]:
            excuse = f"The file was written on {saved['machine']}, which draws other random numbers"
        else:
            raise self._refusal(change)
        warnings.warn(
            f"{self._path} was opened, although {change}. {excuse}. If you have changed the "
            "model's or the method's code since, choose another path and train afresh.",
            stacklevel=4,
        )

    def _check_code(self, replay: Callable[[int], list[float]]) -> None:
        """A hash of code also changes for harmless reasons, so a replay has the last word."""
        hashes = self._hardware.on_main(lambda: identity.code_hashes(self._trained))
        if changes := identity.differences(self._saved["run"], hashes):
            losses = self._saved["losses"]
            for now, saved in zip(replay(len(losses)), losses, strict=False):
                if not math.isclose(now, saved, rel_tol=_REPLAY_TOLERANCE):
                    changes.append(f"a first epoch's loss was {saved:.6g} and is now {now:.6g}")
                    raise self._refusal("; ".join(changes))

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"{self._path} belongs to another run: {reason}. To resume it, build the model and "
            f"the method anew, with the seeds and arguments that it began with. {WAY_OUT}"
        )


def _section(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}."
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}
