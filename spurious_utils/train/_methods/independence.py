"""HSIC, a measure of how far two sets of features are from being independent."""

import math
from numbers import Real

import torch
from torch import Tensor

FEWEST_ROWS = 4


def hsic(a: Tensor, b: Tensor, *, widths: tuple[float, float] = (1.0, 1.0)) -> Tensor:
    """Estimate the Hilbert–Schmidt independence criterion without bias (Song et al., 2012).

    Its mean is 0 if the rows of ``a`` are independent of those of ``b``, and positive otherwise.
    One estimate can be negative.

    Parameters
    ----------
    a, b : Tensor
        Two descriptions of the same four or more rows, each of shape (rows, features).
    widths : (float, float)
        The width σ of each one's kernel, exp(−‖u − v‖² / 2σ²).

    Returns
    -------
    Tensor
        A number that can be differentiated.

    Examples
    --------
    >>> a, b = torch.randn(2, 200, 1, generator=torch.Generator().manual_seed(0))
    >>> bool(hsic(a, a**2) > 10 * hsic(a, b).abs())
    True
    """
    if a.ndim != 2 or b.ndim != 2 or len(a) != len(b) or len(a) < FEWEST_ROWS:
        raise ValueError(
            f"hsic needs two matrices with the same {FEWEST_ROWS} or more rows, not shapes "
            f"{tuple(a.shape)} and {tuple(b.shape)}."
        )
    if not isinstance(widths, tuple | list) or len(widths) != 2 or not all(map(is_width, widths)):
        raise ValueError(f"widths must be two positive, finite numbers, not {widths!r}.")
    return hsic_of_kernels(kernel(a, widths[0]), kernel(b, widths[1]))


def is_width(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def hsic_of_kernels(K: Tensor, L: Tensor) -> Tensor:
    """Return the estimate from two kernel matrices whose diagonals are zero."""
    n = len(K)
    pairs = (K * L).sum()
    triples = (K.sum(0) * L.sum(0)).sum()
    return (pairs - 2 * triples / (n - 2) + K.sum() * L.sum() / ((n - 1) * (n - 2))) / (n * (n - 3))


def kernel(features: Tensor, width: float | Tensor) -> Tensor:
    """Return the Gaussian kernel of each pair of rows, with zeros on the diagonal."""
    exponent = _squared_distances(features) / (-2 * width**2)
    # A CPU is very slow with subnormal numbers, so values whose products would be are made 0.
    lowest = math.log(torch.finfo(exponent.dtype).tiny) / 3
    dropped = (exponent < lowest).fill_diagonal_(True)
    return exponent.clamp(min=lowest).exp().masked_fill(dropped, 0)


def distances_apart(features: Tensor) -> Tensor:
    """Return the distances between those rows that differ."""
    distances = torch.pdist(_precise(features.detach()))
    return distances[distances > 0]


def _squared_distances(features: Tensor) -> Tensor:
    # The estimate is a small difference of large sums, which half precision would lose.
    with torch.autocast(features.device.type, enabled=False):
        features = _precise(features)
        centred = features - features.mean(0).detach()
        lengths = centred.square().sum(1)
        return (lengths[:, None] + lengths - 2 * centred @ centred.T).clamp(min=0)


def _precise(features: Tensor) -> Tensor:
    return features.to(torch.promote_types(features.dtype, torch.float32))
