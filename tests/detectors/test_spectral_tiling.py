"""The spectral methods in tiles, pieces and other processes."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import gpuanom
from gpuanom.backend import select
from gpuanom.core.window import Window
from gpuanom.detectors import build_detector
from gpuanom.detectors.spectral.moments import MomentsPass
from gpuanom.inputs.arrays import ArraySource
from gpuanom.tiling.executor import Workers
from gpuanom.tiling.loading import Loader
from gpuanom.tiling.runner import Runner

from ..support.scenes import assert_close
from ..support.spectral import METHODS, cube, score


@pytest.mark.parametrize("spare", [False, True])
def test_rx_on_many_bands_read_in_several_pieces(rng, spare):
    values = (rng.normal(size=(90, 100, 150)).cumsum(axis=2) + 50).astype(np.float32)
    values[30:50, :70] = np.nan
    gaps = values.reshape(-1, 150) - np.nanmean(values, axis=(0, 1), dtype=np.float64)
    precision = np.linalg.inv(np.cov(gaps[~np.isnan(gaps[:, 0])].T))
    if spare:
        values = np.dstack([values, 2 * values[..., 9], values[..., 70]])
    exact = (gaps @ precision * gaps).sum(axis=1).reshape(90, 100)
    assert_close(score(values, "rx"), exact, 1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_tiling_threads_and_layout_change_nothing(seed):
    rng, method = np.random.default_rng(seed), METHODS[seed]
    values = cube(tuple(rng.integers(25, 60, 2)), seed=seed)
    mask, tile = rng.random(values.shape[:2]) < 0.9, int(rng.integers(9, 30))
    by_band = np.moveaxis(values, 2, 0).astype(">f8", order=rng.choice(["C", "F"]))
    by_band.flags.writeable = False
    found = gpuanom.score(by_band, method, mask=mask, band_axis=0, tile_size=tile, jobs=3)
    assert_close(found, score(np.where(mask[..., None], values, np.nan), method), 1e-3)


def declared_and_peak_memory(values, name, method, options):
    """In bytes for each pixel."""
    source = ArraySource(values, None, 2)
    shape = source.scene.shape
    detector = build_detector(method, source.scene, options)
    score(values[:16, :16], method, backend=name, **options)  # compiles
    runner = Runner(source, select(name), shape, Workers(None, 1))
    tracemalloc.start()
    fitted = runner.fit(detector)
    with runner.backend.active():
        loader = Loader(source, fitted.view, runner.backend)
        loader.scores(Window.whole(shape), fitted.halo, fitted.score)
    peak = tracemalloc.get_traced_memory()[1] / np.prod(shape)
    tracemalloc.stop()
    return detector.bytes_per_pixel, peak


MEMORY_CASES = [
    ("semip", 4, {}),
    ("semip", 100, {}),
    ("semip", 40, {"components": "all"}),
    ("rx", 100, {}),
    ("local-rx", 30, {}),
    ("fld", 30, {}),
]


@pytest.mark.parametrize("name", ["numba", "numpy"])
@pytest.mark.parametrize(("method", "bands", "options"), MEMORY_CASES)
def test_declared_memory_covers_the_measured_peak(name, method, bands, options):
    values = cube((128, 128), bands).astype(np.float64)
    values[0, 0] = np.nan
    declared, peak = declared_and_peak_memory(values, name, method, options)
    assert peak <= declared
    # The array code needs the most, and the rest is room for a spoiled scene.
    assert name == "numba" or peak > declared / 4


@pytest.mark.parametrize(("method", "bands", "options"), [*MEMORY_CASES, ("semip", 16, {})])
def test_declared_memory_covers_a_spoiled_scene(method, bands, options):
    values = cube((128, 128), bands).astype(np.float64)
    values[:, 40, bands // 2] = 1e6
    values[60:80, 60:80] *= 5
    values[100:] *= 0.1
    declared, peak = declared_and_peak_memory(values, "numba", method, options)
    assert peak <= declared


def test_lazy_cubes_are_read_in_whole_chunks():
    class Chunked:
        shape, dtype, chunks = (64, 96, 12), np.dtype("f4"), (32, 32, 12)

        def __getitem__(self, index):
            reads.append(values[index].shape[:2])
            return values[index]

    values, reads = cube((64, 96)), []
    assert_close(score(Chunked(), "rx"), score(values, "rx"), 1e-5)
    assert reads == [(64, 96)] + [(32, 32)] * 12  # so small a cube is its own sample


@pytest.mark.parametrize("method", METHODS)
def test_fitted_detectors_can_be_sent_to_other_processes(method):
    source = ArraySource(cube(), None, 2)
    runner = Runner(source, select("numpy"), (24, 40), Workers(None, 1))
    detector = build_detector(method, source.scene, {})
    pickle.dumps(detector.next_pass())
    ((_, found, _),) = runner.scores(pickle.loads(pickle.dumps(runner.fit(detector))), on_host=True)
    assert_close(found, score(cube(), method), 1e-3)


@pytest.mark.parametrize("method", ["semip", "rx", "est"])
def test_tiling_does_not_choose_among_components_of_noise(method):
    values = cube((50, 60), 70, targets=())
    assert_close(score(values, method, tile_size=30), score(values, method), 5e-5)


@pytest.mark.parametrize(("materials", "sums"), [(30, 1), (4, 2)])
def test_components_are_summed_again_only_if_rounding_could_choose_them(rng, materials, sums):
    spectra = rng.uniform(500, 3000, (materials, 70)) * 0.9 ** np.arange(materials)[:, None]
    values = rng.dirichlet([2] * materials, (50, 60)) @ spectra + rng.normal(0, 20, (50, 60, 70))
    solve = MomentsPass.solve
    with mock.patch.object(MomentsPass, "solve", autospec=True, side_effect=solve) as spy:
        found = score(values, backend="numba")
    assert spy.call_count == sums
    assert_close(found, score(values, backend="numpy"), 5e-5)
