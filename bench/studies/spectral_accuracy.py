"""Rosario's five-detector comparison, with `semip` as printed and local RX besides.

Each figure is the mean over the scenes, with one setting for all. Pd is the share of target pixels
above the score that a given share of background pixels pass. A pixel not searched ranks last.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.stats import rankdata

import gpuanom
from gpuanom.detectors import build_detector
from gpuanom.detectors.protocol import Scene

from ..timing import DATA, verdict

AS_PRINTED = {"components": "all", "tau": 0.0, "statistic": "chi2", "test_size": 3}
ENTRIES = {
    "semip": ("semip", {}),
    "semip, no pooling": ("semip", {"pooling": 0}),
    "semip as printed": ("semip", AS_PRINTED),
    **{method: (method, {}) for method in ("rx", "local-rx", "est", "fld", "pca")},
}


def figures(scores: np.ndarray, truth: np.ndarray, threshold: float) -> list[float]:
    """AUC, Pd at 1e-3 and at 1e-2, and the shares of targets and background over `threshold`."""
    scores = np.nan_to_num(scores, nan=-1)
    targets, background = scores[truth], np.sort(scores[~truth])
    wins = (
        rankdata(scores).reshape(truth.shape)[truth].sum() - len(targets) * (len(targets) + 1) / 2
    )
    found = [np.mean(targets > background[-1 - int(p * len(background))]) for p in (1e-3, 1e-2)]
    passing = [np.mean(x >= threshold) for x in (targets, background)]
    return [wins / (len(targets) * len(background)), *found, *passing]


def measure(folder: Path, method: str, **options: object) -> np.ndarray:
    """A row of `figures` for each scene."""
    rows = []
    for path in sorted(folder.glob("*.mat")):
        scene = loadmat(path)
        cube, truth = scene["data"], scene["map"] > 0
        threshold = build_detector(method, Scene(truth.shape, cube.shape[2]), options).threshold
        rows.append(figures(gpuanom.score(cube, method, band_axis=2, **options), truth, threshold))
    return np.array(rows)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DATA / "hyperspectral"
    print("Scenes:", ", ".join(path.stem for path in sorted(folder.glob("*.mat"))))
    print(f"{'':18} AUC     Pd 1e-3  Pd 1e-2  default threshold: Pd, Pfa   AUC of each scene")
    means = {}
    for name, (method, options) in ENTRIES.items():
        rows = measure(folder, method, **options)
        means[name] = rows.mean(axis=0)
        line = "{:.4f}  {:.3f}    {:.3f}    {:21.2f}  {:.4f}".format(*means[name])
        print(f"{name:18} {line}", rows[:, 0].round(4))
    auc, strict, loose, *_ = means["semip"]
    verdict("semip, AUC in %", 100 * auc, 98.3)
    verdict("semip, Pd at 1e-3", strict, 0.39)
    verdict("semip, Pd at 1e-2", loose, 0.70)
    verdict("semip, AUC in % (the aim)", 100 * auc, 99)


if __name__ == "__main__":
    main()
