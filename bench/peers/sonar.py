"""The mosaic recipe as a skilled user of OpenCV, SciPy or CuPy would write it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuanom.detectors.sonar import shapes

Array = Any
HALO = 126


@dataclass
class Toolkit:
    """Image filters from one library, all with zeros outside the image."""

    xp: Any
    box: Callable[[Array, int, int], Array]  # sums over rows x cols
    correlate: Callable[[Array, np.ndarray], Any]  # one response for each filter


def opencv() -> Toolkit:
    import cv2

    edge = cv2.BORDER_CONSTANT
    return Toolkit(
        np,
        lambda x, rows, cols: cv2.boxFilter(x, -1, (cols, rows), normalize=False, borderType=edge),
        lambda x, filters: [cv2.filter2D(x, -1, taps, borderType=edge) for taps in filters],
    )


def scipy_like(xp: Any, ndimage: Any, fft: Any) -> Toolkit:
    """SciPy, or CuPy's copy of it."""
    spectra: dict[Any, Array] = {}

    def box(x: Array, rows: int, cols: int) -> Array:
        return ndimage.uniform_filter(x, (rows, cols), mode="constant") * np.float32(rows * cols)

    def correlate(x: Array, filters: np.ndarray) -> list[Array]:
        reach = filters.shape[1] // 2
        size = tuple(fft.next_fast_len(n + reach, True) for n in x.shape)
        if (key := (size, len(filters))) not in spectra:
            spectra[key] = fft.rfft2(xp.asarray(filters[:, ::-1, ::-1]), size)
        spectrum, inside = fft.rfft2(x, size), tuple(slice(reach, reach + n) for n in x.shape)
        return [fft.irfft2(spectrum * response, size)[inside] for response in spectra[key]]

    return Toolkit(xp, box, correlate)


def scipy() -> Toolkit:
    from scipy import fft, ndimage

    return scipy_like(np, ndimage, fft)


def cupy() -> Toolkit:
    import cupy
    from cupyx.scipy import fft, ndimage

    return scipy_like(cupy, ndimage, fft)


def score(kit: Toolkit, image: Array, tile: int) -> Array:
    """Scores for an image with NaN as nodata, in tiles, which the cache rewards."""
    xp = kit.xp
    sample = image[::8, ::8]
    level = float(xp.median(sample[sample > 0]))
    out = xp.empty_like(image)
    for top in range(0, image.shape[0], tile):
        for left in range(0, image.shape[1], tile):
            down, across = min(top, HALO), min(left, HALO)
            piece = image[top - down : top + tile + HALO, left - across : left + tile + HALO]
            target = out[top : top + tile, left : left + tile]
            target[...] = _score_tile(kit, piece / np.float32(level), down, across, *target.shape)
    return out


def score_resized(image: np.ndarray, shrink: float, tile: int) -> np.ndarray:
    import cv2

    size = [round(side / shrink) for side in image.shape[::-1]]
    scores = score(opencv(), cv2.resize(image, size, interpolation=cv2.INTER_AREA), tile)
    return cv2.resize(scores, image.shape[::-1])


def _score_tile(kit: Toolkit, h: Array, top: int, left: int, rows: int, cols: int) -> Array:
    xp, box = kit.xp, kit.box
    valid = xp.isfinite(h)
    h = xp.where(valid, h, np.float32(0)).clip(0, 1e3)
    excess = h - np.float32(0.1371) * valid
    run = ((box(excess, 81, 1) < 0) | (box(excess, 1, 81) < 0)) & valid
    if run.any():
        black = run | ((box(run.astype("f4"), 61, 61) > 0.5) & (excess < 0))
        valid &= box(black.astype("f4"), 5, 5) < 0.5
    weight = valid.astype("f4")
    h *= weight
    total = box(h, 41, 41)
    h *= box(weight, 41, 41)
    h /= xp.maximum(total, np.float32(1e-20))

    down, across = min(top, 34), min(left, 34)  # the costly steps need less halo
    keep = slice(top - down, top + rows + 34), slice(left - across, left + cols + 34)
    h, weight, top, left = h[keep], xp.ascontiguousarray(weight[keep]), down, across
    z = (xp.sqrt((h + np.float32(0.07)) * np.float32(4 / 1.07)) - 2) * weight
    residual = kit.correlate(z, shapes.AR_STENCIL.filters.astype("f4"))[0] * weight
    looks = np.concatenate([look.filters for look in shapes.drawn_looks().any_heading], dtype="f4")
    responses = kit.correlate(residual, looks)

    def core(plane: Array) -> Array:
        return plane[top : top + rows, left : left + cols]

    count = box(weight, 49, 49) - box(weight, 25, 25)
    least = 0.15 * (49**2 - 25**2)
    per_pixel = np.float32(1.2533) / xp.maximum(count, np.float32(least))

    def ratio(response: Array) -> Array:
        magnitude = xp.abs(response)
        magnitude *= weight
        scale = core(box(magnitude, 49, 49)) - core(box(magnitude, 25, 25))
        scale *= core(per_pixel)
        scale += np.float32(0.02)
        return xp.divide(core(response), scale, out=scale)

    total = xp.zeros((rows, cols), "f4")
    for main, other in zip(map(ratio, responses[::2]), map(ratio, responses[1::2]), strict=True):
        main = main.clip(0, None, out=main)
        main *= main
        other *= other
        total += main
        total += xp.minimum(other, main, out=other)
    total *= np.float32(0.5)
    total[(core(weight) == 0) | (core(count) < least)] = np.nan
    return total
