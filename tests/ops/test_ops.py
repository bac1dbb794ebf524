from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage, signal

from gpuanom.core.arrays import to_host
from gpuanom.core.tables import FilterBank
from gpuanom.core.window import Window
from gpuanom.ops.correlation import correlate, correlation_energy
from gpuanom.ops.resampling import Resampling
from gpuanom.ops.windows import box_sums

from ..support import oracles
from ..support.scenes import assert_close


@pytest.mark.parametrize("chips", [(2, 3, 4), (3, 17, 17)])
def test_correlation_over_a_region_that_reaches_outside(backend, dtype, rng, chips):
    image, filters = rng.standard_normal((50, 97)).astype(dtype), rng.standard_normal(chips)
    weight, given = rng.random(image.shape).astype(dtype), backend.upload(image)
    correlated = partial(backend.run, correlate, given, FilterBank(filters), Window(-3, 5, 55, 99))
    expected = np.array(
        [oracles.correlate(np.pad(image, 10), taps)[7:62, 15:114] for taps in filters]
    )
    assert_close(to_host(correlated()), expected, 1e-5)
    weighted = expected * np.pad(weight, 10)[7:62, 15:114]
    assert_close(to_host(correlated(backend.upload(weight))), weighted, 1e-5)


@pytest.mark.parametrize("size", [(64, 64), (64, 128), (128, 64), (128, 128)])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_correlation_by_each_size_of_cpu_block(rng, size, precision):
    cpu = pytest.importorskip("gpuanom.kernels.cpu.correlation", exc_type=ImportError)
    image = rng.standard_normal((190, 300)).astype(precision)
    bank = FilterBank(rng.standard_normal((2, *({64: 13, 128: 59}[side] for side in size))))
    expected = np.array([signal.correlate(image, taps, "same") for taps in bank.filters])
    step = size[0] + 1 - bank.shape[0], size[1] + 1 - bank.shape[1]
    with mock.patch.object(cpu, "best_blocks", return_value=cpu.Blocks(size, step, 0)):
        responses = correlate.fused("cpu")(image, bank, Window.whole(image.shape))
        energy = correlation_energy.fused("cpu")(image, None, bank, 1)
    assert_close(responses, expected, 1e-5)
    assert_close(energy, (expected**2).sum(axis=0), 1e-5)


@pytest.mark.parametrize("box", [(41, 1), (1, 81), (8, 6), (3, 131), (100, 7)])
def test_box_sums(backend, dtype, rng, box):
    image = rng.random((45, 301)).astype(dtype)
    found = box_sums(backend, backend.upload(image), box)
    assert_close(to_host(found), oracles.box_sums(image, box), 1e-6)


@pytest.mark.parametrize("wild", [1e30, np.nan])
def test_a_wild_value_stays_inside_its_own_windows(backend, wild):
    image = np.ones((60, 150), np.float32)
    clean = to_host(box_sums(backend, backend.upload(image), (9, 21)))
    image[20, 30] = wild
    with backend.active():
        changed = to_host(box_sums(backend, backend.upload(image), (9, 21))) != clean
    assert changed[16:25, 20:41].all()
    assert changed.sum() == 9 * 21


def resampled(backend, image, shape, window=None):
    resampling, window = Resampling(image.shape, shape), window or Window.whole(shape)
    part = image[resampling.needs(window).slices]
    planes = map(backend.upload, (np.nan_to_num(part), np.isfinite(part)))
    with backend.active():
        values, valid = map(to_host, resampling.apply(backend, *planes, window))
    return np.where(valid, values, np.nan)


def test_shrinking_takes_the_mean_over_each_pixels_area(backend, dtype, rng):
    image = rng.random((21, 25))
    fine = np.kron(image, np.ones((9, 10)))
    assert_close(
        resampled(backend, image.astype(dtype), (9, 10)),
        fine.reshape(9, 21, 10, 25).mean(axis=(1, 3)),
        10 * np.finfo(dtype).resolution,
    )


def test_enlarging_interpolates_linearly(backend, dtype, rng):
    image = rng.random((9, 10))
    expected = ndimage.zoom(image, (21 / 9, 2.5), order=1, mode="nearest", grid_mode=True)
    assert_close(
        resampled(backend, image.astype(dtype), (21, 25)), expected, 10 * np.finfo(dtype).resolution
    )


@pytest.mark.parametrize("shape", [(17, 13), (90, 71), (17, 71)])
def test_resampling_does_not_depend_on_the_window_or_mix_in_nodata(backend, dtype, rng, shape):
    image = np.where(rng.random((40, 33)) < 0.4, np.nan, rng.uniform(10, 11, (40, 33))).astype(
        dtype
    )
    whole = resampled(backend, image, shape)
    assert np.nanmin(whole) >= 10
    for window in Window.whole(shape).split((7, 5)):
        assert_close(
            resampled(backend, image, shape, window),
            whole[window.slices],
            10 * np.finfo(dtype).resolution,
        )
