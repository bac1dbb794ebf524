"""From a file to contacts and their evaluation, in GDAL, OpenCV, SciPy and scikit-learn."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from . import sonar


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
    scores = sonar.score(sonar.opencv(), image, 1024)
    with rasterio.open("", "w+", **profile) as held:
        held.write(scores, 1)
        options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
        rasterio.shutil.copy(held, output, driver="COG", **options)
    return contacts(scores, 70, 20)


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    searched = ~np.isnan(scores)
    return roc_auc_score(truth[searched], scores[searched])
