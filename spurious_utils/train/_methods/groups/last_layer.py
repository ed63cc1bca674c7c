"""Last-layer retraining, or deep feature reweighting (Kirichenko, Izmailov and Wilson, 2023)."""

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from spurious_utils._checks import check_count, check_share, check_weight
from spurious_utils._torch import evaluation_mode
from spurious_utils.groups import SmallGroupWarning
from spurious_utils.train._engine.method import Stage, Training
from spurious_utils.train._methods.biased import probe, run_to_last_layer
from spurious_utils.train._methods.vanilla import Vanilla

_FEWEST_HELD_OUT = 5
# scikit-learn 1.8 retired the first spelling.
_L1 = {"penalty": "l1"} if vars(LogisticRegression()).get("penalty") == "l2" else {"l1_ratio": 1}


class LastLayer(Vanilla):
    """Train plainly, then fit the last layer afresh on held-out rows in which the groups are equal.

    It needs ``fit``'s ``groups``, and a model that ends in a ``torch.nn.Linear`` layer. That layer
    becomes the mean of several L1-penalised logistic regressions on its standardised input. Each
    takes as many held-out rows from every group as the smallest has.

    Parameters
    ----------
    held_out : float
        The share of each group that is kept out of plain training. For a model that is trained
        already, pass 1, and give ``fit`` rows that the model has not seen.
    penalty : float
        The strength of the L1 penalty: 1 / C, in scikit-learn's terms.
    heads : int
        How many regressions to average.

    Examples
    --------
    >>> from spurious_utils.data import SyntheticProblem
    >>> from spurious_utils.train import fit, mlp
    >>> X, y = SyntheticProblem(features=8).sample(500, rate=0.9, seed=0)
    >>> fit(mlp(8), (X, y), groups=2 * y + (X[:, -1] > 0), method=LastLayer()).method
    'LastLayer'
    """

    def __init__(self, *, held_out: float = 0.2, penalty: float = 1.0, heads: int = 20) -> None:
        super().__init__()
        check_share("held_out", held_out)
        check_weight("penalty", penalty)
        check_count("heads", heads)
        if not held_out or not penalty:
            raise ValueError(f"held_out and penalty must be above 0, not {held_out} and {penalty}.")
        self.held_out, self.penalty, self.heads = held_out, penalty, heads

    def extra_repr(self) -> str:
        return f"held_out={self.held_out}, penalty={self.penalty}, heads={self.heads}"

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        if not isinstance(_last_layer(model, x).weight, nn.Parameter):
            raise ValueError(
                "LastLayer writes the last layer's weights, and this one computes its own. Remove "
                "its weight norm or pruning."
            )

    def training_stages(self, model: nn.Module, training: Training) -> Iterator[Stage]:
        groups, rng = training.groups(self).numpy(), training.rng
        members = [rng.permutation(np.flatnonzero(groups == k)) for k in np.unique(groups)]
        held = np.concatenate(
            [rows[: max(round(self.held_out * len(rows)), 1)] for rows in members]
        )
        rest = torch.from_numpy(np.setdiff1d(np.arange(len(groups)), held))
        if self.held_out < 1 and not len(rest):
            raise ValueError("The groups are so small that every row is held out. Merge them.")
        if (fewest := np.bincount(groups[held]).min()) < _FEWEST_HELD_OUT:
            warnings.warn(
                f"The smallest group has {fewest} held out, so each of LastLayer's heads learns "
                "from that few rows of every group. Raise held_out, or merge groups.",
                SmallGroupWarning,
                stacklevel=4,
            )
        yield Stage(model, self, training.epochs if len(rest) else 0, rows=rest)

        features, labels = [], []
        for batch in training.read(torch.from_numpy(held)):
            features.append(probe(model, batch.x)[0].cpu().double())
            labels.append(batch.y.cpu())
        subsets = [_balanced_subset(groups[held], rng) for _ in range(self.heads)]
        layer = _last_layer(model, batch.x)
        self._refit(layer, torch.cat(features).numpy(), torch.cat(labels).numpy(), subsets)

    def _refit(
        self, layer: nn.Linear, features: np.ndarray, y: np.ndarray, subsets: list[np.ndarray]
    ) -> None:
        has_bias = layer.bias is not None
        scaler = StandardScaler(with_mean=has_bias).fit(features)
        scaled = scaler.transform(features)
        # Each class is told from all the others. Of two, one will do, and the other scores 0.
        classes = range(layer.out_features) if layer.out_features > 2 else [1]
        weight, bias = np.zeros(layer.weight.shape), np.zeros(layer.out_features)
        head = LogisticRegression(
            C=1 / self.penalty, fit_intercept=has_bias, solver="liblinear", random_state=0, **_L1
        )
        for label in classes:
            output = min(label, layer.out_features - 1)
            for rows in subsets:
                if len(np.unique(y[rows] == label)) < 2:
                    raise ValueError(
                        f"LastLayer needs held-out rows in class {label} and outside it. Cross the "
                        "groups with the label, and give the model one output for each class."
                    )
                head.fit(scaled[rows], y[rows] == label)
                weight[output] += head.coef_[0] / scaler.scale_ / len(subsets)
                bias[output] += np.sum(head.intercept_) / len(subsets)
        layer.weight.detach().copy_(torch.from_numpy(weight))
        if has_bias:
            layer.bias.detach().copy_(torch.from_numpy(bias - weight @ scaler.mean_))


def _last_layer(model: nn.Module, x: Tensor) -> nn.Linear:
    with evaluation_mode(model), torch.no_grad():
        return run_to_last_layer(model, x)[0]


def _balanced_subset(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    names, sizes = np.unique(groups, return_counts=True)
    drawn = [rng.choice(np.flatnonzero(groups == k), sizes.min(), replace=False) for k in names]
    return np.concatenate(drawn)
