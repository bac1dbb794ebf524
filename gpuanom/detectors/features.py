"""From a scene's moments to the features that the spectral methods work on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack

from ..arrays import Array, namespace
from ..backend import Backend
from ..errors import InputError
from ..ops.spectra import project
from ..tables import Tables
from .moments import Moments

_VARIANCE_FLOOR = 1e-3  # of the total; it keeps the noisiest components from being stretched
_RESOLUTION = 5e-7  # of a band's magnitude: a few float32 roundings
_FAINTEST = 1e-37  # a band that varies less would need weights beyond float32


@dataclass(frozen=True)
class Projection:
    """A `View.condense` that gives ``weights @ (spectrum - origin)``, or its squared length."""

    tables: Tables  # of the weights and the origin
    limit: float = 1e3  # in standard deviations; it keeps a wild pixel's squares in float32's range
    summed: bool = False

    def __call__(self, pixels: Array, backend: Backend) -> Array:
        xp = namespace(pixels)
        spectra = xp.reshape(pixels, (pixels.shape[0], -1))
        features = backend.run(project, spectra, self.tables, self.limit, self.summed)
        return xp.reshape(features, (-1, *pixels.shape[1:]))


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
        noise = _RESOLUTION**2 * (variance + moments.mean**2) + _FAINTEST**2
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
        return Projection(Tables(weights, self.mean)), float(np.sum(variances / divisors))

    def whitening(self) -> Projection:
        """Features of unit covariance. Bands that the others determine get no weight."""
        if self.pixels < 2 * len(self.kept):  # every pixel would be at much the same distance
            raise InputError(
                f"{self.pixels} valid pixels are too few for the covariance of {len(self.kept)} "
                "bands; take fewer with --components or --bidx"
            )
        magnitude = np.sqrt(np.diag(self.covariance) + self.mean[self.kept] ** 2)
        scaled = self.covariance / np.outer(magnitude, magnitude)
        _, order, rank, _ = lapack.dpstrf(scaled, tol=_RESOLUTION**2, lower=True)
        chosen = np.sort(order[:rank] - 1)
        factor, _ = lapack.dpotrf(scaled[np.ix_(chosen, chosen)], lower=True)
        weights = np.zeros((rank, len(self.kept)))
        weights[:, chosen] = lapack.dtrtri(factor, lower=True)[0] / magnitude[chosen]
        return Projection(Tables(self._over_all_bands(weights), self.mean))

    def spectra(self) -> Projection:
        """The kept bands themselves, scaled alike so that no square overflows."""
        length = np.sqrt(np.trace(self.covariance) + np.sum(self.mean[self.kept] ** 2))
        weights = self._over_all_bands(np.eye(len(self.kept)) / length)
        return Projection(Tables(weights, np.zeros_like(self.mean)))

    def _over_all_bands(self, weights: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(weights), len(self.mean)))
        wide[:, self.kept] = weights
        return wide
