"""Just Train Twice (Liu et al., 2021)."""

import warnings
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._checks import check_count, check_weight
from spurious_utils.train._engine.method import Method, Stage, Training
from spurious_utils.train._engine.rows import Batch
from spurious_utils.train._methods.vanilla import Vanilla, classes_of, logits


class JTT(Method):
    """Train a copy of the model briefly, then train the model with the copy's mistakes weighted up.

    It needs no groups: it hopes that the first model takes the shortcut, and so errs on the rows
    that go against it. Wrong labels and hard rows are weighted up too. The published method repeats
    those rows; weights give the same loss on average, in an epoch of the usual length.

    Parameters
    ----------
    upweight : float
        λ, how many other rows one mistake weighs as much as.
    first_epochs : int
        For how long the copy trains. Its losses are the history's ``biased_losses``.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> data = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> history = fit(mlp(8), data, method=JTT(upweight=3, first_epochs=2), epochs=10)
    >>> len(history.biased_losses), len(history.losses)
    (2, 10)
    """

    #: Marks the training rows that the first model got wrong.
    mistakes: Tensor

    def __init__(self, *, upweight: float = 5.0, first_epochs: int = 1) -> None:
        super().__init__()
        check_weight("upweight", upweight)
        if upweight < 1:
            raise ValueError(f"upweight must be 1 or more, not {upweight!r}. 1 is plain training.")
        check_count("first_epochs", first_epochs)
        self.upweight, self.first_epochs = upweight, first_epochs

    def extra_repr(self) -> str:
        return f"upweight={self.upweight}, first_epochs={self.first_epochs}"

    def training_stages(self, model: nn.Module, training: Training) -> Iterator[Stage]:
        rows = len(training.data)
        self.first, self._mean_weight = deepcopy(model), 1.0
        self.register_buffer(
            "mistakes", torch.zeros(rows, dtype=torch.bool, device=training.device)
        )
        yield Stage(self.first, Vanilla(), self.first_epochs)
        for batch in training.read(torch.arange(rows)):
            self.mistakes[batch.rows] = classes_of(self.first, batch.x).to(batch.y) != batch.y
        if not self.mistakes.any():
            warnings.warn(
                "JTT's first model gets every training row right, so this is plain training. Lower "
                "first_epochs, or raise weight_decay.",
                stacklevel=4,
            )
        self._mean_weight = 1 + (self.upweight - 1) * int(self.mistakes.sum()) / rows
        yield Stage(model, self, training.epochs)

    def batch_loss(self, model: nn.Module, batch: Batch, rng: np.random.Generator) -> Tensor:
        losses = functional.cross_entropy(logits(model, batch.x), batch.y, reduction="none")
        weights = torch.where(self.mistakes[batch.rows], float(self.upweight), 1.0)
        return (weights * losses).mean() / self._mean_weight
