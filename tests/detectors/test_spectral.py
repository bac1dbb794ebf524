"""The spectral methods against independent versions, and their options."""

from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat

import gpuanom

from ..support import spectral as oracles
from ..support.scenes import assert_close
from ..support.spectral import METHODS, cube, score


def holed(bands=12):
    values = cube((17, 37), bands)
    values[:3, :5] = values[12, 20:24] = values[8, 8, 3] = np.nan
    return values


@cache
def expected(method):
    if method == "semip":
        single = oracles.everywhere(oracles.semip, oracles.semip_features(holed(20)))
        return oracles.everywhere(oracles.pooled, single[..., None])
    if method == "local-rx":
        return oracles.everywhere(oracles.local_rx, oracles.components(holed(20), 16)[0])
    if method == "rx":
        return (oracles.components(holed(20), "all")[0] ** 2).sum(axis=2)
    return oracles.everywhere(oracles.dual_window, oracles.components(holed(20), 10)[0], method)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_equals_a_plain_loop_at_every_pixel(backend, method):
    found = score(holed(20), method, backend=backend, tile_size=30)
    assert found.dtype == np.float32
    assert_close(found, expected(method), 2e-3 if method == "fld" else 1e-4)


def test_local_rx_on_more_bands_than_its_ring_has_pixels(backend):
    values = holed(38)
    found = score(
        values, "local-rx", backend=backend, components="all", target_size=2, ring_width=1
    )
    features = oracles.components(values, "all")[0]
    assert_close(found, oracles.everywhere(oracles.local_rx, features, 5, 3), 1e-4)


def test_semips_windows_follow_the_target_size():
    values = cube((40, 40), targets=[np.s_[15:24, 15:24]])
    found, features = score(values, target_size=9, pooling=0), oracles.semip_features(values)
    for pixel in [(0, 0), (15, 15), (19, 20), (39, 5)]:
        assert found[pixel] == pytest.approx(oracles.semip(features, *pixel, 17), 1e-4, 1e-4)
    assert (
        found[15:24, 15:24].min()
        > 1.5 * score(values, target_size=2, pooling=0)[15:24, 15:24].min()
    )


def test_semip_as_printed(backend):
    values = cube((16, 18), targets=[np.s_[7:10, 7:10]])
    options = {"components": "all", "tau": 0, "statistic": "chi2", "test_size": 3}
    found = score(values, backend=backend, **options)
    for pixel in [(0, 0), (3, 17), (12, 2)]:
        angles = oracles.semip_angles(values.astype(float), *pixel, test_size=3)
        assert found[pixel] == pytest.approx(oracles.logistic_fit(*angles, 0)[2], 1e-3)
    assert found[8, 8] == np.float32(1e30)  # its samples are separated


@pytest.mark.parametrize("name", ["HYDICE_urban", "abu-airport-1"])
def test_rx_equals_spectral_pythons(data, name):
    spectral = pytest.importorskip("spectral")
    values = loadmat(data / "hyperspectral" / f"{name}.mat")["data"]
    np.testing.assert_allclose(score(values, "rx"), spectral.rx(values.astype(float)), rtol=2e-4)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("semip", {"components": 0}, "components must be"),
        ("semip", {"statistic": "lr"}, "divergence or chi2"),
        ("semip", {"tau": -1}, "tau must be"),
        ("semip", {"test_size": 2}, "odd number from 1 to 9"),
        ("semip", {"target_size": 51}, "between 1 and 50 pixels"),
        ("rx", {"target_size": "2m"}, "number of pixels"),
        ("local-rx", {"shrinkage": 0}, "shrinkage must be"),
        ("local-rx", {"ring_width": 0}, "ring_width must be"),
        ("pca", {"test_size": 1}, "at least 3"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(gpuanom.OptionError, match=message):
        score(cube(), method, **options)
