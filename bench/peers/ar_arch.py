"""Eq. 8 in JAX and NumPy, and the paper's detector in PyWavelets, NumPy and OpenCV."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def lags(reach: int) -> list[tuple[int, int]]:
    return [(r, c) for r in range(reach + 1) for c in range(-reach, reach + 1) if (r, c) > (0, 0)]


def stencil(reach: int, weights: Array, centre: float = 0) -> np.ndarray:
    taps = np.zeros((2 * reach + 1,) * 2, np.float32)
    taps[reach, reach] = centre
    for (row, col), weight in zip(lags(reach), weights, strict=True):
        taps[reach + row, reach + col] = taps[reach - row, reach - col] = weight
    return taps


def arch_variance(xp: Any, squares: Array, c0: float, coef: list[float]) -> Array:
    padded, (rows, cols) = xp.pad(squares, 1), squares.shape

    def at(row: int, col: int) -> Array:
        return padded[1 + row : 1 + row + rows, 1 + col : 1 + col + cols]

    return c0 + sum(a * (at(r, c) + at(-r, -c)) for a, (r, c) in zip(coef, lags(1), strict=True))


def array_synthesis(xp: Any, noise: Array, c0: float, coef: list[float], count: int) -> Array:
    squares, variance = noise * noise, c0
    for _ in range(count - 1):
        variance = arch_variance(xp, squares * variance, c0, coef)
    return xp.sqrt(variance) * noise


def jax_synthesis(c0: float, coef: list[float], count: int) -> dict[str, Callable[[Array], Array]]:
    """A loop, the same unrolled, and one that never pads. The device decides which is best."""
    import jax
    import jax.numpy as jnp

    def looped(unroll: int) -> Callable[[Array], Array]:
        def run(noise: Array) -> Array:
            squares = noise * noise

            def step(_: int, field: Array) -> Array:
                return squares * arch_variance(jnp, field, c0, coef)

            field = jax.lax.fori_loop(0, count - 2, step, squares * c0, unroll=unroll)
            return jnp.sqrt(arch_variance(jnp, field, c0, coef)) * noise

        return jax.jit(run)

    @jax.jit
    def flattened(noise: Array) -> Array:
        rows, cols = noise.shape
        squares, guard = jnp.pad(noise * noise, ((0, 0), (0, 1))).ravel(), cols + 2
        steps = [row * (cols + 1) + col for row, col in lags(1)]

        def variance(field: Array) -> Array:
            def at(step: int) -> Array:
                return field[guard + step : guard + step + squares.size]

            return c0 + sum(a * (at(n) + at(-n)) for a, n in zip(coef, steps, strict=True))

        def step(_: int, field: Array) -> Array:
            return jnp.pad(squares * variance(field), guard)

        field = jax.lax.fori_loop(0, count - 2, step, jnp.pad(squares * c0, guard), unroll=2)
        return jnp.sqrt(variance(field).reshape(rows, cols + 1)[:, :cols]) * noise

    return {"JAX loop": looped(1), "JAX unrolled by 2": looped(2), "JAX flat": flattened}


def paper_detector(image: np.ndarray, basis: np.ndarray, strip: int = 32) -> np.ndarray:
    """Haar with L=3, AR(2,2) by half-planes, ARCH(1,1) by two stages, and eq. 51.

    The image's sides are multiples of 8, and `basis` is orthonormal. Each layer is cut down to the
    pixels that did not wrap around.
    """
    import cv2
    import pywt

    bands = pywt.swt2(image - np.float32(image.mean()), "haar", 3, trim_approx=True)
    layers = []
    for level, (horizontal, vertical, diagonal) in enumerate(bands[:0:-1], 1):
        layers += [(horizontal + vertical, 2**level), (diagonal, 2**level)]
    total = np.zeros_like(image)
    for (layer, span), chips in zip([*layers, (bands[0], 8)], basis, strict=True):
        layer = np.ascontiguousarray(layer[: 1 - span, : 1 - span])
        layer -= np.float32(layer.mean())
        taps = stencil(2, -half_planes(layer, 2, None, strip)[1:], centre=1)
        residual = cv2.filter2D(layer, -1, taps)[2:-2, 2:-2]
        squares, variance = residual * residual, None
        for _ in range(2):
            c0, *coef = half_planes(squares, 1, variance, strip)
            variance = cv2.filter2D(squares, -1, stencil(1, coef), delta=c0)[1:-1, 1:-1]
            np.maximum(variance, np.float32(0.1 * c0), out=variance)
        whitened, first = np.zeros_like(image), span // 2 + 2
        inside = whitened[first : first + len(variance), first : first + variance.shape[1]]
        np.divide(residual[1:-1, 1:-1], np.sqrt(variance, out=variance), out=inside)
        _add_energy(total, whitened, chips)
    return total


def half_planes(plane: np.ndarray, reach: int, variance: Array, strip: int) -> np.ndarray:
    """An intercept and the weights, from Gram matrices of strips that stay in the cache."""
    shifts = [(0, 0), *lags(reach), *((-row, -col) for row, col in lags(reach))]
    rows, cols = (side - 2 * reach for side in plane.shape)
    gram = np.zeros((len(shifts) + 1,) * 2)
    buffer = np.empty((len(gram), strip, cols), np.float32)
    for top in range(0, rows, strip):
        features = buffer[:, : min(strip, rows - top)]
        features[0] = 1
        for feature, (row, col) in zip(features[1:], shifts, strict=True):
            feature[...] = plane[reach + top + row :, reach + col :][: len(feature), :cols]
        if variance is not None:
            features *= 1 / variance[top : top + strip]
        flat = features.reshape(len(gram), -1)
        gram += flat @ flat.T
    sides = [[0, *side] for side in np.split(np.arange(2, len(gram)), 2)]
    solution = sum(np.linalg.solve(gram[np.ix_(side, side)], gram[side, 1]) for side in sides) / 2
    solution[1:] /= 2
    return solution


def _add_energy(total: np.ndarray, plane: np.ndarray, chips: np.ndarray, size: int = 256) -> None:
    """Overlap-save that transforms each block once, which beats a `filter2D` for each chip."""
    import cv2

    side = chips.shape[1]
    step = size - side + 1
    spectra = [cv2.dft(np.pad(chip, (0, size - side))) for chip in chips]
    padded = np.pad(plane, (side // 2, size))
    for top in range(0, plane.shape[0], step):
        for left in range(0, plane.shape[1], step):
            spectrum = cv2.dft(padded[top : top + size, left : left + size])
            energy = np.zeros((size, size), np.float32)
            for each in spectra:
                product = cv2.mulSpectrums(spectrum, each, 0, conjB=True)
                response = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
                cv2.accumulateSquare(response, energy)
            target = total[top : top + step, left : left + step]
            target += energy[: target.shape[0], : target.shape[1]]


def two_stage_arch(x: np.ndarray) -> np.ndarray:
    import cv2

    squares = x * x
    c0, *coef = half_planes(squares, 1, None, 32)
    variance = cv2.filter2D(squares, -1, stencil(1, coef), delta=c0)[1:-1, 1:-1]
    return half_planes(squares, 1, np.maximum(variance, 0.1 * c0, dtype=x.dtype), 32)[1:]


def implant(image: np.ndarray, chip: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For chips that lie wholly inside."""
    image, (rows, cols) = image.copy(), chip.shape
    for top, left in (places - (rows // 2, cols // 2)).tolist():
        image[top : top + rows, left : left + cols] += chip
    return image
