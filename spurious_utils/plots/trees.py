"""Pictures of an abstract tree, and of verdicts by group."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spurious_utils.plots.style import COLORS, PALETTE


def plot_abstract_tree(axes: Axes, splits: pd.DataFrame) -> None:
    """Draw the output of `data_bias.possible_splits`: one line for each split, with its two leaves.

    A leaf is blue if only one class is possible there, and grey otherwise.
    """

    def box(x: float, y: float, text: str, face: str, ink: str = "black") -> None:
        frame = {"boxstyle": "round,pad=0.3", "facecolor": face, "edgecolor": PALETTE["grey"]}
        axes.text(x, y, text, ha="center", va="center", bbox=frame, color=ink, parse_math=False)

    middle = (len(splits) - 1) / 2
    box(0.06, middle, "training\nsets", "white")
    for y, split in enumerate(splits.to_dict("records")):
        axes.plot([0.06, 0.24, 0.93], [middle, y, y], color=PALETTE["grey"], lw=1, zorder=0)
        if pd.isna(split["column"]):
            name = "no split"
        elif np.isinf(split["low"]):
            name = f"{split['column']} < {split['high']:g}"
        else:
            name = f"{split['column']} ≤ {split['low']:g}"
        box(0.48, y, name, "white")
        for x, classes in ((0.8, split["left"]), (0.93, split["right"])):
            colours = (COLORS["certified"], "white") if len(classes) == 1 else ("#DDDDDD", "black")
            box(x, y, " or ".join(map(str, classes)) or "empty", *colours)
    for x, heading in ((0.48, "possible split"), (0.8, "if yes"), (0.93, "if no")):
        axes.text(x, -0.9, heading, ha="center", va="center", weight="bold")
    axes.set(xlim=(0, 1), ylim=(len(splits) - 0.5, -1.4))
    axes.set_axis_off()


def plot_group_rates(axes: Axes, table: pd.DataFrame) -> None:
    """Draw certified shares with their intervals, one line for each group.

    ``table`` has the columns of `Certification.by_group`, and ``group`` and ``percent``.
    """
    looks = zip(("purple", "green", "sky", "charcoal"), "os^D", strict=True)
    for (group, rows), (colour, marker) in zip(table.groupby("group"), looks, strict=True):
        ink, x = PALETTE[colour], rows["percent"]
        axes.plot(x, 100 * rows["certified"], marker=marker, ms=4, color=ink, label=group)
        axes.fill_between(x, 100 * rows["low"], 100 * rows["high"], color=ink, alpha=0.15, lw=0)
    axes.set(xlabel="budget, % of training rows", ylabel="% certified", ylim=(-3, 103))
