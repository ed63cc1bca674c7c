"""What tells one run from another: facts that must be equal, and a trial on a fixed batch."""

import json
import math
import platform
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from numbers import Integral, Real

import numpy as np
import torch
from torch import Tensor, nn

from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import SpuriousSet
from spurious_utils.train._engine.fingerprint import digest
from spurious_utils.train._engine.method import Method
from spurious_utils.train._engine.rows import Batch
from spurious_utils.train._randomness import seeded

Facts = dict[str, object]
# A deep network's gradients magnify the rounding of another processor or number of threads.
_LOSS_TOLERANCE, _GRADIENT_TOLERANCE = 1e-5, 5e-2


def describe(trained: nn.ModuleDict) -> Facts:
    """Return the facts about the model and the method that need no trial."""
    facts: Facts = {"method": type(trained["method"]).__name__}
    for role, module in trained.items():
        for name, value in module.state_dict().items():
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"A checkpoint holds tensors only, and the {role}'s {name} is not one."
                )
        tensors = [*module.named_parameters(), *module.named_buffers()]
        facts[f"the {role}'s starting weights (hash)"] = digest(tensors)
        facts[f"the {role}'s frozen layers (hash)"] = digest(_frozen(module))
        for name, layer in module.named_modules(prefix=role):
            facts.update(_settings(name, layer))
    return facts


def code_hashes(trained: nn.ModuleDict) -> Facts:
    """Return what a checkpoint of version 1 holds in place of a trial."""
    return {
        f"the {role}'s layers or settings (hash)": digest([module, _frozen(module)])
        for role, module in trained.items()
    }


def differences(saved: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """Compare the facts that both have, so that a class may gain or lose an attribute."""
    return [
        name.replace("(hash)", "changed")
        if name.endswith("(hash)")
        else f"{name} was {reprlib.repr(saved[name])} and is now {reprlib.repr(value)}"
        for name, value in now.items()
        if saved.get(name, value) != value
    ]


def machine(device: torch.device) -> str:
    """Name the hardware as far as it decides what a seed draws, and how coarsely it rounds."""
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} with torch {torch.__version__}"
    return f"{platform.machine()} {device.type}"


def trial(model: nn.Module, method: Method, batch: Batch) -> list[float]:
    """Return the batch's loss, and then two numbers that sum up each weight's gradient."""
    both = nn.ModuleList([model, method])
    with undone(both), seeded(0, batch.x.device), generators_restored():
        seed_generators(0)
        type(method).start_epoch(method)
        loss = method.batch_loss(model, batch._replace(x=batch.x.clone()), np.random.default_rng(0))
        loss.backward()
        found = [loss.item()]
        for weight in both.parameters():
            gradient = torch.zeros(1) if weight.grad is None else weight.grad.cpu().flatten()
            direction = torch.arange(len(gradient), dtype=torch.float64).cos()
            found += [gradient.double().norm().item(), (gradient.double() @ direction).item()]
    return found


def trials_agree(one: list[float], other: list[float]) -> bool:
    return (
        len(one) == len(other)
        and math.isclose(one[0], other[0], rel_tol=_LOSS_TOLERANCE)
        and math.dist(one[1:], other[1:]) <= _GRADIENT_TOLERANCE * math.hypot(*one[1:])
    )


@contextmanager
def undone(trained: nn.Module) -> Iterator[None]:
    """Put back the weights, and the counters, lists and generators that the modules keep."""
    tensors = [(t, t.detach().clone()) for t in (*trained.parameters(), *trained.buffers())]
    attributes = [(vars(module), dict(vars(module))) for module in trained.modules()]
    for current, _ in attributes:
        for name, value in current.items():
            if isinstance(value, list | dict | set):
                current[name] = copy(value)
            elif isinstance(value, np.random.Generator):
                current[name] = deepcopy(value)
    trained.zero_grad()
    try:
        yield
    finally:
        trained.zero_grad()
        for current, before in attributes:
            current.clear()
            current.update(before)
        for tensor, value in tensors:
            tensor.detach().copy_(value)


def _frozen(module: nn.Module) -> list[bool]:
    return [not weight.requires_grad for weight in module.parameters()]


def _settings(path: str, holder: object) -> Iterator[tuple[str, object]]:
    """Yield the public settings. Some act too late to show in a trial."""
    for name, value in vars(holder).items():
        if name.startswith("_") or name == "training":
            continue
        if isinstance(value, Real) and not math.isnan(value):
            yield f"{path}.{name}", int(value) if isinstance(value, Integral) else float(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            yield f"{path}.{name} (hash)", digest(value)
        elif isinstance(value, SpuriousSet):
            yield from _settings(f"{path}.{name}", value)
        # Not a layer's texts, which may say no more than where it was loaded from.
        elif isinstance(holder, Method | SpuriousSet):
            with suppress(TypeError, ValueError):  # Functions and the like are left to the trial.
                yield f"{path}.{name}", json.loads(json.dumps(value, allow_nan=False))
