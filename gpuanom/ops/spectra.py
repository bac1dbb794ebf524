"""Sums over many spectra, ``(bands, pixels)``, which may be interleaved either way in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, full, namespace
from ..core.sizes import sizes_for
from ..core.tables import Tables


def _example() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((7, 300)), rng.standard_normal(7)


def _range_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield (upload(_example()[0]),)


def _scatter_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    spectra, centre = _example()
    yield upload(centre), upload(spectra), upload(spectra[0] < 1), False


def _projection_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    spectra, origin = _example()
    for summed in (False, True):
        yield upload(spectra), Tables(np.tri(7), origin), 3.0, summed


def _zero_if_finite(spectra: Array) -> Array:
    """Return 0 for each finite spectrum and NaN for the others, with no large temporary."""
    # Half a mean cannot overflow.
    bands = spectra.shape[0]
    return 0 * (full((bands,), 0.5 / bands, spectra) @ spectra)


@hot_loop("spectra", _range_examples)
def value_range(spectra: Array) -> Array:
    """Return two rows: each spectrum's least and greatest value, or NaN if one is not finite."""
    xp = namespace(spectra)
    return xp.stack([xp.min(spectra, axis=0), xp.max(spectra, axis=0)]) + _zero_if_finite(spectra)


@hot_loop("spectra", _scatter_examples)
def scatter_about(centre: Array, spectra: Array, wanted: Array, may_round: bool) -> Array:
    """The sum of the outer squares of ``spectrum - centre``, and under it their plain sum.

    It is taken in the precision of `centre`, over the pixels where `wanted` is one and not zero.
    The others may hold anything, even NaN. The centre and the spectra hold float32 values.
    A kernel that `may_round` can be off by about 1e-4 of the variance in any one direction.
    """
    xp, (bands, pixels) = namespace(spectra), spectra.shape
    total = products = 0.0
    step = max(sizes_for(spectra).spectra_values // bands, bands)
    for first in range(0, pixels, step):
        part = slice(first, min(first + step, pixels))
        gaps = xp.astype(xp.where(wanted[part] > 0, spectra[:, part], 0.0), centre.dtype)
        gaps -= centre[:, None]
        gaps *= wanted[part]
        total, products = total + xp.sum(gaps, axis=1), products + gaps @ xp.matrix_transpose(gaps)
    return xp.concat([products, xp.expand_dims(total, axis=0)])


@hot_loop("spectra", _projection_examples)
def project(spectra: Array, tables: Tables, limit: float, summed: bool) -> Array:
    """``weights @ (spectra - origin)``, from `tables` of the two, and kept within ``+-limit``.

    If `summed`, the result is one row: the sum of the squares. A spectrum that is not finite
    gives NaN.
    """
    xp = namespace(spectra)
    weights, origin = (tables.table(spectra, _source, index) for index in (0, 1))
    features = weights @ (spectra - origin[:, None])
    features = xp.where(features < limit, features, limit)  # a wild pixel can overflow to NaN
    features = xp.where(features > -limit, features, -limit)
    features = xp.sum(features * features, axis=0, keepdims=True) if summed else features
    return features + _zero_if_finite(spectra)


def _source(weights: np.ndarray, origin: np.ndarray, index: int) -> np.ndarray:
    return (weights, origin)[index]
