import pickle
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import gpuanom
from gpuanom.backend import select
from gpuanom.core.window import Window
from gpuanom.detectors import build_detector
from gpuanom.detectors.sonar.waterfall import SeabedPass
from gpuanom.inputs.arrays import ArraySource
from gpuanom.inputs.reading import Reading
from gpuanom.tiling.executor import threads
from gpuanom.tiling.loading import Loader
from gpuanom.tiling.runner import Runner

from ..support.scenes import assert_close, seabed, waterfall


def test_results_come_in_order_with_few_in_flight():
    started = []

    def task(item):
        started.append(item)
        time.sleep(0.002 * (item % 3))
        return item

    with threads(2) as workers:
        for expected, result in enumerate(workers.map(task, range(30))):
            assert result == expected
            assert len(started) <= expected + 4


def test_a_lazy_array_is_read_a_tile_at_a_time():
    class Lazy:
        image = seabed((1300, 1400))
        shape, dtype, largest = image.shape, image.dtype, 0

        def __getitem__(self, index):
            self.largest = max(self.largest, self.image[index].size)
            return self.image[index]

    lazy = Lazy()
    assert_close(gpuanom.score(lazy, tile_size=400), gpuanom.score(lazy.image), 1e-4)
    halo = build_detector("sonar", ArraySource(lazy.image).scene, {}).halo
    assert lazy.largest <= Window(0, 0, 400, 400).grown(halo).size


def test_calls_from_several_threads_give_the_serial_result():
    images = [seabed((200, 150 + 20 * seed), seed=seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        for image, found in zip(images, pool.map(gpuanom.score, images), strict=True):
            np.testing.assert_array_equal(found, gpuanom.score(image))


@pytest.mark.parametrize("name", ["numba", "numpy"])
@pytest.mark.parametrize("is_waterfall", [False, True])
def test_a_fitted_detector_pickles_and_keeps_to_its_memory(name, is_waterfall):
    source, backend = ArraySource(waterfall((900, 1600))), select(name)
    with threads(1) as workers:
        detector = build_detector("sonar", source.scene, {"waterfall": is_waterfall})
        detector = Runner(source, backend, (512, 512), workers).fit(detector)
    loader, core = Loader(source, detector.view, backend), Window(150, 130, 512, 512)
    with backend.active():
        expected, _ = loader.scores(core, detector.halo, detector.score)
        tracemalloc.start()
        found, _ = loader.scores(core, detector.halo, pickle.loads(pickle.dumps(detector)).score)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert 0.3 < peak / (core.grown(detector.halo).size * detector.bytes_per_pixel) <= 1


def test_the_bottom_is_tracked_in_shorter_strips_if_memory_is_short(monkeypatch):
    source = ArraySource(waterfall((600, 500)))

    def tracked():
        detector = build_detector("sonar", source.scene, {"waterfall": True})
        with threads(1) as workers:
            return Runner(source, select("numpy"), (600, 500), workers).fit(detector).seabed.start

    def limited(self, tile):
        if tile.core.rows > 100:
            raise MemoryError
        return summarise(self, tile)

    expected = tracked()
    summarise = SeabedPass.summarise
    monkeypatch.setattr(SeabedPass, "summarise", limited)
    np.testing.assert_array_equal(tracked(), expected)


@pytest.mark.parametrize("kind", ["masked", "fortran", "clipped", "chunked"])
def test_the_sample_is_the_same_however_the_image_is_held(kind):
    dask = pytest.importorskip("dask.array")
    image = seabed((1100, 1030)).clip(0, 254).astype(np.uint8)
    image[:400, :500] = 255
    image[500::9, ::7] = 0
    reading = Reading(nodata=0 if kind == "clipped" else None)
    if kind == "masked":
        image = np.ma.masked_equal(image, 0)
    held = np.asfortranarray(image) if kind == "fortran" else image
    lazy = dask.from_array(image, chunks=256 if kind == "chunked" else (4, -1), asarray=False)

    def cells(array):
        found = []
        source = ArraySource(array, reading=reading)
        detector = build_detector("sonar", source.scene, {})
        fit_pass = replace(detector.next_pass(), then=lambda sample: found.append(sample) or done)
        done = SimpleNamespace(next_pass=lambda: None)
        with threads(1) as workers:
            runner = Runner(source, select("numpy"), (512, 512), workers)
            runner.fit(SimpleNamespace(next_pass=lambda: fit_pass, view=detector.view))
        return found[0].cells

    expected = cells(lazy)
    assert len(expected) > 300
    assert np.count_nonzero(expected == 255) < 0.01 * expected.size  # the fill is left out
    np.testing.assert_array_equal(cells(held), expected)
