"""RUBi (Cadene, Dancette, Ben-younes, Cord and Parikh, 2019)."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._torch import evaluation_mode
from spurious_utils.train._methods.biased import (
    UsesBiasedModel,
    features_and_logits,
    linear_head,
    probe,
)
from spurious_utils.train._methods.vanilla import logits


class RUBi(UsesBiasedModel):
    """Mask the model's logits with a biased model's opinion, so that easy rows teach it less.

    ``head`` is a linear map of the biased model g's features. The loss is the cross-entropy of the
    model's logits times the sigmoid of the head's, plus the head's own cross-entropy. Neither
    reaches g, which learns alongside from a third term: its own cross-entropy.

    Parameters
    ----------
    biased : torch.nn.Module
        g: a classifier that can learn only the shortcut. It is trained in place, and must end in a
        ``torch.nn.Linear`` layer, whose input is taken as its features.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> data = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> method = RUBi(mlp(8, hidden=(4,), seed=1))
    >>> history = fit(mlp(8), data, method=method, epochs=10)
    >>> method.head
    Linear(in_features=4, out_features=2, bias=True)
    """

    head: nn.Linear
    _ends_in_softmax = False

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        super().prepare(model, x, names)
        features, scores = probe(self.biased, x)
        self.head = linear_head(getattr(self, "head", None), features, scores.shape[1])
        with evaluation_mode(model), torch.no_grad():
            # A softmax shifts the logits, and a mask on shifted logits means something else.
            if (logits(model, x.clone()).logsumexp(1).abs() < 1e-4).all():
                self._ends_in_softmax = True

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        features, biased_scores = features_and_logits(self.biased, x)
        opinion = self.head(features.detach())
        own = (
            features_and_logits(model, x)[1] if self._ends_in_softmax else logits(model, x.clone())
        )
        masked = own * opinion.sigmoid()
        cross_entropy = functional.cross_entropy
        return (
            cross_entropy(masked, y) + cross_entropy(opinion, y) + cross_entropy(biased_scores, y)
        )
