"""From a scene's moments to the features that the spectral methods work on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack

from ..arrays import Array, namespace
from ..backend import Backend
from ..tables import Tables
from .moments import Moments

_VARIANCE_FLOOR = 1e-3  # of the total; it keeps the noisiest components from being stretched
_RESOLUTION = 5e-7  # of a band's magnitude: a few float32 roundings


@dataclass(frozen=True)
class Projection:
    """``weights @ (spectrum - origin)``, kept within ``+-limit``."""

    tables: Tables
    count: int
    limit: float

    @classmethod
    def of(cls, weights: np.ndarray, origin: np.ndarray, limit: float = 1e3) -> Projection:
        """The default limit is in standard deviations: no tame pixel is that far out."""
        return cls(Tables(weights, origin), len(weights), limit)

    def __call__(self, pixels: Array, backend: Backend) -> Array:
        xp = namespace(pixels)
        weights, origin = (self.tables.table(pixels, _source, index) for index in (0, 1))
        features = weights @ (xp.reshape(pixels, (pixels.shape[0], -1)) - origin[:, None])
        if not backend.can_skip(~(xp.abs(features) <= self.limit)):
            # A wild pixel can overflow to NaN.
            features = xp.where(features < self.limit, features, self.limit)
            features = xp.clip(features, min=-self.limit)
        return xp.reshape(features, (self.count, *pixels.shape[1:]))


def _source(weights: np.ndarray, origin: np.ndarray, index: int) -> np.ndarray:
    return (weights, origin)[index]


@dataclass(frozen=True)
class Statistics:
    """A scene's moments, less the bands that are constant or copy an earlier one."""

    pixels: int
    mean: np.ndarray  # of all the bands
    kept: np.ndarray  # indices of the others
    covariance: np.ndarray  # of the kept bands

    @classmethod
    def of(cls, moments: Moments) -> Statistics:
        covariance = moments.scatter / max(moments.pixels - 1, 1)
        variance = np.diag(covariance)
        noise = _RESOLUTION**2 * (variance + moments.mean**2)
        gaps = (moments.mean - moments.mean[:, None]) ** 2 + variance + variance[:, None]
        copies = np.triu(gaps - 2 * covariance <= noise, 1).any(axis=0)
        kept = np.flatnonzero((variance > noise) & ~copies)
        return cls(moments.pixels, moments.mean, kept, covariance[np.ix_(kept, kept)])

    def components(self, count: int) -> tuple[Projection, float]:
        """The leading principal components, partly whitened; and their total variance."""
        bands = len(self.kept)
        leading = max(bands - count, 0), bands - 1
        variances, vectors = eigh(self.covariance, subset_by_index=leading)
        divisors = variances + _VARIANCE_FLOOR * np.trace(self.covariance)
        # A wild pixel is clipped along each axis, so the axes must not flip by chance.
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(variances))])
        weights = self._over_all_bands((vectors / np.sqrt(divisors)).T[::-1])
        return Projection.of(weights, self.mean), float(np.sum(variances / divisors))

    def whitening(self) -> np.ndarray:
        """Weights that give unit covariance. Bands that the others determine get none."""
        magnitude = np.sqrt(np.diag(self.covariance) + self.mean[self.kept] ** 2)
        scaled = self.covariance / np.outer(magnitude, magnitude)
        _, order, rank, _ = lapack.dpstrf(scaled, tol=_RESOLUTION**2, lower=True)
        chosen = np.sort(order[:rank] - 1)
        factor, _ = lapack.dpotrf(scaled[np.ix_(chosen, chosen)], lower=True)
        weights = np.zeros((rank, len(self.kept)))
        weights[:, chosen] = lapack.dtrtri(factor, lower=True)[0] / magnitude[chosen]
        return self._over_all_bands(weights)

    def spectra(self) -> Projection:
        """The kept bands themselves, scaled alike so that no square overflows."""
        length = np.sqrt(np.trace(self.covariance) + np.sum(self.mean[self.kept] ** 2))
        weights = self._over_all_bands(np.eye(len(self.kept)) / length)
        return Projection.of(weights, np.zeros_like(self.mean))

    def _over_all_bands(self, weights: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(weights), len(self.mean)))
        wide[:, self.kept] = weights
        return wide
