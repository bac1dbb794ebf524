"""The `texture` method's accuracy and growth in time, and what tiling costs a spectrum."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import stats
from skimage import data

import gpuanom

from ..scenes import patched_scenes
from ..timing import describe_machine, race, verdict

SCENES = 60
SIDES = (1024, 3072)


def auc(scores: np.ndarray, anomalous: np.ndarray) -> float:
    inside, outside = scores[anomalous], scores[~anomalous]
    return float(stats.mannwhitneyu(inside, outside).statistic / (inside.size * outside.size))


def main() -> None:
    describe_machine()
    scenes = patched_scenes(SCENES, tuning=False)
    areas = [auc(gpuanom.score(image, "texture"), disc) for image, disc in scenes]
    print(f"AUC on {SCENES} scenes: mean {np.mean(areas):.3f}, worst {np.min(areas):.3f}")

    mosaic = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
    images = {f"{side}": np.tile(mosaic, (side // len(mosaic),) * 2) for side in SIDES}
    entries = {name: partial(gpuanom.score, x, "texture", jobs=1) for name, x in images.items()}
    seconds = race(entries, tolerance=None, rounds=1)
    small, large = (seconds[name] / image.size for name, image in images.items())
    print(f"{small * 1e9:.0f} ns/pixel at {SIDES[0]}, and {large * 1e9:.0f} at {SIDES[1]}")

    whole, tiled = (gpuanom.lsw_spectrum(mosaic, tile_size=side) for side in (None, 256))
    print()
    verdict("mean AUC, on scenes not used for tuning", float(np.mean(areas)), 0.9)
    verdict("time per pixel, large over small", large / small, 1.2, at_most=True)
    difference = np.abs(tiled - whole).sum() / whole.sum()
    verdict("a tiled spectrum's difference from the whole, %", 100 * difference, 1, at_most=True)


if __name__ == "__main__":
    main()
