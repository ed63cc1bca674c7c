"""What auditing and training both ask of torch, which is imported only when a module is given."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor, nn


@contextmanager
def evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Switch to evaluation mode, then give each submodule its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        # train() may be overridden to do more than set the flag.
        model.train(modes[0][1])
        for module, training in modes:
            module.training = training


def class_scores(output: object) -> Tensor:
    """Return one score for each class; a single logit is class 1's score against 0."""
    import torch

    if not isinstance(output, torch.Tensor) or output.ndim > 2:
        found = tuple(output.shape) if hasattr(output, "shape") else type(output).__name__
        raise ValueError(
            f"The model must return a tensor of shape (rows, classes), and returned {found}."
        )
    if output.ndim == 2 and output.shape[1] > 1:
        return output
    logit = output.reshape(-1, 1)
    return torch.cat([torch.zeros_like(logit), logit], dim=1)


@contextmanager
def generators_restored() -> Iterator[None]:
    """Put back the global generators of Python, NumPy and torch's CPU after a block."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def seed_generators(seed: int) -> None:
    """Seed the same generators, which a user's code may draw on. Restore them afterwards."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**32)
