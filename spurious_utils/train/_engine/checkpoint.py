"""Save and restore everything that the next epoch of a run depends on."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from spurious_utils.train._engine import checkpoint_file
from spurious_utils.train._engine.fingerprint import digest
from spurious_utils.train._engine.hardware import Hardware
from spurious_utils.train._randomness import random_state, set_random_state


class Checkpoint:
    """One run's checkpoint. Only the main process touches the file, so no shared disk is needed.

    Making one restores the weights and torch's generators from the file, if there is a file.
    ``losses`` then has an entry for each epoch that is already done.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        trained: nn.ModuleDict,
        settings: Mapping[str, object],
        data_fingerprint: Callable[[], str],
        hardware: Hardware,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a file's path, not {path!r}.")
        # Replacing a link would leave the file that it points to behind.
        self._path = Path(path).expanduser().resolve()
        self._trained, self._hardware = trained, hardware
        self._run = hardware.on_main(
            lambda: {**settings, **_describe(trained), "the data (hash)": data_fingerprint()}
        )
        saved = hardware.on_main(lambda: checkpoint_file.read(self._path, self._run))
        record, tensors = saved or ({"losses": [], "scaler": {}, "finished": False}, {})
        self.finished: bool = record["finished"]
        if not self.finished:
            hardware.on_main(lambda: checkpoint_file.make_room(self._path))
        self.losses: list[float] = record["losses"]
        self._scaler, self._moments = record["scaler"], _section(tensors, "optimiser")
        if saved:
            trained.load_state_dict(_section(tensors, "weights"))
            set_random_state(_section(tensors, f"random.{hardware.rank}"), hardware.device)

    def restore(self, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
        """Bring back the optimiser of a stage that was stopped part of the way through."""
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, value in self._moments.items():
            index, key = name.split(".")
            state[int(index)][key] = value
        optimiser.load_state_dict({**optimiser.state_dict(), "state": dict(state)})
        scaler.load_state_dict(self._scaler)

    def save(
        self,
        losses: list[float],
        optimiser: torch.optim.Optimizer | None = None,
        scaler: torch.amp.GradScaler | None = None,
    ) -> None:
        """Save the run. A finished one has no optimiser."""
        tensors = {f"weights.{name}": value for name, value in self._trained.state_dict().items()}
        for rank, states in enumerate(self._hardware.gather(random_state(self._hardware.device))):
            tensors |= {f"random.{rank}.{kind}": state for kind, state in states.items()}
        if optimiser:
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser.{index}.{key}": value for key, value in state.items()}
        record = {
            "run": self._run,
            "losses": losses,
            "scaler": scaler.state_dict() if scaler else {},
            "finished": optimiser is None,
        }
        self._hardware.on_main(lambda: checkpoint_file.write(self._path, record, tensors))


def _describe(trained: nn.ModuleDict) -> dict[str, str]:
    described = {"method": type(trained["method"]).__name__}
    for role, module in trained.items():
        for name, value in module.state_dict().items():
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"A checkpoint holds tensors only, and the {role}'s {name} is not one."
                )
        frozen = [not weight.requires_grad for weight in module.parameters()]
        tensors = [*module.named_parameters(), *module.named_buffers()]
        described[f"the {role}'s layers or settings (hash)"] = digest([module, frozen])
        described[f"the {role}'s starting weights (hash)"] = digest(tensors)
    return described


def _section(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}."
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}
