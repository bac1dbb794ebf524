"""The sizes of contacts."""

import numpy as np
import pytest

import gpuanom
from gpuanom.contacts import patches as samples
from gpuanom.contacts import sizes
from gpuanom.core.window import Window
from gpuanom.inputs.arrays import ArraySource
from gpuanom.ops.targets import drawn_outline
from gpuanom.survey.commands.simulate import simulate

from ..support.bay import SMALL
from ..support.bay import folder as folder
from ..support.scenes import UTM, seabed, write


def test_sizes_are_those_of_simulated_objects(folder):
    made = simulate(folder / "made", (700, 700), targets=12)
    (result,) = gpuanom.detect(made.seabed, "out")
    for row, col, _, breadth, length in made.targets.tolist():
        contact = min(result.contacts, key=lambda x: abs(x.row - row) + abs(x.col - col))
        true_length = 0.1 * np.ptp(drawn_outline(breadth, length, 0)[:, 1])
        assert contact.size_m == pytest.approx(true_length, rel=0.12)


@pytest.mark.parametrize("scale", [3, 8])
def test_a_large_object_is_measured_in_its_own_pixels(folder, scale):
    write(folder / "a.tif", seabed((700, 700), [(200, 330, 30)], scale=scale), **UTM)
    (contact,) = gpuanom.detect("a.tif", "out", target_size=20 * scale, top=1)[0].contacts
    assert contact.size_m == pytest.approx(scale * 1.5, rel=0.12)


def test_a_window_read_in_strips_has_every_third_pixel(monkeypatch):
    monkeypatch.setattr(samples, "_VALUES_AT_ONCE", 200)
    found = samples.shown_in(ArraySource(SMALL), Window(-4, 100, 50, 41), 3)
    expected = np.pad(SMALL, 20, constant_values=np.nan)[16:66:3, 120:161:3]
    np.testing.assert_array_equal(found, [expected])


@pytest.mark.parametrize("side", [31, 61, 95])
def test_a_patch_has_the_same_size_among_others(side):
    patches = np.array([seabed((side, side), [(side // 2,) * 2], seed=n)[None] for n in range(6)])
    patches[1], patches[2], patches[3, :, :9], patches[4] = np.nan, 7, np.inf, patches[4] * 1e30
    together = sizes.extent(patches)
    np.testing.assert_allclose(together, [sizes.extent(patch) for patch in patches])
    assert np.isnan(together[:, 0]).tolist() == [False, True, True, False, False, False]


def test_bare_seabed_seldom_has_a_size_and_a_bar_has_its_length():
    patches = [seabed((61, 61), seed=seed)[None] for seed in range(50)]
    assert sum(np.isfinite(sizes.extent(patch)[0]) for patch in patches) <= 7
    bar = np.ones((1, 61, 61), np.float32)
    assert np.isnan(sizes.extent(bar)).all()
    bar[:, 20:41, 28:33], bar[:, :, :9] = 5, np.nan
    assert sizes.extent(bar) == pytest.approx((21, 0), abs=0.1)
