"""The book's style, figures and tables.

style     the colours, `use_style`, and `show` for a figure with its caption
table     `show_table`, for a small table with its point in bold
slider    `show_slider`, for figures that were drawn ahead
cube      functions on the Boolean cube
remedies  errors and bounds of training methods
trees     abstract trees, and rates by group
"""

from spurious_utils.plots.cube import CubePanel, plot_cubes
from spurious_utils.plots.remedies import plot_differences, plot_four_bars
from spurious_utils.plots.slider import show_slider
from spurious_utils.plots.style import COLORS, PALETTE, show, use_style
from spurious_utils.plots.table import show_table
from spurious_utils.plots.trees import plot_abstract_tree, plot_group_rates

__all__ = [
    "COLORS",
    "PALETTE",
    "CubePanel",
    "plot_abstract_tree",
    "plot_cubes",
    "plot_differences",
    "plot_four_bars",
    "plot_group_rates",
    "show",
    "show_slider",
    "show_table",
    "use_style",
]
