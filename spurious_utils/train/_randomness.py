"""torch's own generators, which dropout and weight initialisation use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from spurious_utils._checks import check_count

CPU = torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the CPU's and the device's generators for a block, and then put them back."""
    check_count("seed", seed, least=0)
    cudnn = torch.backends.cudnn
    states, flags = random_state(device), (cudnn.deterministic, cudnn.benchmark)
    # torch.manual_seed would also reseed the other devices.
    cpu, own = (torch.Generator(where).manual_seed(int(seed)) for where in (CPU, device))
    set_random_state({"cpu": cpu.get_state(), "device": own.get_state()}, device)
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = flags
        set_random_state(states, device)


def random_state(device: torch.device) -> dict[str, Tensor]:
    states = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        states["device"] = getattr(torch, device.type).get_rng_state(device)
    return states


def set_random_state(states: Mapping[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu":
        getattr(torch, device.type).set_rng_state(states["device"], device)
