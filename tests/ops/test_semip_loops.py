"""The hot loops of the `semip` method, each by itself."""

import numpy as np
import pytest
from scipy import ndimage

from gpuanom.core.arrays import to_host
from gpuanom.core.cells import Cell, Frame, SemipCells
from gpuanom.ops.semip import semip_scores
from gpuanom.ops.shadows import shadow_gains
from gpuanom.ops.unit_vectors import unit_vectors

from ..support import spectral as oracles
from ..support.scenes import assert_close


def as_unit_vectors(vectors):
    length = np.linalg.norm(vectors, axis=0, keepdims=True)
    return np.concatenate([vectors / np.where(length > 0, length, 1), length]).astype(np.float32)


@pytest.mark.parametrize(("guard", "count"), [(3, 4), (13, 4), (31, 4), (3, 24)])
def test_scores_for_any_size_of_ring_and_number_of_features(backend, rng, guard, count):
    reach = guard // 2 + 3
    features = rng.normal(1, 1, (count, 2 * reach + 2, 2 * reach + 3))
    features[:, rng.random(features.shape[1:]) < 0.1] = 0
    features[:, reach, reach] = 0
    cells = SemipCells(Cell(1), Cell(guard + 2, guard), Cell(guard + 6, guard + 2))
    with backend.active():
        vectors = backend.upload(as_unit_vectors(features))
        found = to_host(backend.run(semip_scores, vectors, cells, 0.2, False))
    by_pixel = np.moveaxis(np.where(features.any(axis=0), features, np.nan), 0, 2)
    expected = np.full((2, 3), np.nan)
    for row, col in np.argwhere(features[0, reach:-reach, reach:-reach]):
        expected[row, col] = oracles.semip(by_pixel, reach + row, reach + col, guard)
    assert_close(found, expected, 1e-3)


def test_blocks_are_mirrored_outside_the_tile_in_one_copy_and_missing_in_the_other(backend, rng):
    valid = rng.random((7, 11)) < 0.7
    features = (rng.normal(size=(2, 7, 11)) * valid).astype(np.float32)
    frame = Frame(-5, -1, 12, 7, block=3, rows_before=2, cols_before=1, copies=2)
    arguments = backend.upload(features), backend.upload(valid), frame, 1.5, None, None
    found = to_host(backend.run(unit_vectors, *arguments))
    padded = np.pad([*features, 1.5 * valid], [(0, 0), (2, 0), (1, 0)])
    blocks = padded.reshape(3, 3, 3, 4, 3).sum(axis=(2, 4))
    copies = [np.pad(blocks, [(0, 0), (5, 4), (1, 2)], mode) for mode in ("symmetric", "constant")]
    assert_close(found, as_unit_vectors(np.concatenate(copies, axis=1)), 1e-6)


def test_the_light_is_the_brightness_closed_and_then_opened(backend, rng):
    brightness = (rng.uniform(0, 0.05, (50, 70)) + np.linspace(0, 0.3, 70)).astype(np.float32)
    brightness[24, 31] = brightness[10:14, 5:9] = 1
    arguments = map(backend.upload, (brightness - 1, np.ones((50, 70), bool)))
    excess, is_bright = map(to_host, backend.run(shadow_gains, *arguments, 1.0))
    light = ndimage.grey_opening(ndimage.grey_closing(brightness, 7), 7)
    depth = np.clip((0.27 - light) / 0.07, 0, 1)
    assert_close(excess, depth * (1 / np.clip(light, 1 / 12, 0.27) - 1), 1e-5)
    np.testing.assert_array_equal(is_bright, brightness == 1)
