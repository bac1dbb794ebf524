"""The share of labelled objects that `sonar` finds in real waterfalls, at each false-alarm rate.

Frames are luma, resampled to 416x416 by area. A peak is the maximum of its 17x17 neighbourhood, and
a hit if it lies in a box grown by 4 pixels. Other peaks are false alarms. One threshold serves all.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import maximum_filter

import gpuanom

from .timing import DATA, verdict

SIDE = 416
RATES = (1, 5, 20)  # false alarms per megapixel


def frames(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each image, and its boxes as centre column, centre row, width and height."""
    for path in sorted(folder.glob("*.jpg")):
        luma = cv2.imread(str(path)).astype(np.float32) @ np.float32([0.114, 0.587, 0.299])
        lines = path.with_suffix(".txt").read_text().splitlines()
        boxes = np.array([line.split()[1:5] for line in lines if line.strip()], float)
        image = cv2.resize(luma, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        yield image, SIDE * boxes.reshape(-1, 4)


def measure(folder: Path, **options: object) -> dict[int, float]:
    objects, false_alarms, on_empty_frames = [], [], []
    for image, boxes in frames(folder):
        scores = np.nan_to_num(gpuanom.score(image, "sonar", **options))
        rows, cols = np.nonzero((scores == maximum_filter(scores, 17)) & (scores > 0))
        centres = np.column_stack([cols, rows])[:, None] + 0.5
        hits = (abs(centres - boxes[:, :2]) <= boxes[:, 2:] / 2 + 4).all(axis=2)
        objects += list((hits * scores[rows, cols, None]).max(axis=0, initial=0))
        false_alarms.append(scores[rows, cols][~hits.any(axis=1)])
        if not len(boxes):
            on_empty_frames.append(false_alarms[-1])

    def found(peaks: list[np.ndarray], rate: int) -> tuple[float, float]:
        threshold = np.sort(np.concatenate(peaks))[-1 - int(rate * len(peaks) * SIDE**2 / 1e6)]
        return float(np.mean(np.array(objects) > threshold)), threshold

    for label, peaks in [("all frames", false_alarms), ("object-free frames", on_empty_frames)]:
        cells = ("{:.2f} at {:3.0f}".format(*found(peaks, rate)) for rate in RATES)
        print(f"{options!s:22} thresholds from {label:19}", "   ".join(cells))
    return {rate: found(false_alarms, rate)[0] for rate in RATES}


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DATA / "sonar" / "test"
    print(f"Share found, and the score, at {RATES} false alarms per megapixel")
    found = measure(folder, waterfall=True)
    measure(folder, waterfall=False)
    verdict("waterfall, at 20 per megapixel", found[20], 0.78)
    verdict("waterfall, at 5 per megapixel", found[5], 0.45)


if __name__ == "__main__":
    main()
