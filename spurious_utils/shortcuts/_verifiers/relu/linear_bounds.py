"""Linear bound propagation (CROWN): replace each ReLU by a line, and minimise what is left.

Without hidden layers nothing is replaced, so the bound is the exact worst case.
"""

from dataclasses import dataclass

import numpy as np

from spurious_utils.shortcuts._sets.region import Region
from spurious_utils.shortcuts._verifiers.relu.network import RowNetworks

Interval = tuple[np.ndarray, np.ndarray]
_BISECTIONS = 60


@dataclass(frozen=True, eq=False)
class Bounds:
    """What is known of each row's network over its region.

    ``hidden`` encloses each ReLU's input. ``beaten[i, j]`` says that class j cannot win on row i,
    even with the ``allowance`` for rounding. ``candidates`` are the most promising flips.
    """

    hidden: list[Interval]
    allowance: np.ndarray
    beaten: np.ndarray
    candidates: np.ndarray

    def safe(self) -> np.ndarray:
        return np.asarray(self.beaten.all(axis=1))


def bound_margins(networks: RowNetworks) -> Bounds:
    region, rows = networks.region, np.arange(len(networks.labels))
    hidden: list[Interval] = []
    for weight, bias in zip(networks.weights[:-1], networks.biases[:-1], strict=True):
        both = np.concatenate([weight, -weight])[None]
        slopes, offset = _back_to_inputs(networks, hidden, both, np.hstack([bias, -bias]))
        lowest = offset + _quick_minimum(slopes, region)
        if hidden:
            # Plain intervals are sometimes the tighter of the two.
            low, high = (np.maximum(end, 0) for end in hidden[-1])
            plain = low @ both[0].clip(0, None).T + high @ both[0].clip(None, 0).T
            lowest = np.maximum(lowest, plain + np.hstack([bias, -bias]))
        lower, minus_upper = np.split(lowest, 2, axis=1)
        hidden.append((lower, -minus_upper))

    weight, bias = networks.weights[-1], networks.biases[-1]
    slopes, offset = _back_to_inputs(
        networks,
        hidden,
        weight[networks.labels, None] - weight,
        bias[rows, networks.labels, None] - bias,
    )
    lowest, minimisers = _exact_minimum(slopes, region)
    margin = offset + lowest
    margin[rows, networks.labels] = np.inf
    allowance = networks.rounding_allowance([upper for _, upper in hidden])
    return Bounds(hidden, allowance, margin > allowance, minimisers[rows, margin.argmin(axis=1)])


def _back_to_inputs(
    networks: RowNetworks, hidden: list[Interval], slopes: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From linear functions of the last ReLUs in ``hidden`` to ones of the inputs, lying below."""
    for layer, (lower, upper) in reversed(list(enumerate(hidden))):
        below, above = np.minimum(lower, 0), np.maximum(upper, 0)
        # The chord from (lower, 0) to (upper, upper) lies above a ReLU; 0 and z lie below it.
        chord = np.divide(above, above - below, out=np.zeros_like(above), where=above > below)
        floor = above > -below
        offset = offset + _apply(slopes.clip(None, 0), -chord * below)
        slopes = slopes * np.where(slopes < 0, chord[:, None], floor[:, None])
        offset = offset + _apply(slopes, networks.biases[layer])
        slopes = slopes @ networks.weights[layer]
    return slopes, offset


def _apply(slopes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (slopes @ vectors[..., None])[..., 0]


def _quick_minimum(slopes: np.ndarray, region: Region) -> np.ndarray:
    """A lower bound that is exact for a box, and for a ball that no limit cuts."""
    lowest = _apply(slopes.clip(0, None), region.low) + _apply(slopes.clip(None, 0), region.high)
    if region.radius is None:
        return lowest
    in_ball = _apply(slopes, region.centre) - region.radius * np.linalg.norm(slopes, axis=-1)
    return np.maximum(lowest, in_ball)


def _exact_minimum(slopes: np.ndarray, region: Region) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum of each linear function over its region, and where it is reached."""
    low, high, centre = region.low[:, None], region.high[:, None], region.centre[:, None]
    if region.radius is None:
        corner = np.where(slopes > 0, low, np.where(slopes < 0, high, centre))
        return (slopes * corner).sum(axis=-1), corner

    # For any t > 0, the minimum over the box of slopes·d + (|d|² - radius²) / 2t is a lower
    # bound. It is exact at the t whose minimiser d has length radius, which bisection finds.
    def move(t: np.ndarray) -> np.ndarray:
        return (-t[..., None] * slopes).clip(low - centre, high - centre)

    short = region.radius / np.linalg.norm(slopes, axis=-1).clip(1e-100, None)
    long = short * 1e15
    for _ in range(_BISECTIONS):
        middle = np.sqrt(short * long)
        fits = np.linalg.norm(move(middle), axis=-1) <= region.radius
        short, long = np.where(fits, middle, short), np.where(fits, long, middle)
    best = move(short)
    penalty = ((best**2).sum(axis=-1) - region.radius**2) / (2 * short)
    return (slopes * (centre + best)).sum(axis=-1) + penalty, centre + best
