"""Cubes with dead detectors, fill in a few bands, a far louder band, or a target at the edge."""

import numpy as np
import pytest

import gpuanom

from ..support.scenes import assert_close, read, write
from ..support.spectral import contacts_by_default, cube, fitted, score

TARGETS = [(9, 21), (40, 50)]


def clean(bands=30):
    return cube((60, 70), bands, TARGETS)


def with_dead_columns():
    values = clean()
    values[:, [5, 19, 24, 47, 55], [3, 8, 14, 20, 26]] = 0
    return values


def test_the_zeros_of_dead_detectors_are_repaired_with_a_warning(backend):
    values = with_dead_columns()
    assert_close(score(values, backend=backend, tile_size=37), score(clean()), 0.1)
    assert "repaired" in fitted(values).describe().warnings[0]


def test_zeros_in_dark_bands_are_no_fault(rng):
    values = clean()
    values[..., 12:15] = rng.poisson(1, (60, 70, 3))
    assert not fitted(values).describe().warnings


@pytest.mark.parametrize(("dtype", "rows"), [("f4", 4), ("i2", 20)])
def test_untagged_fill_in_a_few_bands_is_as_if_it_were_tagged(tmp_path, dtype, rows):
    values = np.moveaxis(clean(), 2, 0).astype(dtype)
    values[[4, 17], :rows] = -9999
    paths = write(tmp_path / "a.tif", values), write(tmp_path / "b.tif", values, nodata=-9999)
    untagged, tagged = gpuanom.detect(paths, tmp_path / "out")
    np.testing.assert_array_equal(*(read(x.folder / "score.tif") for x in (untagged, tagged)))
    assert untagged.summary.bands_left_out == {"patchy": [5, 18]}
    assert "untagged fill of -9999" in str(untagged.summary)


@pytest.mark.parametrize("method", ["semip", "local-rx"])
@pytest.mark.parametrize("bands", [8, 30])
def test_a_band_in_other_units_hides_nothing(method, bands):
    values = clean(bands)
    values[..., 5] *= 1e4
    assert_close(score(values, method), score(clean(bands), method), 0.2)
    assert not fitted(values, method).describe().unused_bands


def test_one_noisy_band_of_a_few_takes_no_other_with_it(data, rng):
    from scipy.io import loadmat

    values = loadmat(data / "hyperspectral/abu-urban-1.mat")["data"][..., 5:185:16].astype("f4")
    assert not fitted(values).describe().unused_bands
    values[..., 4] += rng.normal(0, 3 * values.std(axis=(0, 1)).mean(), (100, 100))
    assert fitted(values).describe().unused_bands == {"noisy": (4,)}


@pytest.mark.parametrize("left", [0, 27])
@pytest.mark.parametrize("side", [10, 16, 20])
def test_a_wide_uniform_target_at_the_border_is_found(left, side):
    values = cube((90, 100), 30, ())
    values[:side, left : left + side] = clean()[TARGETS[0]]
    scores = gpuanom.score(values, band_axis=2)
    assert not np.isnan(scores).any()
    ((row, col),) = contacts_by_default(values)
    assert row < side
    assert left <= col < left + side
    assert_close(gpuanom.score(values, band_axis=2, tile_size=23), scores, 1e-3)
