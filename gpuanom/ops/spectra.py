"""Sums over the bands of many spectra, ``(pixels, bands)``."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, beside, device, namespace, to_host
from ..backend import Backend

_VALUES_AT_ONCE = {False: 1 << 18, True: 1 << 23}  # on a CPU, and on a GPU


def squared_distances(backend: Backend, spectra: Array, centre: Array) -> Array:
    gaps = spectra - centre
    return namespace(spectra).vecdot(gaps, gaps)


def scatter_about(
    backend: Backend, spectra: Array, centre: np.ndarray, left_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The float64 sums of ``spectrum - centre`` and of its outer square, on the host."""
    xp = namespace(spectra)
    if "float64" not in xp.__array_namespace_info__().dtypes(device=device(spectra)):
        xp, spectra = np, to_host(spectra)
    pixels, bands = spectra.shape
    unwanted = np.zeros(pixels, bool)
    unwanted[left_out] = True
    total = products = 0.0
    step = max(_VALUES_AT_ONCE[backend.on_gpu] // bands, bands)
    for first in range(0, pixels, step):
        part = slice(first, min(first + step, pixels))
        wide = xp.astype(spectra[part, :], xp.float64)
        wide -= beside(wide, centre)
        wide[beside(wide, unwanted[part])] = 0.0
        total, products = total + xp.sum(wide, axis=0), products + xp.matrix_transpose(wide) @ wide
    return np.array(to_host(total)), np.array(to_host(products))
