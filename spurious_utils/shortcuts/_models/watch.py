"""Watch the torch layers that run inside a model of any kind. It costs no extra prediction."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_DROPOUT = "the model has a random dropout layer in training mode (call eval() on its network)"
_BATCH_NORM = (
    "the model has a batch norm layer that mixes the rows of a batch (call eval() on its network, "
    "which must have running statistics)"
)


@contextmanager
def watching(doubt: Callable[[str], None], *, is_pipeline: bool) -> Iterator[None]:
    """Call ``doubt`` if a layer that runs in this block gives a row no answer of its own."""
    if not (torch := sys.modules.get("torch")):
        yield
        return

    def look_at(layer: Any, inputs: object) -> None:
        nonlocal is_pipeline
        is_pipeline |= hasattr(layer, "name_or_path")  # A function may hide a pipeline.
        doubt(_doubt_about(layer))

    start = torch.get_rng_state()
    with torch.nn.modules.module.register_module_forward_pre_hook(look_at):
        yield
    if is_pipeline:
        # A Hugging Face pipeline's DataLoader draws one seed. Undo it, if nothing else was drawn.
        twin = torch.Generator().set_state(start)
        torch.empty((), dtype=torch.int64).random_(generator=twin)
        if twin.get_state().equal(torch.get_rng_state()):
            torch.set_rng_state(start)


def _doubt_about(layer: Any) -> str:
    layers = sys.modules["torch"].nn.modules
    if isinstance(layer, layers.batchnorm._BatchNorm):
        return _BATCH_NORM if layer.training or layer.running_mean is None else ""
    is_dropout = isinstance(layer, layers.dropout._DropoutNd)
    return _DROPOUT if is_dropout and layer.training and layer.p else ""
