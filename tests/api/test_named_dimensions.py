"""Two labelled arrays are paired by the names of their dimensions, not by position."""

import numpy as np
import pytest

import gpuanom

xarray = pytest.importorskip("xarray")


@pytest.fixture
def samples(rng):
    """A test and a reference batch, whose axes all have one length, so that any order fits."""
    dims = ("y", "x", "sample")
    return [xarray.DataArray(rng.normal(mean, 1, (9, 9, 9)), dims=dims) for mean in (0.3, 0)]


def chi2(test, reference):
    return np.asarray(gpuanom.semip_test(test, reference, tau=0.1).chi2)


@pytest.mark.parametrize(
    "order", [("x", "y", "sample"), ("sample", "y", "x"), ("x", "sample", "y")]
)
@pytest.mark.parametrize("name", ["sample", "background"])
def test_samples_in_any_order(samples, order, name):
    test, reference = samples
    turned = reference.transpose(*order).rename(sample=name)
    np.testing.assert_allclose(chi2(test, turned), chi2(test.values, reference.values))


def test_samples_broadcast_by_name(samples):
    test, reference = samples
    expected = chi2(test.values, reference.values[:, :1])
    np.testing.assert_allclose(chi2(test, reference.isel(x=0)), expected)
    expected = chi2(test.values[:, :1], reference.values[:1])
    np.testing.assert_allclose(chi2(test.isel(x=0), reference.isel(y=0)), expected)


def test_samples_that_cannot_be_paired_are_refused(samples):
    test, reference = samples
    with pytest.raises(gpuanom.InputError, match="different x coordinates"):
        chi2(test.assign_coords(x=range(9)), reference.assign_coords(x=range(9, 0, -1)))
    with pytest.raises(gpuanom.InputError, match="samples along 'sample'"):
        chi2(test, reference.isel(sample=0))


@pytest.mark.parametrize(
    "call",
    [
        lambda image, other: gpuanom.lsw_spectrum(image, levels=1, mask=other > 0.2),
        lambda image, other: gpuanom.chip_glrt(image, np.ones((1, 3, 3)), variance=other),
        lambda image, other: gpuanom.fit_ar(image, order=1, mask=other > 0.05).coef,
    ],
    ids=["lsw_spectrum", "chip_glrt", "fit_ar"],
)
def test_a_mask_or_a_variance_turned_or_along_one_dimension(rng, call):
    image = xarray.DataArray(rng.normal(size=(40, 40)), dims=("y", "x"))
    other = xarray.DataArray(rng.random((40, 40)), dims=("y", "x"))
    np.testing.assert_allclose(call(image, other.T), call(image.values, other.values))
    rows = np.repeat(other.values[:, :1], 40, axis=1)
    np.testing.assert_allclose(call(image, other.isel(x=0)), call(image.values, rows))
