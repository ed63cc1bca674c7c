"""The figure of an audit report."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spurious_utils.plots.style import COLORS, PALETTE
from spurious_utils.shortcuts._report.evidence import Evidence
from spurious_utils.shortcuts._report.wording import printed

_COLORS = {
    "source error": COLORS["source error"],
    "flipped": COLORS["error + c"],
    "unknown": COLORS["unknown"],
    "φ": PALETTE["yellow"],
    "D estimate": COLORS["error + D"],
    "target error": COLORS["target error"],
}
# For a reader who has not met the book's symbols.
_PLAIN = {"source error": "wrong", "unknown": "not settled", "φ": "margin for chance"}


def plot_report(report: Evidence, ax: Axes | None) -> Figure:
    """Draw the bound as a bar of its terms, above the target's terms if there are any."""
    error = {"source error": report.error}
    name = "bound\nerror + c + φ" if report.labelled else "bound\nc + φ"
    bars = {name: _terms(report)}
    if report.divergence is not None and report.labelled:
        bars["estimate\nerror + D"] = error | {"D estimate": report.divergence}
    if report.target_error is not None:
        bars["measured\non the target"] = {"target error": report.target_error}
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 1.3 + 0.55 * len(bars)), layout="constrained")
    _stack(ax, bars, "vacuous" if report.bound == 1 else str(printed(report, "bound")), {})
    ax.set(xlim=(0, 1.13), xticks=[0, 0.2, 0.4, 0.6, 0.8, 1], xlabel="share of rows")
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure


def plot_for_page(report: Evidence) -> Figure:
    """Draw the bound alone, in plain words, and leave pyplot out of it."""
    figure = Figure(figsize=(4.6, 1.6), layout="constrained")
    ax = figure.subplots()
    _stack(ax, {"bound": _terms(report)}, f"{printed(report, 'bound'):.1%}", _PLAIN)
    ax.set(xlim=(0, 1.17), xticks=[0, 0.25, 0.5, 0.75, 1], yticks=[], xlabel="share of cases")
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.spines[["left", "top", "right"]].set_visible(False)
    return figure


def _terms(report: Evidence) -> dict[str, float]:
    return {
        "source error": report.error,
        "flipped": report.c_lower,
        "unknown": report.c_upper - report.c_lower,
        "φ": report.phi,
    }


def _stack(ax: Axes, bars: dict[str, dict[str, float]], bound: str, names: dict[str, str]) -> None:
    """Stack the parts of each bar, up to 1. The first bar is the bound."""
    legend = {}
    for place, (name, parts) in enumerate(bars.items()):
        total = 0.0
        for part, value in parts.items():
            shown = min(value, 1 - total)
            drawn = ax.barh(name, shown, left=total, height=0.6, color=_COLORS[part], linewidth=0)
            if shown > 0:
                legend[names.get(part, part)] = drawn
            total += shown
        ax.text(total + 0.01, place, f"{total:.3f}" if place else bound, va="center")
    ax.invert_yaxis()
    ax.legend(
        list(legend.values()),
        list(legend),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2 if names and len(legend) > 3 else len(legend),
        frameon=False,
        handlelength=1,
        columnspacing=1,
    )
