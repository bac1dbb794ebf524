"""A picture's least and greatest values: fill in thin shapes, and nodata that is not clipping."""

import numpy as np
import pytest
import xarray

import gpuanom

from ..support.scenes import assert_close, assert_contacts_at, seabed

TARGETS = [(60, 100), (130, 190)]
EMPTY = seabed((200, 260))
ROWS, COLS = np.indices(EMPTY.shape)
THIN = {
    "frame": (ROWS < 2) | (COLS < 2),
    "lines": ROWS % 20 == 10,
    "slanted gap": abs(ROWS - COLS) < 5,
    "specks": np.random.default_rng(1).random(EMPTY.shape) < 0.05,
}
HOLES = np.hypot(ROWS - 100, COLS % 130 - 40) < 7


def contacts(scores):
    return gpuanom.find_contacts(scores, threshold=70)


@pytest.mark.parametrize("shape", THIN)
@pytest.mark.parametrize("value", [0, 255])
def test_thin_fill_is_the_same_as_nodata(shape, value):
    grey = EMPTY.astype(np.uint8)
    filled = np.where(THIN[shape], value, grey).astype(np.uint8)
    expected = gpuanom.score(grey, "texture", mask=~THIN[shape])
    assert_close(gpuanom.score(filled, "texture", tile_size=128), expected)


def test_a_frame_of_one_pixel_is_fill():
    image = np.pad(seabed((500, 500)).astype(np.uint8), 1, constant_values=255)
    assert np.isnan(gpuanom.score(image, "texture")).sum() == 502**2 - 500**2


def test_an_object_with_the_value_of_the_lines_is_searched():
    image = np.where(THIN["frame"] | HOLES, 255, EMPTY).astype(np.uint8)
    np.testing.assert_array_equal(np.isnan(gpuanom.score(image, "texture")), THIN["frame"])


@pytest.mark.parametrize("stretch", [lambda x: 2.2 * x, lambda x: 3 * (x - 50)])
def test_speckle_that_clips_is_not_fill(stretch):
    image = stretch(EMPTY).clip(0, 255).astype(np.uint8)
    assert np.isin(image, [0, 255]).mean() > 0.02
    assert np.isfinite(gpuanom.score(image, "texture")).all()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_no_grey_in_a_drawing_is_fill(dtype):
    drawing = np.select([HOLES, THIN["lines"], abs(ROWS - COLS) < 1], [250, 200, 10], 50)
    scores = gpuanom.score(drawing.astype(dtype), "sonar")
    assert np.isfinite(scores).all()


def test_a_pale_picture_with_a_white_border_is_searched():
    pale = np.where(COLS < 170, 255, 255 - EMPTY / 5).astype(np.uint8)
    assert np.isfinite(gpuanom.score(pale, "texture")[:, 171:]).all()


def test_a_little_fill_of_an_absurd_value_is_nodata():
    scores = gpuanom.score(np.where(HOLES, 3.4e38, seabed(EMPTY.shape, TARGETS)))
    np.testing.assert_array_equal(np.isnan(scores), HOLES)


@pytest.mark.parametrize(
    ("dtype", "nodata", "gain", "offset"),
    [("uint16", 65535, 20, 0), ("int16", -32768, 100, 0), ("uint16", 0, 1, 1000)],
)
def test_holes_stay_nodata_if_the_data_could_not_clip_to_them(dtype, nodata, gain, offset):
    image = np.where(HOLES, nodata, gain * seabed(EMPTY.shape, TARGETS) + offset).astype(dtype)
    scores = gpuanom.score(xarray.DataArray(image, attrs={"_FillValue": nodata})).values
    np.testing.assert_array_equal(np.isnan(scores), HOLES)
    assert_contacts_at(contacts(scores), TARGETS)


@pytest.mark.parametrize(("dtype", "offset"), [("uint32", 2**31), ("float64", -1e10)])
def test_an_offset_too_large_for_float32_loses_no_detail(dtype, offset):
    image = (seabed(EMPTY.shape, TARGETS).astype(float) + offset).astype(dtype)
    assert_contacts_at(contacts(gpuanom.score(image)), TARGETS)
