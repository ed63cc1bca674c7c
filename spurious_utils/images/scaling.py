"""Scale a part of an image to a square, with the pixels of Pillow's bilinear ``resize``.

Pillow takes over twice as long, because it blends one pixel at a time where this blends whole
lines. torch's ``interpolate`` is as quick but rounds otherwise, which would change seeded runs.
"""

import math

import numpy as np
from PIL import Image

from spurious_utils._compiled import compiled

Box = tuple[float, float, float, float]  # Left, top, right and bottom.
_BITS = 22  # Pillow's weights are whole numbers, in which 2²² stands for 1.
_FITS_IN_CACHE = 1_000_000  # Turning more pixels on their side costs more than it saves.


def scaled(image: Image.Image, box: Box, size: int) -> np.ndarray:
    """Return the box of an RGB image as 8-bit values of shape (3, size, size)."""
    # Pillow 13 scales the height first if that shrinks far more, and so rounds otherwise.
    is_tall = image.height - size > max(0, 2 * (image.width - size))
    if is_tall or image.width * image.height > _FITS_IN_CACHE:
        pixels = _pixels(image.resize((size, size), Image.Resampling.BILINEAR, box))
    else:
        pixels = _across_then_down(image, box, size)
    return _colours(pixels.ravel()).reshape(3, size, size)


def _across_then_down(image: Image.Image, box: Box, size: int) -> np.ndarray:
    left, top, right, bottom = map(float, box)
    # The pixels just outside the box count too.
    margin = math.ceil(max(right - left, bottom - top) / size) + 1
    x, y = max(int(left) - margin, 0), max(int(top) - margin, 0)
    ends = min(int(right) + margin, image.width), min(int(bottom) + margin, image.height)
    columns = _blend(_pixels(image.crop((x, y, *ends))).T.copy(), x, left, right, size)
    return _blend(columns.T.copy(), y, top, bottom, size)


def _pixels(image: Image.Image) -> np.ndarray:
    """Return one number for each pixel, which holds its three colours and a spare byte."""
    return np.frombuffer(image.tobytes("raw", "RGBX"), np.uint32).reshape(image.height, image.width)


@compiled
def _blend(pixels: np.ndarray, first: int, start: float, end: float, size: int) -> np.ndarray:
    """Make ``size`` lines that span start to end, from lines that are counted from ``first``."""
    lines = pixels.view(np.uint8)
    blended, sums = np.empty((size, lines.shape[1]), np.uint8), np.empty(lines.shape[1], np.int32)
    step = (end - start) / size
    reach = max(step, 1.0)
    for i in range(size):
        centre = start + (i + 0.5) * step
        low = max(int(centre - reach + 0.5), first)
        high = min(int(centre + reach + 0.5), first + len(lines))
        weights = np.maximum(1 - np.abs((np.arange(low, high) - centre + 0.5) * (1 / reach)), 0)
        weights /= weights.sum()
        sums[:] = 2 ** (_BITS - 1)
        for j in range(low, high):
            weight, line = np.int32(weights[j - low] * 2**_BITS + 0.5), lines[j - first]
            for k in range(len(sums)):
                sums[k] += weight * line[k]
        for k in range(len(sums)):
            blended[i, k] = sums[k] >> _BITS
    return blended.view(np.uint32)


@compiled
def _colours(pixels: np.ndarray) -> np.ndarray:
    colours = np.empty((3, len(pixels)), np.uint8)
    for i in range(len(pixels)):
        for colour in range(3):
            colours[colour, i] = pixels[i] >> 8 * colour
    return colours
