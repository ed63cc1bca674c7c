import numpy as np
import pytest

from spurious_utils.data import make_shapes, paint, shortcut_colours

GREY = np.ones((2, 1, 3, 3))


def test_shapes_differ_in_outline_and_not_in_area():
    X, y = make_shapes(2000, seed=3)
    area = X.sum(axis=(1, 2, 3))
    assert area[y == 1].mean() == pytest.approx(area[y == 0].mean(), rel=0.03)

    # The mean squared distance from the centre, over the area, has a closed form for each shape.
    grid, weight = np.mgrid[:28, :28], X / area[:, None, None, None]
    centre = (weight * grid).sum(axis=(2, 3), keepdims=True)
    inertia = (weight * (grid - centre) ** 2).sum(axis=(1, 2, 3)) / area
    np.testing.assert_allclose(inertia, np.where(y, 27**-0.5, 0.5 / np.pi), rtol=0.04)


def test_no_shape_is_cut_by_the_border():
    X, _ = make_shapes(2000)
    assert max(X[:, :, [0, -1]].max(), X[:, :, :, [0, -1]].max()) < 0.7


def test_the_seed_decides_the_shapes():
    first, again, other = (make_shapes(4, seed=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("n_colours", [2, 10])
@pytest.mark.parametrize("rate", [0, 0.3, 0.9, 1])
def test_colours_follow_the_rate(rate, n_colours):
    y = np.arange(40_000) % n_colours
    offset = (shortcut_colours(y, rate=rate, n_colours=n_colours) - y) % n_colours
    expected = [rate] + [(1 - rate) / (n_colours - 1)] * (n_colours - 1)
    shares = np.bincount(offset, minlength=n_colours) / len(y)
    np.testing.assert_allclose(shares, expected, atol=0.01 if 0 < rate < 1 or n_colours > 2 else 0)


def test_paint_scales_the_ink_and_keeps_its_input():
    grey = np.float32([[[[0, 0.5, 1]]]] * 2)
    painted = paint(grey, [1, 0])
    np.testing.assert_allclose(painted[0, :, 0] * 255, np.outer([230, 159, 0], [0, 0.5, 1]), 1e-6)
    np.testing.assert_array_equal(painted[1], paint(grey, 0)[0])
    assert grey.ravel().tolist() == [0, 0.5, 1] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_shapes(0), "1 or more"),
        (lambda: shortcut_colours([0], rate=90), "probability"),
        (lambda: shortcut_colours([0], rate=np.nan), "probability"),
        (lambda: shortcut_colours([0, 7], rate=1), "raise n_colours"),
        (lambda: shortcut_colours([0], rate=1, n_colours=11), "from 2 to 10"),
        (lambda: paint(GREY[:, 0], 0), "shape"),
        (lambda: paint(GREY * 255, 0), "Divide"),
        (lambda: paint(GREY, -1), "from 0 to 9"),
        (lambda: paint(GREY, [0, 1, 0]), "each of the 2 images"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
