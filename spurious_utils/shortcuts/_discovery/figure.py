"""The figure of a discovery."""

from textwrap import fill

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spurious_utils.plots.style import PALETTE
from spurious_utils.shortcuts._discovery.findings import Findings

_KINDS = {True: ("confirmed", PALETTE["sky"]), False: ("not confirmed", PALETTE["grey"])}


def plot_reliance(found: Findings, top: int, ax: Axes | None) -> Figure:
    shown = found.tested.head(top)
    if ax is None:
        _, ax = plt.subplots(figsize=(4.8, 1.2 + 0.28 * len(shown)), layout="constrained")
    for confirmed, (label, colour) in _KINDS.items():
        places = np.flatnonzero(shown["confirmed"] == confirmed)
        if len(places):
            ax.barh(places, shown["reliance"].iloc[places], color=colour, label=label)
    ax.hlines(range(len(shown)), shown["low"], shown["high"], color=PALETTE["charcoal"])
    names = [fill(str(name), 22, max_lines=2, placeholder="…") for name in shown.index]
    # A name such as "$ in, $ out" is no formula.
    ax.set_yticks(range(len(shown)), names, parse_math=False)
    ax.set(xlabel="right answers that flip", xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=5)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, handlelength=1)
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure
