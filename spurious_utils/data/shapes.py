"""Circles and triangles: the simplest images that a colour can be a shortcut for."""

import numpy as np

from spurious_utils._checks import check_count

_SIDE = 28


def make_shapes(n: int, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw grey circles (label 0) and triangles (label 1) of random size, place and angle.

    Both have the same distribution of areas, so the amount of ink does not give the label away.

    Parameters
    ----------
    n : int
        The number of images. The two labels are equally frequent, up to one image.
    seed : int, default 0
        Decides the order, sizes, places and angles.

    Returns
    -------
    X : ndarray of shape (n, 1, 28, 28)
        float32, from 0 for the background to 1 for the shape.
    y : ndarray of shape (n,)
        The labels.

    Examples
    --------
    >>> X, y = make_shapes(6)
    >>> X.shape, int(y.sum())
    ((6, 1, 28, 28), 3)
    """
    check_count("n", n)
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n, dtype=np.int64) % 2)
    radius = rng.uniform(5, 7, (n, 1, 1))
    angle = rng.uniform(0, 2 * np.pi, (n, 1, 1))
    centre = (_SIDE - 1) / 2 + rng.uniform(-2.5, 2.5, (2, n, 1, 1))
    down, across = np.mgrid[:_SIDE, :_SIDE][:, None] - centre

    # Each is a pixel's distance from the outline, positive inside the shape.
    circle = radius - np.hypot(down, across)
    normals = [angle + side * 2 * np.pi / 3 for side in range(3)]
    reach = np.max([down * np.sin(normal) + across * np.cos(normal) for normal in normals], axis=0)
    triangle = radius * np.sqrt(np.pi / np.sqrt(27)) - reach

    depth = np.where(y[:, None, None] == 1, triangle, circle)
    return np.clip(depth + 0.5, 0, 1).astype(np.float32)[:, None], y
