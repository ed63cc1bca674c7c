"""What the engine asks of a training method."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from spurious_utils.train._engine.rows import Batch, TrainingRows


class Stage(NamedTuple):
    """A part of a run, with an optimiser of its own: ``method`` trains ``model`` for ``epochs``."""

    model: nn.Module
    method: "Method"
    epochs: int


class Method(nn.Module):
    """Base class of training methods: a method turns a batch into a loss.

    A method is a torch module, so ``fit`` moves it to the device, and trains any parameters of its
    own together with the model's. Most methods define only ``loss``.

    Examples
    --------
    >>> class InputNoise(Method):
    ...     def loss(self, model, x, y, rng):
    ...         noise = x.new_tensor(rng.normal(0, 0.1, x.shape))
    ...         return nn.functional.cross_entropy(model(x + noise), y)
    >>> isinstance(InputNoise(), Method)
    True
    """

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        """Check and set up, given a few training rows, and the columns' names if they have any."""

    def training_stages(self, model: nn.Module, data: TrainingRows, epochs: int) -> Iterator[Stage]:
        """Yield the run's stages. Each is trained before the next is asked for."""
        yield Stage(model, self, epochs)

    def start_epoch(self) -> None:
        """Called before each epoch in which this method trains. By default it does nothing."""

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the batch's loss. Leave ``x`` unchanged, and draw random numbers from ``rng``."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(model, x, y, rng).")

    def batch_loss(self, model: nn.Module, batch: Batch, rng: np.random.Generator) -> Tensor:
        """Define this in place of ``loss`` to see the batch's groups and row numbers too."""
        return self.loss(model, batch.x, batch.y, rng)
