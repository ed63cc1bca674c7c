import base64
import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import ListedColormap, rgb_to_hsv
from matplotlib.figure import Figure
from PIL import Image

from spurious_utils import plots
from spurious_utils.plots.style import rendered
from tools.pages.dark import darkened


def test_a_figure_needs_alt_text():
    with pytest.raises(ValueError, match="alt is empty"):
        plots.show(Figure(), " ")


def test_a_shown_figure_is_closed_so_that_a_notebook_does_not_draw_it_twice():
    figure = plt.figure()
    plots.show(figure, "Nothing.")
    assert not plt.fignum_exists(figure.number)


def test_an_image_and_its_colour_bar_keep_the_same_scale_in_the_dark():
    figure, axes = plt.subplots(figsize=(3, 2))
    figure.colorbar(axes.imshow([[0, 1]], cmap=ListedColormap(["#000040", "#c0c0ff"])))
    light = Image.open(io.BytesIO(base64.b64decode(rendered(figure)[0])))
    before, after = np.asarray(light.convert("RGB")), np.asarray(darkened(light))
    assert (after == before)[(before == [0, 0, 0x40]).all(axis=2)].mean() > 0.99


@pytest.mark.parametrize("crop", [True, False])
def test_the_dark_copy_keeps_a_picture_and_recolours_the_rest(crop):
    figure, (picture, bars) = plt.subplots(1, 2, figsize=(4, 2), layout="constrained")
    picture.imshow(np.full((4, 4, 3), [10, 20, 90], dtype=np.uint8))
    picture.set_axis_off()
    bars.bar([0], [1], color=plots.PALETTE["orange"])
    light = Image.open(io.BytesIO(base64.b64decode(rendered(figure, crop=crop)[0])))
    before, after = np.asarray(light.convert("RGB")), np.asarray(darkened(light))

    def becomes(colour):
        return after[(before == colour).all(axis=2)]

    assert (becomes([10, 20, 90]) == [10, 20, 90]).all(axis=1).mean() > 0.98
    assert (becomes([255, 255, 255]) == 0x12).all(axis=1).mean() > 0.99
    assert (becomes([0, 0, 0]) > 200).all()
    (orange,) = np.unique(becomes([230, 159, 0]), axis=0)
    assert rgb_to_hsv(orange / 255)[0] == pytest.approx(159 / 230 / 6, abs=0.005)
