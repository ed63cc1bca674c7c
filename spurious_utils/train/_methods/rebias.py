"""ReBias (Bahng, Chun, Yun, Choo and Oh, 2020)."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spurious_utils._checks import check_count, check_weight
from spurious_utils.train._methods.biased import UsesBiasedModel, features_and_logits, probe
from spurious_utils.train._methods.independence import (
    FEWEST_ROWS,
    distances_apart,
    hsic_of_kernels,
    is_width,
    kernel,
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
        its features within a batch, measured anew in each epoch.
    width_batches : int
        Over how many of an epoch's first batches that median is taken, as they are trained on.
        The authors' code takes a quarter of the batches.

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
    width_batches = 1

    def __init__(
        self,
        biased: nn.Module,
        *,
        weight: float = 1.0,
        width: float | Literal["median"] = "median",
        width_batches: int = 1,
    ) -> None:
        super().__init__(biased)
        check_weight("weight", weight)
        if width != "median" and not is_width(width):
            raise ValueError(f"width must be 'median' or a positive number, not {width!r}.")
        check_count("width_batches", width_batches)
        self.weight, self.width = weight, width
        if width_batches > 1:  # A checkpoint of version 1 knows the method by its attributes.
            self.width_batches = width_batches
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
        if self.width == "median":
            self._measure_widths(ours, theirs)
        self._first_batch = False
        K, L = kernel(ours, self.widths[0]), kernel(theirs, self.widths[1])
        return loss + self.weight * (
            hsic_of_kernels(K, L.detach()) - hsic_of_kernels(K.detach(), L)
        )

    def _measure_widths(self, ours: Tensor, theirs: Tensor) -> None:
        if self._first_batch:
            self._distances: list[tuple[Tensor, Tensor]] = []
        if len(self._distances) < self.width_batches:
            self._distances.append((distances_apart(ours), distances_apart(theirs)))
            for player, batches in enumerate(zip(*self._distances, strict=True)):
                pooled = torch.cat(batches)
                self.widths[player] = pooled.median() if len(pooled) else 1
