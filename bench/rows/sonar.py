"""The `sonar` method."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gpuanom
from gpuanom.detectors.sonar.method import NATIVE_SIZE

from ..cases import MOSAIC, Case, Input, Trial, varied, without_numba
from ..peers import sonar as peers
from .glrt import correlation_operations


def sonar(given: Input, **options: Any) -> Trial:
    image, call = given.speckle(), partial(gpuanom.score, method="sonar", **options)
    operations = correlation_operations(16, 15, 15) + 16 * 12
    if "waterfall" in options:
        entries = {"OpenCV and SciPy": partial(peers.score_waterfall, image)}
        return Trial(image, call, correlation_operations(3, 15, 15) + 3 * 12, entries)
    if "target_size" in options:
        shrink = options["target_size"] / NATIVE_SIZE
        entries = {"OpenCV and SciPy": partial(peers.score_resized, image, shrink, 1024)}
        return Trial(image, call, operations / shrink**2, entries)

    kit = peers.opencv_with_scipy_fft()

    def in_opencv(tile: int) -> np.ndarray:
        return peers.score(kit, image.astype("f4", copy=False), tile)

    # The larger tile wins only where the image is about that size.
    tiles = (1024,) if image.size > 4e6 else (512, 1024)
    entries = {f"OpenCV and SciPy {tile}": partial(in_opencv, tile) for tile in tiles}
    return Trial(image, call, operations, entries)


def on_scipy(given: Input) -> Trial:
    trial, kit = sonar(given), peers.scipy()
    entries = {f"SciPy {n}": partial(peers.score, kit, trial.data, n) for n in (512, 700)}
    return replace(trial, peers=entries)


CASES = [
    *varied("score sonar", sonar, (1504, 1504), {"waterfall": True}, target=5),
    Case("score sonar", "target size", sonar, MOSAIC, options={"target_size": 49}),
    Case("score sonar", "two cores", sonar, (3072, 3072), target=1.7, cores=2),
    without_numba("score sonar", on_scipy, (1200, 1200)),
    Case("score sonar", "waterfall", sonar, (2000, 1024), options={"waterfall": True}),
]
