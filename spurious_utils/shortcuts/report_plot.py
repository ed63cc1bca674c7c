"""The figure of an audit report."""

from decimal import ROUND_CEILING

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spurious_utils.plots.style import COLORS, PALETTE
from spurious_utils.shortcuts._rounding import rounded

_COLORS = {
    "source error": COLORS["source error"],
    "flipped": COLORS["error + c"],
    "unknown": COLORS["unknown"],
    "φ": PALETTE["yellow"],
    "D estimate": COLORS["error + D"],
    "target error": COLORS["target error"],
}


def plot_bars(bars: dict[str, dict[str, float]], ax: Axes | None) -> Figure:
    """Stack the parts of each named bar, up to 1."""
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 1.3 + 0.55 * len(bars)), layout="constrained")
    legend = {}
    for place, (name, parts) in enumerate(bars.items()):
        total = 0.0
        for part, value in parts.items():
            shown = min(value, 1 - total)
            drawn = ax.barh(name, shown, left=total, height=0.6, color=_COLORS[part], linewidth=0)
            if shown > 0:
                legend[part] = drawn
            total += shown
        vacuous = "φ" in parts and sum(parts.values()) >= 1
        label = rounded(total, ROUND_CEILING) if "φ" in parts else f"{total:.3f}"
        ax.text(total + 0.01, place, "vacuous" if vacuous else label, va="center")
    ax.set(xlim=(0, 1.13), xticks=[0, 0.2, 0.4, 0.6, 0.8, 1], xlabel="share of rows")
    ax.invert_yaxis()
    ax.legend(
        list(legend.values()),
        list(legend),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(legend),
        frameon=False,
        handlelength=1,
        columnspacing=1,
    )
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure
