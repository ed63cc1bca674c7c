"""Group balancing, the simplest way to use groups."""

from collections.abc import Iterator

from torch import nn

from spurious_utils.train._engine.method import Stage, Training
from spurious_utils.train._methods.vanilla import Vanilla


class GroupBalanced(Vanilla):
    """Train plainly, but draw every group equally often. It needs ``fit``'s ``groups``.

    An epoch keeps its length, so a small group's rows come round many times, and can be learnt by
    heart. Compare it with ``fit(..., balanced=True)``, which balances only the classes.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> X, y = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> fit(mlp(8), (X, y), groups=2 * y + (X[:, -1] > 0), method=GroupBalanced()).method
    'GroupBalanced'
    """

    def training_stages(self, model: nn.Module, training: Training) -> Iterator[Stage]:
        yield Stage(model, self, training.epochs, balance=training.groups(self))
