"""One look for every figure."""

import base64
import io
import json

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from spurious_utils.plots._notebook import publish, publish_caption

_SHARPNESS = 1.5  # Pixels drawn for each pixel shown.

# Okabe and Ito's colour-blind-safe palette, with two greys.
PALETTE = {
    "blue": "#0072B2",
    "orange": "#E69F00",
    "green": "#009E73",
    "vermilion": "#D55E00",
    "purple": "#CC79A7",
    "sky": "#56B4E9",
    "yellow": "#F0E442",
    "grey": "#999999",
    "charcoal": "#333333",
}

# A method, a quantity or a verdict keeps its colour in every chapter.
COLORS = {
    "vanilla": PALETTE["charcoal"],
    "MS": PALETTE["vermilion"],
    "random features": PALETTE["grey"],
    "augmentation": PALETTE["green"],
    "StylisedIN": PALETTE["sky"],
    "random texture": PALETTE["sky"],
    "adversarial": PALETTE["blue"],
    "regularised": PALETTE["purple"],
    "LearnedMixin": PALETTE["purple"],
    "RUBi": PALETTE["green"],
    "ReBias": PALETTE["blue"],
    "source error": PALETTE["sky"],
    "target error": PALETTE["orange"],
    "error + c": PALETTE["blue"],
    "error + D": PALETTE["purple"],
    "published": PALETTE["charcoal"],
    "interval": PALETTE["orange"],
    "tight": PALETTE["blue"],
    "certified": PALETTE["blue"],
    "refuted": PALETTE["vermilion"],
    "unknown": PALETTE["grey"],
}


def use_style() -> None:
    """Make the book's style matplotlib's default.

    Examples
    --------
    >>> with plt.rc_context():
    ...     use_style()
    ...     plt.rcParams["axes.spines.top"]
    False
    """
    sns.set_theme(
        style="ticks",
        palette=list(PALETTE.values()),
        font="DejaVu Sans",
        font_scale=0.9,
        rc={
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.dpi": 110,
            "figure.facecolor": "white",
            "figure.figsize": (7.0, 3.4),
            "legend.frameon": False,
        },
    )


def show(figure: Figure, alt: str, *, caption: str = "") -> None:
    """Display a figure in a notebook and close it.

    Parameters
    ----------
    figure : Figure
        What to display.
    alt : str
        What the figure shows, in a sentence or two, for readers who cannot see it.
    caption : str
        The point that it makes, in Markdown. It stands below the figure, and an opening such as
        "Figure 1.2." is set in bold.

    Examples
    --------
    >>> figure, axes = plt.subplots()
    >>> _ = axes.plot([0, 1], [0, 1])
    >>> show(figure, "A straight line rises from (0, 0) to (1, 1).")
    A straight line rises from (0, 0) to (1, 1).
    """
    if not alt.strip():
        raise ValueError("alt is empty. Say in a sentence what the figure shows.")
    png, width = rendered(figure)
    # The book's build takes the image's alt attribute from the plain-text version.
    publish({"image/png": png, "text/plain": alt}, {"image/png": {"alt": alt, "width": width}})
    publish_caption(caption)


def rendered(figure: Figure, *, crop: bool = True) -> tuple[str, int]:
    """Close a figure, and return it as a PNG in base 64 with the width to show it at."""
    png, dpi = io.BytesIO(), _SHARPNESS * figure.dpi
    # The book's dark theme recolours all but the pictures. Their places are known only once the
    # figure has been drawn at its final size, just before the notes are written into the file.
    notes: dict[str, str] = {}
    listener = figure.canvas.mpl_connect(
        "draw_event", lambda _: notes.update(pictures=json.dumps(_picture_boxes(figure)))
    )
    bounds = "tight" if crop else None
    figure.savefig(png, format="png", dpi=dpi, bbox_inches=bounds, metadata=notes)
    figure.canvas.mpl_disconnect(listener)
    plt.close(figure)
    width = int.from_bytes(png.getvalue()[16:20])
    return base64.b64encode(png.getvalue()).decode(), round(width / _SHARPNESS)


def _picture_boxes(figure: Figure) -> list[list[int]]:
    """Return left, bottom, right and top, in pixels, of each image and of its colour bar."""
    boxes = []
    for axes in figure.axes:
        for image in axes.images:
            extent = Bbox(np.sort(image.get_window_extent(), axis=0))
            boxes.append(Bbox.intersection(extent, axes.bbox))
            if image.colorbar is not None:
                boxes.append(image.colorbar.ax.bbox)
    return [[round(edge) for edge in box.extents] for box in boxes if box is not None]
