"""Fill with no nodata tag, as a sample of the scene shows it.

What is found here counts as a nodata value, wherever it occurs. Fill that has an ordinary
brightness can be told only by its shape, which `flats` does for each tile of a picture.
"""

from __future__ import annotations

import numpy as np

from ...arrays import Array, namespace
from ...backend import Backend
from .nodata import equals_in_all_bands

_MIN_PIXELS = 65  # fewer may be one target
_MIN_SHARE = 0.01  # of the scene; less that is bright may be targets that saturate the sensor
_MIN_INLAND_SHARE = 0.1  # of the scene, for an ordinary spectrum that does not reach the border
_MIN_ON_BORDER = 16  # pixels
_WILD = 10  # times the range of the other values, beyond that range
_MAX_RANGED = 1 << 12  # pixels that are sorted to find a range
_MAX_COUNTED = 1 << 15  # and to find the commonest spectra
_MAX_FILLS = 3
_MIN_SPECTRUM_BANDS = 4
_MIN_NOISY = 0.6  # of a square, for it to be a measurement and not a drawing


def wild_fill(values: np.ndarray, valid: np.ndarray) -> list[np.ndarray]:
    """The colours in a picture that are common, and far outside the range of the rest.

    `values` is ``(bands, patches, rows, cols)``, and `valid` lacks the first axis.
    """
    if values.dtype.itemsize == 1:
        return []  # 8 bits leave no room outside the range of the data
    is_all_valid = bool(valid.all())
    plane = values[0].ravel() if is_all_valid else values[0][valid]
    if len(plane) < _MIN_PIXELS:
        return []
    fills = []
    lowest = plane.min()
    highest = plane.max()
    some = plane[:: len(plane) // _MAX_RANGED | 1]
    rest = np.sort(some[(some > lowest) & (some < highest)])
    if len(rest) < _MIN_PIXELS:
        return []
    trimmed = len(rest) // 1000
    low = float(rest[trimmed])
    high = float(rest[-1 - trimmed])
    reach = _WILD * (high - low)
    if lowest < min(low - reach, 0) and np.count_nonzero(plane == lowest) >= _MIN_PIXELS:
        fills.append(lowest)
    least = max(_MIN_SHARE * len(plane), _MIN_PIXELS)
    if highest > high + reach and np.count_nonzero(plane == highest) >= least:
        fills.append(highest)
    return [np.full(len(values), float(fill)) for fill in fills]


def repeated_spectra(values: np.ndarray, valid: np.ndarray, border: np.ndarray) -> list[np.ndarray]:
    """The spectra of a cube that repeat so often, or in such places, that they can only be fill.

    `values` is ``(bands, patches, rows, cols)``. `valid` and `border` lack the first axis.
    """
    probes = values[np.linspace(0, len(values) - 1, 5, dtype=int)[1:]].astype(np.float64)
    with np.errstate(all="ignore"):
        # Equal spectra have equal keys, and others seldom do.
        keys = sum(
            probe * weight for probe, weight in zip(probes, (1, 0.37, 0.11, 0.03), strict=True)
        )
    total = np.count_nonzero(valid)
    stride = total // _MAX_COUNTED | 1
    distinct, counts = np.unique(np.asarray(keys)[valid][::stride], return_counts=True)
    fills = []
    for index in np.argsort(-counts, kind="stable")[:_MAX_FILLS]:
        if counts[index] * stride < _MIN_PIXELS:
            break
        suspects = valid & (keys == distinct[index])
        place = np.argwhere(suspects)[np.count_nonzero(suspects) // 2]
        spectrum = values[:, *place].astype(np.float64)
        same = suspects & equals_in_all_bands(values, spectrum)
        if _is_fill(spectrum, same, values[len(values) // 2], valid, border):
            fills.append(spectrum)
    if fills and not has_noise(np.where(valid, keys, np.nan), side=7):
        return [fill for fill in fills if np.median(fill) < 0]  # the others are a drawn background
    return fills


def _is_fill(
    spectrum: np.ndarray, same: np.ndarray, band: np.ndarray, valid: np.ndarray, border: np.ndarray
) -> bool:
    """Whether the pixels that have the `same` spectrum are fill, and not one uniform object."""
    count = np.count_nonzero(same)
    if count < _MIN_PIXELS:
        return False
    share = count / np.count_nonzero(valid)
    if share > _MIN_INLAND_SHARE or np.count_nonzero(same & border) >= _MIN_ON_BORDER:
        return True
    level = np.median(spectrum)
    if 2 * np.count_nonzero(spectrum == level) <= len(spectrum):
        return False
    return bool(level < 0 or (share > _MIN_SHARE and level > 2 * band[valid & ~same].max()))


def has_noise(plane: np.ndarray, side: int) -> bool:
    """Whether some square of the patches, ``(patches, rows, cols)``, varies from pixel to pixel.

    With none, the image is a drawing, and its flat areas are its background. NaN is missing.
    """
    from scipy.ndimage import uniform_filter

    with np.errstate(all="ignore"):
        # Steps of three pixels also see the noise of an image that was enlarged.
        here = plane[:, 3:, 3:]
        varies = (abs(here - plane[:, :-3, 3:]) > 0) & (abs(here - plane[:, 3:, :-3]) > 0)
    shares = uniform_filter(varies.astype(np.float32), (1, side, side), mode="constant")
    return bool((shares > _MIN_NOISY).any())


def without_unlit_spectra(pixels: Array, valid: Array, backend: Backend) -> Array:
    """`valid`, less the pixels that have one value, zero or negative, in every band of a cube.

    No target is darker than black, so this fill is known at any size, with no sample.
    """
    bands = pixels.shape[0]
    if bands < _MIN_SPECTRUM_BANDS:
        return valid
    middle = pixels[bands // 2, ...]
    suspects = middle <= 0
    if backend.can_skip(suspects):
        return valid  # which spares a pass over the cube
    if backend.can_skip(suspects & (pixels[bands // 4, ...] == middle)):
        return valid
    return valid & ~(suspects & namespace(pixels).all(pixels == middle, axis=0))
