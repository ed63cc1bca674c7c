"""What ``fit`` says of a finished run."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import nn

from spurious_utils._display import PrintsAsTable
from spurious_utils.train._engine.rows import TrainingRows
from spurious_utils.train._methods.vanilla import classes_of
from spurious_utils.train._randomness import CPU


class CollapseWarning(UserWarning):
    """A trained model gives every training row the same class."""


@dataclass(frozen=True, repr=False)
class History(PrintsAsTable):
    """How training went.

    Attributes
    ----------
    method : str
        The method's name.
    losses : tuple of float
        The mean of the method's own loss in each epoch. Two methods' losses are not comparable.
    collapsed : bool
        Whether the trained model gives every training row the same class.
    biased_losses : tuple of float
        The biased model's loss in each epoch that it trained alone, as in `LearnedMixin` and `JTT`.
    restored : int
        How many epochs, of both kinds, came from a checkpoint and were not trained by this call.
    """

    method: str
    losses: tuple[float, ...]
    collapsed: bool
    biased_losses: tuple[float, ...] = ()
    restored: int = field(default=0, compare=False)

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        if not self.losses:
            return f"{self.method}, with no epoch of training", pd.DataFrame({"epochs": [0]}), []
        ends = {"first epoch": self.losses[0], "last epoch": self.losses[-1]}
        notes = ["The model gives every training row the same class."] if self.collapsed else []
        title = f"{self.method}, epochs: {len(self.losses)}"
        return title, pd.Series(ends).round(3).to_frame("loss"), notes


def warn_of_collapse(model: nn.Module, rows: TrainingRows, batch_size: int) -> bool:
    seen: set[int] = set()
    # Data are often sorted by class, and shuffled rows show a second class sooner.
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(rows)))
    for batch in rows.batches(order.split(batch_size), CPU):
        seen.update(classes_of(model, batch.x).tolist())
        if len(seen) > 1:
            return False
    warnings.warn(
        f"The model predicts class {seen.pop()} for every training row. Train for longer, change "
        "learning_rate, weaken the method, or check the balance of the classes.",
        CollapseWarning,
        stacklevel=3,
    )
    return True
