"""Wavelet spectra and the `texture` method, in NumPy, OpenCV, PyWavelets and JAX.

No library has these estimators. Their peers are gpuanom's own steps, with a library's fastest
routine in place of each hot loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuanom
from gpuanom.backend import Backend, HotLoop, select
from gpuanom.ops.lsw import DIRECTIONS, Basis

from .tv import jax_loops

Array = Any
Box = Callable[[Array, int, int], Array]  # sums over rows x cols, with zeros outside
Loops = dict[str, Callable[..., Array]]

_STRIP = 1 << 15  # values that stay in the cache


def matrix(levels: int, wavelet: str = "haar") -> np.ndarray:
    """By Parseval's theorem, from the filters' power spectra."""
    import pywt

    bank = pywt.Wavelet(wavelet)
    size = 2 << ((bank.dec_len - 1) << levels).bit_length() - 1
    gains = abs(np.fft.fft([bank.dec_lo, bank.dec_hi], size)) ** 2
    power = gains.take((np.arange(size) << np.arange(levels)[:, None]) & size - 1, axis=1)
    power[:, 1:] *= power[0, :-1].cumprod(axis=0)
    power = power.reshape(-1, size)
    products = (power @ power.T / size).reshape(2, levels, 2, levels)
    down, across = (products[kinds][:, :, kinds] for kinds in ([1, 0, 1], [0, 1, 1]))
    return (down * across).reshape(3 * levels, -1)


def pywavelets_periodogram(image: np.ndarray, levels: int, wavelet: str) -> np.ndarray:
    import pywt

    out = np.empty((3, levels, *image.shape), image.dtype)
    for level, details in enumerate(pywt.swt2(image, wavelet, levels, trim_approx=True)[:0:-1]):
        for direction, values in enumerate(details):
            np.square(values, out=out[direction, level])
    return out.reshape(-1, *image.shape)


def _details(plane: Array, taps: Any, starts: Any, shape: Any) -> Iterator[tuple[int, Array]]:
    """Each channel and its coefficients, from slices of a padded plane."""

    def split(values: Array, axis: int, step: int) -> Iterator[Array]:
        count = values.shape[axis] - (len(taps[0]) - 1) * step
        spans = (slice(at * step, at * step + count) for at in range(len(taps[0])))
        first, *others = (values[:, span] if axis else values[span] for span in spans)
        for weights in taps:
            total = weights[0] * first
            for weight, part in zip(weights[1:], others, strict=True):
                total += weight * part
            yield total

    for level, start in enumerate(starts):
        bands = [list(split(half, 1, 2**level)) for half in split(plane, 0, 2**level)]
        for direction, (down, across) in enumerate(DIRECTIONS.values()):
            band = bands[down][across][start[down] :, start[across] :]
            yield direction * len(starts) + level, band[: shape[0], : shape[1]]
        plane = bands[0][0]


def _in_strips(plane: np.ndarray, taps: Any, starts: Any, shape: Any) -> np.ndarray:
    out, margin = np.empty((3 * len(starts), *shape), plane.dtype), len(plane) - shape[0]
    step = max(_STRIP // shape[1], 4 * margin)
    for top in range(0, shape[0], step):
        strip = out[:, top : top + step]
        piece = plane[top : top + step + margin]
        for channel, values in _details(piece, taps, starts, strip.shape[1:]):
            np.square(values, out=strip[channel])
    return out


def periodogram(xp: Any, image: Array, basis: Basis, boundary: str) -> Array:
    anchors = basis.anchors(centred=boundary == "symmetric")
    before = max(map(max, anchors))
    after = max(basis.wavelet.support(n + 1) - 1 - min(x) for n, x in enumerate(anchors))
    plane = xp.pad(image, (before, after), "wrap" if boundary == "periodic" else boundary)
    given = plane, basis.wavelet.taps, before - np.array(anchors), image.shape
    if xp is np:
        return _in_strips(*given)
    details = dict(_details(*given))
    return xp.stack([details[channel] for channel in range(basis.channels)]) ** 2


def simulate(xp: Any, spectrum: Array, noise: Array, basis: Basis) -> Array:
    def spread(values: Array, kind: int, step: int, shift: int, axis: int) -> Array:
        taps = enumerate(basis.wavelet.taps[kind])
        return sum(weight * xp.roll(values, at * step - shift, axis) for at, weight in taps)

    field, weighted = xp.zeros_like(noise[0]), xp.sqrt(spectrum) * noise
    for level, (low, high) in reversed(list(enumerate(basis.anchors(centred=True)))):
        (horizontal, vertical, diagonal), step = weighted[level :: basis.levels], 2**level
        lows = spread(field, 0, step, 0, 0) + xp.roll(spread(horizontal, 1, step, high, 0), -low, 1)
        highs = spread(vertical, 0, step, low, 0) + spread(diagonal, 1, step, high, 0)
        field = spread(lows, 0, step, 0, 1) + spread(highs, 1, step, high, 1)
    return field


def opencv_box(plane: np.ndarray, rows: int, cols: int) -> np.ndarray:
    import cv2

    return cv2.boxFilter(plane, -1, (cols, rows), normalize=False, borderType=cv2.BORDER_CONSTANT)


def _window_sums(xp: Any, box: Box, planes: Array, scales: Array, side: int) -> Array:
    out = xp.empty_like(planes)
    for index, plane in enumerate(planes):
        sums = box(plane, side, side) if side > 1 else plane
        xp.multiply(sums, scales[index % len(scales)], out=out[index])
    return out


def _filled(
    xp: Any, box: Box, known: Array, weight: Array, reach: int, squares: int, covers: int
) -> Array:
    totals, counts, shares = 0, 0, []
    for radius in (min(2**square, reach) for square in range(squares)):
        sums = partial(box, rows=2 * radius + 1, cols=2 * radius + 1)
        count = sums(weight)
        totals += sums(known) * radius**-4
        counts += count * radius**-4
        if len(shares) < covers:
            shares.append(weight * count / sums(xp.ones_like(weight)))
    return xp.stack([xp.where(weight > 0, known, totals / xp.maximum(counts, 1e-30)), *shares])


def kernel_estimate(image: np.ndarray, basis: Basis, window: int = 17) -> np.ndarray:
    """The K estimator, for an image with NaN as nodata."""
    valid = np.isfinite(image)
    weight, sums = valid.astype(image.dtype), partial(_window_sums, np, opencv_box)
    given = np.where(valid, image, 0), weight, basis.support, basis.levels + 1, basis.levels
    planes = _filled(np, opencv_box, *given)
    scales = 1 / np.where(valid, sums(planes[1:], weight[None], window), np.nan)
    power = sums(periodogram(np, planes[0], basis, "symmetric") * weight, scales, window)
    return np.tensordot(np.linalg.inv(basis.matrix).astype(image.dtype), power, 1)


def _nearest_distance(points: np.ndarray, references: np.ndarray, radius: float) -> np.ndarray:
    """BLAS for the distances, and five rounds of ``argmin``, which beat a partition."""
    references = references[np.isfinite(references[:, 0])]
    out, step = np.zeros(points.shape[1], points.dtype), 4 * _STRIP // max(len(references), 1) + 1
    if len(references) < 5:
        return out + np.inf

    def factors(axes: slice) -> tuple[np.ndarray, np.ndarray]:
        a, b = points[axes], references[:, axes].T
        left = np.vstack([a, (a * a).sum(axis=0), np.ones_like(a[0])])
        return left.T, np.vstack([-2 * b, np.ones_like(b[0]), (b * b).sum(axis=0)])

    (places, their_places), (features, their_features) = map(factors, np.s_[:2, 2:])
    for start in range(0, len(out), step):
        span = slice(start, start + step)
        squares = features[span] @ their_features
        np.putmask(squares, places[span] @ their_places <= radius**2, np.inf)
        for _ in range(5):
            nearest = np.arange(len(squares)), squares.argmin(axis=1)
            out[span] += np.sqrt(abs(squares[nearest]))
            squares[nearest] = np.inf
    return out / 5


def nearest_by_selection(
    xp: Any, least_five: Callable[[Array], Array], points: Array, references: Array, radius: float
) -> Array:
    """For a compiler, on a device that can hold every pair."""
    apart = (points.T[:, None] - references) ** 2
    squares = xp.where(apart[..., :2].sum(-1) > radius**2, apart[..., 2:].sum(-1), xp.inf)
    return xp.sqrt(least_five(squares)).mean(-1)


def by_group(nearest: Callable[..., Array], xp: Any) -> Callable[..., Array]:
    """`nearest_distance`, from a function for one group."""
    return lambda points, references, radius: xp.stack(
        [nearest(own, theirs, radius) for own, theirs in zip(points, references, strict=True)]
    )


def box_loops(xp: Any, box: Box) -> Loops:
    return {
        "column_sums": lambda plane, rows: box(plane, rows, 1),
        "row_sums": lambda plane, cols: box(plane, 1, cols),
        "window_sums": partial(_window_sums, xp, box),
        "filled": partial(_filled, xp, box),
    }


def with_loops(name: str, loops: Loops) -> Backend:
    """A backend of array code, but for these hot loops."""

    class Replaced(Backend):
        def run(self, loop: HotLoop[Any], *args: Any) -> Any:
            return loops.get(loop.name, loop.definition)(*args)

    plain = select(name)
    return Replaced(plain.library, plain.xp, plain.device)


def on_the_cpu() -> Backend:
    def from_jax(loop: Callable[..., Any], *args: Any) -> np.ndarray:
        return np.asarray(loop(*args[:7]))  # which copies nothing

    def squared_details(plane: np.ndarray, taps: np.ndarray, *where: Any) -> np.ndarray:
        return _in_strips(plane, np.c_[taps[:, 0] - taps[:, 1:].sum(axis=1), taps[:, 1:]], *where)

    solver = {name: partial(from_jax, loop) for name, loop in jax_loops().items()}
    others = {
        "squared_details": squared_details,
        "nearest_distance": by_group(_nearest_distance, np),
    }
    return with_loops("numpy", solver | box_loops(np, opencv_box) | others)


def spectrum_file(path: Path, folder: Path, backend: Backend, levels: int) -> np.ndarray:
    """`gpuanom spectrum`: the raster and its picture. `backend` is `on_the_cpu`'s."""
    import cv2
    import rasterio

    with rasterio.open(path) as dataset:
        image, profile = dataset.read(1, masked=True), dataset.meta
    spectrum = gpuanom.lsw_spectrum(image, levels=levels, backend=backend)
    profile |= {"count": len(spectrum), "dtype": "float32", "nodata": np.nan, "interleave": "band"}
    folder.mkdir(exist_ok=True)
    with rasterio.open(folder / "spectrum.tif", "w", **profile) as dataset:
        dataset.write(spectrum)
    shrink = 400 / max(image.shape)
    resize = partial(cv2.resize, dsize=None, fx=shrink, fy=shrink, interpolation=cv2.INTER_NEAREST)
    amplitudes = np.sqrt(np.nan_to_num(spectrum))
    columns = (np.vstack([resize(x) for x in amplitudes[n::levels]]) for n in range(levels))
    scaled = [cv2.convertScaleAbs(x, alpha=255 / np.percentile(x[::4, ::4], 99)) for x in columns]
    picture = cv2.applyColorMap(np.hstack(scaled), cv2.COLORMAP_INFERNO)
    cv2.imwrite(str(folder / "spectrum.png"), picture)
    return spectrum
