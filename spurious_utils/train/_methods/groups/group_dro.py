"""Group distributionally robust optimisation (Sagawa, Koh, Hashimoto and Liang, 2020)."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._checks import check_weight
from spurious_utils.train._engine.method import Method, Stage, Training
from spurious_utils.train._engine.rows import Batch
from spurious_utils.train._methods.vanilla import logits


class GroupDRO(Method):
    """Minimise the worst group's loss, by shifting weight towards the groups that do badly.

    It needs ``fit``'s ``groups``, and draws them equally often. At each step, a group's weight is
    multiplied by exp(``step_size`` × its mean loss in the batch), and the weights are scaled to sum
    to 1. The loss is the weighted sum of the groups' mean losses. A model that fits every training
    row leaves no worst group to find, so use weight decay or few epochs.

    Parameters
    ----------
    step_size : float
        η, how fast the weights move. At 0 they stay equal.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> X, y = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> method = GroupDRO()
    >>> _ = fit(mlp(8), (X, y), groups=2 * y + (X[:, -1] > 0), method=method)
    >>> method.weights.shape
    torch.Size([4])
    """

    log_weights: Tensor

    def __init__(self, *, step_size: float = 0.01) -> None:
        super().__init__()
        check_weight("step_size", step_size)
        self.step_size = step_size

    def extra_repr(self) -> str:
        return f"step_size={self.step_size}"

    @property
    def weights(self) -> Tensor:
        """Each group's weight after the last step, in the order of `score_groups`' table."""
        return self.log_weights.softmax(0)

    def training_stages(self, model: nn.Module, training: Training) -> Iterator[Stage]:
        groups = training.groups(self)
        count = int(groups.max()) + 1
        self.register_buffer("log_weights", torch.zeros(count, device=training.device))
        yield Stage(model, self, training.epochs, balance=groups)

    def batch_loss(self, model: nn.Module, batch: Batch, rng: np.random.Generator) -> Tensor:
        assert batch.groups is not None
        losses = functional.cross_entropy(logits(model, batch.x), batch.y, reduction="none")
        members = functional.one_hot(batch.groups, len(self.log_weights)).float()
        counts = batch.total(members.sum(0))
        own_part = (members * losses[:, None]).sum(0) / counts.clamp(min=1)
        self.log_weights += self.step_size * batch.total(own_part.detach())
        self.log_weights -= self.log_weights.max()
        # fit weighs each process by its share of the batch, which own_part has done already.
        return (self.weights * own_part).sum() * counts.sum() / len(losses)
