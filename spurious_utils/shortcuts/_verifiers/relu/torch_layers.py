"""The affine layer that one torch call stands for."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from spurious_utils._inputs import to_numpy
from spurious_utils.shortcuts._verifiers.relu.network import Layer

_ARITHMETIC = {
    getattr(Tensor, name + in_place): name
    for name in ("add", "sub", "mul", "div")
    for in_place in ("", "_")
} | {getattr(torch, name): name for name in ("add", "sub", "mul", "div")}


def affine(func: Callable, args: tuple, kwargs: dict, result: Tensor) -> Layer | None:
    """Return None unless the call is a known affine step, on each row alone."""
    x, *constants = args
    if func is F.batch_norm and kwargs.get("training") is False:
        by_channel = (-1, *[1] * (x.ndim - 2))
        mean, variance = (_numbers(part).reshape(by_channel) for part in constants)
        centred = diagonal(x, 1, -mean).then(diagonal(x, (variance + kwargs["eps"]) ** -0.5, 0))
        scale, shift = _numbers(kwargs["weight"], absent=1), _numbers(kwargs["bias"])
        return centred.then(diagonal(x, scale.reshape(by_channel), shift.reshape(by_channel)))
    if kwargs:
        return None
    if func is F.linear and x.ndim == result.ndim == 2:
        return Layer.dense(_numbers(constants[0]), _numbers((*constants, None)[1]))
    if func in (torch.matmul, Tensor.matmul) and x.ndim == constants[0].ndim == 2:
        return Layer.dense(_numbers(constants[0]).T, 0)
    if func in _ARITHMETIC and len(constants) == 1 and result.shape == x.shape:
        value, name = _numbers(constants[0]), _ARITHMETIC[func]
        if (value.ndim == x.ndim and len(value) > 1) or (name == "div" and not value.all()):
            return None
        if name in ("add", "sub"):
            return diagonal(x, 1, value if name == "add" else -value)
        return diagonal(x, value if name == "mul" else 1 / value, 0)
    return None


def diagonal(x: Tensor, scale: ArrayLike, shift: ArrayLike) -> Layer:
    scale, shift = (
        np.broadcast_to(np.asarray(part, dtype=float), (1, *x.shape[1:])).ravel()
        for part in (scale, shift)
    )
    weight = sparse.diags_array(scale, format="csr")
    return Layer(weight, shift, abs(weight), abs(shift), roundings=4)


def _numbers(value: Tensor | float | None, absent: float = 0) -> np.ndarray:
    return to_numpy(absent if value is None else value).astype(np.float64)
