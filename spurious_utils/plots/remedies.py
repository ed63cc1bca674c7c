"""Figures that compare training methods."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from spurious_utils.plots.style import COLORS, PALETTE

_BARS = ("source error", "target error", "error + c", "error + D")
_ATTACK = "error + c, attack"
_WIDTH = 0.2


def plot_four_bars(models: pd.DataFrame, *, panel: str) -> Figure:
    """Draw the paper's four bars for each method, as the mean and standard deviation of its rows.

    Parameters
    ----------
    models : DataFrame
        One row for each model, with the columns "method", "source error", "target error" and
        "error + D", and one or both of "error + c" (proved) and "error + c, attack" (a lower
        bound). An attack's figure is a mark on the proved bar, or a hatched bar if there is none.
    panel : str
        The column that names each row's panel.

    Examples
    --------
    >>> row = {"rate": 1, "method": "MS", "source error": 0.0, "target error": 0.4}
    >>> row |= {"error + c": 1.0, "error + D": 0.8}
    >>> figure = plot_four_bars(pd.DataFrame([row]), panel="rate")
    >>> [float(bar.get_height()) for bar in figure.axes[0].patches]
    [0.0, 0.4, 1.0, 0.8]
    """
    proved = "error + c" in models
    columns = [_ATTACK if bar == "error + c" and not proved else bar for bar in _BARS]
    if missing := [name for name in (panel, "method", *columns) if name not in models]:
        raise ValueError(f"models lacks the columns {missing}.")
    methods, groups = list(models["method"].unique()), models.groupby(panel, sort=False)
    figure, panels = _grid(len(groups), height=1.7, extra=2.2)
    for axes, (title, rows) in zip(panels, groups, strict=True):
        by_method = rows.groupby("method")
        for index, (bar, column) in enumerate(zip(_BARS, columns, strict=True)):
            found = by_method[column].agg(["mean", "std"]).reindex(methods)
            at = np.arange(len(methods)) + (index - 1.5) * _WIDTH
            label = {"error + c": "error + c (proved)", _ATTACK: "error + c (attack: lower bound)"}
            axes.bar(
                at,
                found["mean"],
                _WIDTH,
                yerr=found["std"],
                label=label.get(column, column),
                color=COLORS[bar],
                hatch="/////" if column == _ATTACK else None,
                linewidth=0,
                error_kw={"linewidth": 0.8, "ecolor": PALETTE["charcoal"]},
            )
            if column == "error + c" and _ATTACK in models:
                reached = by_method[_ATTACK].mean().reindex(methods)
                axes.plot(at, reached, "wo", ms=3.5, mec="black", label="reached by an attack")
        axes.axhline(1, color=PALETTE["grey"], linewidth=0.6, linestyle=":")
        axes.set_xticks(
            range(len(methods)), methods, rotation=40, ha="right", rotation_mode="anchor"
        )
        axes.set_title(str(title))
    for axes in panels[:-2]:
        axes.tick_params(labelbottom=False)
    if len(panels) % 2 and len(panels) > 1:
        # These labels hang into the empty corner, so the layout need make no room for them.
        panels[-2].xaxis.set_in_layout(False)
    figure.supylabel("share of held-out rows", fontsize="medium")
    handles = [bars for bars in panels[0].containers if isinstance(bars, BarContainer)]
    marks = [line for line in panels[0].lines if line.get_marker() == "o"]
    figure.legend(handles=[*handles, *marks], loc="outside upper center", ncols=2)
    return figure


def plot_differences(differences: pd.DataFrame, *, panel: str, label: str) -> Figure:
    """Draw each method's paired difference from a baseline, with its interval.

    Parameters
    ----------
    differences : DataFrame
        With the columns "method", "difference", "low" and "high".
    panel : str
        The column that names each row's panel. Each panel has its own scale.
    label : str
        What the horizontal axis measures.

    Examples
    --------
    >>> row = {"rate": 1, "method": "MS", "difference": -0.1, "low": -0.2, "high": 0.0}
    >>> figure = plot_differences(pd.DataFrame([row]), panel="rate", label="change in error")
    >>> figure.axes[0].get_title()
    '1'
    """
    methods, groups = list(differences["method"].unique()), differences.groupby(panel, sort=False)
    figure, panels = _grid(len(groups), height=0.55 + 0.2 * len(methods), extra=0.3)
    for axes, (title, rows) in zip(panels, groups, strict=True):
        for row in rows.to_dict("records"):
            at, colour = methods.index(row["method"]), COLORS.get(row["method"], "black")
            axes.hlines(at, row["low"], row["high"], color=colour)
            axes.plot(row["difference"], at, "o", color=colour, markersize=5)
        axes.axvline(0, color=PALETTE["charcoal"], linewidth=0.6)
        axes.set(title=str(title), ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), methods)
        axes.locator_params(axis="x", nbins=4)
    figure.supxlabel(label, fontsize="medium")
    return figure


def _grid(count: int, *, height: float, extra: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    size = (4.4 + 0.8 * columns, rows * height + extra)
    figure, grid = plt.subplots(rows, columns, figsize=size, sharey=True, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])
