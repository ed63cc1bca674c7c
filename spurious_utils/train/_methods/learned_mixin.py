"""LearnedMixin + H (Clark, Yatskar and Zettlemoyer, 2019)."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._checks import check_count, check_weight
from spurious_utils._torch import evaluation_mode
from spurious_utils.train._methods.biased import (
    UsesBiasedModel,
    features_and_logits,
    linear_head,
    probe,
)
from spurious_utils.train._methods.vanilla import logits


class LearnedMixin(UsesBiasedModel):
    """Train the model f to supply only what a frozen, biased model g gets wrong.

    The loss is the cross-entropy of log p_f + s · log p_g, plus a multiple of the entropy of
    softmax(s · log p_g). The trust s ≥ 0 is the softplus of ``head``, a linear map of f's features
    that is trained with f. The entropy term stops s from falling to 0, which is plain training.

    Parameters
    ----------
    biased : torch.nn.Module
        g: a classifier that can learn only the shortcut. It is trained in place. The model f must
        end in a ``torch.nn.Linear`` layer, whose input is taken as its features.
    entropy_weight : float
        The multiple of the entropy.
    biased_epochs : int
        For how many epochs ``fit`` first trains g alone. Pass 0 if it is trained already.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> data = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> method = LearnedMixin(mlp(8, hidden=()), biased_epochs=2)
    >>> history = fit(mlp(8), data, method=method, epochs=10)
    >>> len(history.biased_losses), len(history.losses)
    (2, 10)
    """

    head: nn.Linear

    def __init__(
        self, biased: nn.Module, *, entropy_weight: float = 0.36, biased_epochs: int = 5
    ) -> None:
        super().__init__(biased)
        check_weight("entropy_weight", entropy_weight)
        check_count("biased_epochs", biased_epochs, least=0)
        self.entropy_weight, self.biased_epochs = entropy_weight, biased_epochs

    def extra_repr(self) -> str:
        return f"entropy_weight={self.entropy_weight}, biased_epochs={self.biased_epochs}"

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        super().prepare(model, x, names)
        self.head = linear_head(getattr(self, "head", None), probe(model, x)[0], 1)

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        with evaluation_mode(self.biased), torch.no_grad():
            log_biased = logits(self.biased, x.clone()).log_softmax(1)
        features, scores = features_and_logits(model, x)
        trusted = (functional.softplus(self.head(features)) * log_biased).log_softmax(1)
        entropy = -(trusted.exp() * trusted).sum(1).mean()
        # Logits differ from log-probabilities by a constant in each row, which the softmax ignores.
        return functional.cross_entropy(scores + trusted, y) + self.entropy_weight * entropy
