"""Simulated seabeds, and files of them."""

import numpy as np
from rasterio.transform import from_origin

from gpuanom.io.gdal import open_dataset

UTM = {"crs": "EPSG:32629", "transform": from_origin(500_000, 5_400_000, 0.1, 0.1)}


def seabed(shape, targets=(), *, seed=0, scale=1.0):
    """Speckle with a mean of 80. A target is ``(row, col)`` of its highlight, then its heading."""
    rng = np.random.default_rng(seed)
    image = 80 * rng.gamma(16, 1 / 16, shape)
    rows, cols = np.indices(shape)
    for row, col, *heading in targets:
        turn = np.exp(1j * np.radians(heading[0] if heading else 0))
        place = ((cols - col) + 1j * (rows - row)) / turn / scale
        x, y = place.real, place.imag
        highlight = np.exp(-((x / 1.3) ** 2 + (y / 2) ** 2) / 2)
        image *= 1 + 2 * highlight - 0.85 * ((abs(y) < 2.6) & (x >= 3) & (x < 13))
    return image.astype(np.float32)


def waterfall(shape, targets=(), *, altitude=20, seed=0):
    """A strip with a transmit pulse, a wandering water column, and gain that falls with range."""
    middle = (shape[1] - 1) / 2
    image = seabed(shape, [(r, c, 0 if c > middle else 180) for r, c in targets], seed=seed)
    rows, cols = np.indices(shape)
    distance, bottom = abs(cols - middle), altitude + 3 * np.sin(rows / 25)
    image *= (1.4 - 0.8 * distance / middle) * np.where(distance < bottom, 0.03, 1)
    image[distance < 2] = 250
    return image


def write(path, image, *, driver="GTiff", **profile):
    bands = image.reshape(-1, *image.shape[-2:])
    size = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    with open_dataset(path, "w", driver=driver, dtype=image.dtype, **size, **profile) as dataset:
        dataset.write(bands)
    return path


def read(path):
    with open_dataset(path) as dataset:
        return dataset.read(1)


def assert_close(found, expected, tolerance=1e-3):
    """The same pixels are NaN, and the rest agree to a share of the peak."""
    peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * peak)


def assert_contacts_at(contacts, places, within=9):
    """Exactly one contact on each object, and no other."""
    found = np.column_stack([contacts["row"], contacts["col"]])
    near = np.linalg.norm(found[:, None] - np.array([p[:2] for p in places]), axis=2) <= within
    assert len(found) == len(places), found
    assert (near.sum(axis=0) == 1).all(), found
