"""The hot loops of `sonar`, on every backend, against oracles written with SciPy."""

import numpy as np
import pytest
from gpuanom.kernels.ring import Places, Ring
from gpuanom.kernels.steps import BRIGHT, DIM, FAR, SEAM
from scipy import ndimage

from gpuanom.core.arrays import to_host
from gpuanom.core.window import Window
from gpuanom.ops.black import black_runs, with_fringe
from gpuanom.ops.crowding import crowd_shares, lifted
from gpuanom.ops.gain import amplitudes, local_levels, local_ratio
from gpuanom.ops.ring import ring_energy
from gpuanom.ops.steps import levels_and_votes, step_labels

from ..support import oracles
from ..support.scenes import assert_close


def run(backend, loop, *args):
    def upload(x):
        if not isinstance(x, np.ndarray):
            return x
        return backend.upload(x if x.dtype == bool else x.astype(np.float32))

    with backend.active():
        return to_host(backend.run(loop, *map(upload, args)))


def test_amplitudes_are_bounded_and_zero_where_not_valid(backend, rng):
    pixels = rng.normal(10, 5, (9, 75))
    pixels[0, :3] = 3e38, -3e38, np.inf
    valid = rng.random(pixels.shape) < 0.8
    valid[0, :3] = True
    pixels[~valid] = np.nan
    values, weight = run(backend, amplitudes, pixels, valid, 4.0, 0.5)
    expected = np.where(valid, (2 * (pixels - 4)).clip(0, 1e8), 0)
    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-5)
    np.testing.assert_array_equal(weight, valid)


def test_local_levels_go_by_the_squares_that_are_speckle(backend, rng):
    gains = np.repeat([1, 0.05, 0.05, 1], [90, 90, 60, 60])
    values = rng.gamma(8, 1 / 8, (43, 300)) * gains
    values[:, 180:240] = 0.05  # flat, and so not seabed
    weight = np.ones(values.shape)
    weight[:20, :30] = 0
    values *= weight

    padded = np.pad([values, weight], ((0, 0), (40, 40), (40, 40)))
    means = np.zeros((6, 38))
    for row, col in np.ndindex(means.shape):
        top, left = 40 - 3 + 8 * row - 12, 40 - 2 + 8 * col - 12
        rows = padded[:, top + 2 : top + 32 : 4, left : left + 34]
        inside = rows[1, :, :32] > 0
        here, beside = rows[0, :, :32][inside], rows[0, :, 2:][inside]
        is_even = len(here) > 92 and np.sqrt(here).mean() ** 2 > 0.74 * here.mean()
        if is_even and np.mean(abs(here - beside) > 1e-3 * here) > 0.5:
            means[row, col] = here.mean()
    brightest = ndimage.maximum_filter(means, 9, mode="constant")
    dimmest = ndimage.minimum_filter(np.where(means > 0, means, 9), 9, mode="constant", cval=9)

    level, midway = run(backend, local_levels, values, weight, Window(-3, -2, 48, 304))
    assert_close(level, dimmest * (dimmest < 0.22), 1e-5)
    assert_close(midway, np.sqrt(dimmest * brightest) * (brightest > 4.5 * dimmest), 1e-5)


@pytest.mark.parametrize("box", [(41, 41), (41, 1), (1, 81), (6, 8)])
def test_local_ratio(backend, rng, box):
    weight = 1.0 * (rng.random((47, 261)) < 0.9)
    values = rng.gamma(8, size=weight.shape) * weight
    values[5, 5] = 1e8  # which running sums would not forget
    region = Window(2, 1, 44, 259)
    expected = values * oracles.box_sums(weight, box) / (oracles.box_sums(values, box) + 1e-20)
    found = run(backend, local_ratio, values, weight, region, box, False)
    np.testing.assert_allclose(found, expected[region.slices], rtol=1e-5, atol=1e-9)


def test_local_ratio_keeps_to_one_label(backend, rng):
    labels = 1.0 * rng.integers(4, size=(20, 50))
    values = rng.gamma(8, size=labels.shape)
    own = labels == 2
    ratio = values * oracles.box_sums(own, (9, 9)) / oracles.box_sums(values * own, (9, 9))
    found = run(backend, local_ratio, values, labels, Window.whole(own.shape), (9, 9), True, 2)
    assert_close(found, own * 2 * (np.sqrt((ratio + 0.07) / 1.07) - 1), 1e-5)


def test_pixels_near_a_step_take_the_side_of_the_majority(backend, rng):
    values = rng.gamma(3, 1 / 3, (45, 110))
    values[15:, 60:] *= 0.05
    values[20:26, 30:42] *= 0.05  # a shadow on the bright side
    weight = 1.0 * (rng.random(values.shape) < 0.97)
    levels = np.zeros((2, 6, 14))
    levels[0, :, 6:] = 0.05
    levels[1, :, 2:] = 0.22
    own_level, midway = np.kron(levels, np.ones((8, 8)))[:, 3:, 2:]
    level, votes = run(backend, levels_and_votes, values, weight, levels, Window(-3, -2, 48, 112))
    assert_close(level, np.where(own_level, own_level, 1) * weight, 1e-6)
    near = (midway > 0) & (weight > 0)
    np.testing.assert_array_equal(votes, near * np.where(values < midway, 1, -1))

    def meet(dim, side):
        return np.all([ndimage.maximum_filter(near & (dim == x), side) for x in (0, 1)], axis=0)

    dim = oracles.box_sums(votes, (21, 21)) > 0
    on_edge = meet(dim, 11)
    dim[on_edge] = oracles.box_sums(votes, (3, 3))[on_edge] > 0
    seam = meet(dim, 3) | (on_edge & (dim != (votes > 0)))
    labels = run(backend, step_labels, votes, weight)
    expected = np.select([weight == 0, ~near, seam, dim], [0, FAR, SEAM, DIM], BRIGHT)
    np.testing.assert_array_equal(labels, expected)
    assert set(labels[20:26, 30:42].flat) <= {0, BRIGHT}
    assert set(labels[25:, 70:].flat) <= {0, DIM}


def test_black_areas_are_long_runs_and_the_dark_pixels_that_join_them(backend, rng):
    level = np.where(rng.random((40, 200)) < 0.95, np.linspace(0.5, 2, 200), 0)
    values = rng.gamma(8, 1 / 8, level.shape) * level
    values[:, 20] = 0  # a line, which the image's edges make a run
    values[30, 100:] = 0
    values[10, 24:70:4] = 0  # specks that lead away from the line, further than a fringe goes
    values[20:24, 150:160] = 0  # a shadow
    excess = values - 0.1371 * level
    expected = np.minimum(*(oracles.box_sums(excess, box) for box in [(81, 1), (1, 81)])) < 0
    expected &= level > 0
    runs = run(backend, black_runs, values, level, Window.whole(level.shape))
    np.testing.assert_array_equal(runs, expected)

    fringed = ndimage.binary_dilation(expected, np.ones((11, 11)), 6, mask=excess < 0)
    areas = run(backend, with_fringe, values, level, runs)
    np.testing.assert_array_equal(areas, ndimage.maximum_filter(fringed, 5, mode="constant"))
    assert areas[10, 40]
    assert not areas[10, 68]


@pytest.mark.parametrize(
    ("shape", "ring", "signed"),
    [((3, 30, 135), Ring((40, 56), (16, 32)), False), ((4, 61, 50), Ring((24, 8), (8, 8)), True)],
)
def test_ring_energy(backend, rng, shape, ring, signed):
    weight = 1.0 * (rng.random(shape[1:]) < np.linspace(1, 0.1, shape[2]))
    responses = rng.standard_normal(shape)
    count = oracles.ring_sums(weight, *ring)
    scales = [oracles.ring_sums(abs(r) * weight, *ring) / np.maximum(count, 1) for r in responses]
    ratios = responses / (1.2533 * np.array(scales) + 0.02)
    shares = np.square(ratios)
    if signed:
        main = np.maximum(ratios[::2], 0) ** 2
        shares = main + np.minimum(shares[1::2], main)
    searched = (weight > 0) & (count >= 0.15 * (np.prod(ring.outer) - np.prod(ring.inner)))
    expected = np.where(searched, shares.sum(axis=0) / 2, np.nan)

    core = Window(5, 2, shape[1] - 6, shape[2] - 3)
    places = Places(Window.whole(shape), core, core.aligned(4))
    found = run(backend, ring_energy, responses, weight, places, ring, signed, 0.5)
    assert_close(found, expected[core.slices], 2e-5)


def test_a_crowd_lifts_scores(backend, rng):
    values = rng.gamma(60, 1 / 60, (75, 120))
    values[4::16, 4:60:16] = 20  # a crowd
    values[:, 90:93] = 6  # a stripe
    weight = np.ones(values.shape)
    weight[:8, :10] = 0

    def blocks(plane):
        return plane.reshape(25, 3, 40, 3).sum(axis=(1, 3))

    def mean(plane, side=17):
        return oracles.box_sums(plane * valid, (side,) * 2) / oracles.box_sums(valid, (side,) * 2)

    valid = blocks(weight) == 9
    roots = np.sqrt(blocks(values))
    evened = 2 * roots / mean(roots, 13) - 2
    contrast = abs(evened) + 0.02
    extra = ((mean(contrast) / np.exp(mean(np.log(contrast))) / 1.65) ** 20 - 1).clip(0, 3.5)
    padded = np.pad(np.where(valid, evened, np.nan), 1, constant_values=np.nan)
    gradient = padded[2:, 2:] - padded[:-2, :-2] + 1j * (padded[:-2, 2:] - padded[2:, :-2])
    squares = np.where(np.isnan(gradient), 0, gradient**2)
    parts = [oracles.box_sums(x, (17, 17)) for x in (squares.real, squares.imag, abs(squares))]
    scattered = ((0.5 - np.hypot(*parts[:2]) / parts[2]) / 0.15).clip(0, 1)
    expected = extra * scattered * (oracles.box_sums(valid, (17, 17)) >= 200)
    assert expected[:, :20].max() > 1
    assert extra[:, 30].min() > 1 > expected[:, 30].max()

    shares = run(backend, crowd_shares, values * weight, weight, Window.whole(values.shape))
    assert_close(shares, expected, 1e-3)
    scores = rng.uniform(0, 120, (73, 118))
    scores[40, 30] = np.nan
    raised = scores * (1 + np.kron(shares, np.ones((3, 3)))[1:-1, 2:])
    expected = np.maximum(scores, np.minimum(raised, 70 + 0.15 * scores))
    assert_close(run(backend, lifted, scores, shares, (-1, -2)), expected, 1e-6)
