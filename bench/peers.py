"""Peers for the smaller public functions. The hot loops and detectors have files of their own."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from . import sonar_peers
from .ar_arch_peers import half_planes, stencil


def contacts(scores: np.ndarray, threshold: float, separation: int) -> np.ndarray:
    """Local maxima by OpenCV, thinned by a k-d tree: their scores, strongest first."""
    import cv2
    from scipy.spatial import KDTree

    scores = np.fmax(scores, -np.inf)
    greatest = cv2.dilate(scores, np.ones((separation // 3 * 2 + 1,) * 2, np.uint8))
    places = np.flatnonzero((scores == greatest) & (scores >= threshold))
    places = places[np.argsort(-scores.flat[places], kind="stable")]
    tree = KDTree(np.column_stack(np.divmod(places, scores.shape[1])))
    weaker = tree.query_pairs(separation, output_type="ndarray")[:, 1]
    return scores.flat[np.delete(places, weaker)]


def detect(path: Path, output: Path) -> np.ndarray:
    """Read, score, write a score raster and find contacts. It makes no vector file or report."""
    import rasterio
    import rasterio.shutil

    with rasterio.open(path) as dataset:
        image = dataset.read(1, masked=True, out_dtype="float32").filled(np.nan)
        profile = dataset.meta | {"driver": "MEM", "dtype": "float32", "nodata": np.nan}
    scores = sonar_peers.score(sonar_peers.opencv(), image, 1024)
    with rasterio.open("", "w+", **profile) as held:
        held.write(scores, 1)
        options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
        rasterio.shutil.copy(held, output, driver="COG", **options)
    return contacts(scores, 70, 20)


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    searched = ~np.isnan(scores)
    return roc_auc_score(truth[searched], scores[searched])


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


def periodogram(image: np.ndarray, levels: int, wavelet: str) -> np.ndarray:
    import pywt

    out = np.empty((3, levels, *image.shape), image.dtype)
    for level, details in enumerate(pywt.swt2(image, wavelet, levels, trim_approx=True)[:0:-1]):
        for direction, values in enumerate(details):
            np.square(values, out=out[direction, level])
    return out.reshape(-1, *image.shape)


def rx(xp: Any, cube: Any) -> Any:
    """Two matrix products in float64, which the covariance of real spectra needs."""
    spectra = cube.reshape(-1, cube.shape[2]).astype("float64")
    missing = xp.isnan(spectra[:, 0])
    count = len(spectra) - missing.sum()
    spectra[missing] = 0
    spectra -= spectra.sum(axis=0) / count
    spectra[missing] = 0
    whitening = xp.linalg.inv(xp.linalg.cholesky(spectra.T @ spectra / (count - 1)))
    white = spectra @ whitening.T
    return xp.where(missing, xp.nan, xp.einsum("ij,ij->i", white, white)).reshape(cube.shape[:2])
