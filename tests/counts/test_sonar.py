"""What scoring a tile by `sonar` asks of a GPU, apart from loading, counting and fitting."""

from dataclasses import replace

import numpy as np
import pytest

import gpuanom
from gpuanom.backend import select
from gpuanom.core.guesses import Guesses
from gpuanom.core.window import Window
from gpuanom.detectors import build_detector
from gpuanom.detectors.protocol import Tile
from gpuanom.inputs.arrays import ArraySource
from gpuanom.tiling.executor import Workers
from gpuanom.tiling.runner import Runner

from ..support.counting import counted_gpu
from ..support.scenes import assert_close, seabed, waterfall

BLACK = "black areas"
UNEVEN = "uneven gain"


def tile_costs(image, needed=(), **options):
    """The calls for an image as one tile, whose scores must be those that a CPU gives."""
    source = ArraySource(image)
    runner = Runner(source, select("numba"), (512, 512), Workers(None, 1))
    detector = runner.fit(build_detector("sonar", source.scene, options))
    expected = gpuanom.score(image, "sonar", backend="numba", **options)
    whole = Window.whole(image.shape)
    with counted_gpu() as gpu:
        pixels = gpu.array(np.nan_to_num(image))
        valid = gpu.array(np.isfinite(image))

        def score():
            backend = replace(select("cuda"), guesses=Guesses(frozenset(needed)))
            with backend.active():
                return detector.score(Tile(pixels, valid, whole, whole, backend))

        costs, scores = gpu.costs(score)
        assert_close(scores.host, expected, 1e-4)
    assert costs.waits == costs.window_reductions == 0, costs
    return costs


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_mosaic_with_nodata_and_a_crowd(offset):
    crowd = [(100 + 22 * i, 200 + 22 * j) for i in range(4) for j in range(4)]
    image = seabed((740, 740), crowd) + offset  # so large that its evidence takes a call to reduce
    image[:90, :70] = np.nan
    costs = tile_costs(image)
    assert costs.calls <= 17, costs
    assert costs.bytes_moved <= 320 * image.size, costs


def test_both_sides_of_a_waterfall():
    assert (costs := tile_costs(waterfall((200, 400)), waterfall=True)).calls <= 45, costs


@pytest.mark.parametrize(
    ("gain", "needed", "most"), [(0, [BLACK], 28), (0.05, [BLACK, UNEVEN], 40)]
)
def test_the_rare_steps_wait_for_nothing(gain, needed, most, rng):
    image = seabed((200, 300))
    image[:, :100] = gain * image[:, :100] + rng.random((200, 100)) * 0.01
    image[:, :100] *= gain > 0 or rng.random((200, 100)) < 0.5
    assert (costs := tile_costs(image, needed)).calls <= most, costs
