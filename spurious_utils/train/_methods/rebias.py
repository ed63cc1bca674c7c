"""ReBias (Bahng, Chun, Yun, Choo and Oh, 2020)."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._checks import check_weight
from spurious_utils.train._methods.biased import UsesBiasedModel, features_and_logits, probe
from spurious_utils.train._methods.independence import (
    FEWEST_ROWS,
    hsic_of_kernels,
    is_width,
    kernel,
    median_distance,
)


class ReBias(UsesBiasedModel):
    """Push the model's features to be independent of a biased model's, which chases them.

    The model f minimises its cross-entropy plus the :func:`hsic` of the two models' features. The
    biased model g minimises its own cross-entropy minus the same HSIC. Both take their step from
    the same forward pass. The two HSIC terms cancel in the loss that ``fit`` reports.

    Parameters
    ----------
    biased : torch.nn.Module
        g: a classifier that can learn only the shortcut. It is trained in place. Both models must
        end in a ``torch.nn.Linear`` layer, whose input is taken as their features.
    weight : float
        The multiple of HSIC in both losses.
    width : "median" or float
        The width of the Gaussian kernels. "median" gives each model the median distance between
        its features, measured on the first batch of each epoch.

    Notes
    -----
    HSIC needs four rows. With several processes, each estimates it on its own share of the batch,
    which is noisier but still without bias. A smaller last batch has no HSIC term.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> data = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> method = ReBias(mlp(8, hidden=(4,), seed=1), width=2.0)
    >>> history = fit(mlp(8), data, method=method, epochs=10)
    >>> method.widths
    tensor([2., 2.])
    """

    widths: Tensor

    def __init__(
        self, biased: nn.Module, *, weight: float = 1.0, width: float | Literal["median"] = "median"
    ) -> None:
        super().__init__(biased)
        check_weight("weight", weight)
        if width != "median" and not is_width(width):
            raise ValueError(f"width must be 'median' or a positive number, not {width!r}.")
        self.weight, self.width = weight, width
        self.register_buffer("widths", torch.full((2,), 1.0 if width == "median" else float(width)))
        self.start_epoch()

    def extra_repr(self) -> str:
        return f"weight={self.weight}, width={self.width!r}"

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        super().prepare(model, x, names)
        probe(model, x)
        probe(self.biased, x)

    def start_epoch(self) -> None:
        self._first_batch = True

    def loss(self, model: nn.Module, x: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        ours, scores = features_and_logits(model, x)
        theirs, biased_scores = features_and_logits(self.biased, x)
        loss = functional.cross_entropy(scores, y) + functional.cross_entropy(biased_scores, y)
        if len(x) < FEWEST_ROWS:
            if self._first_batch:
                raise ValueError(
                    f"ReBias needs {FEWEST_ROWS} rows of a batch in each process, and got "
                    f"{len(x)}. Raise batch_size."
                )
            return loss
        if self._first_batch and self.width == "median":
            self.widths.copy_(torch.stack([median_distance(ours), median_distance(theirs)]))
        self._first_batch = False
        K, L = kernel(ours, self.widths[0]), kernel(theirs, self.widths[1])
        return loss + self.weight * (
            hsic_of_kernels(K, L.detach()) - hsic_of_kernels(K.detach(), L)
        )
