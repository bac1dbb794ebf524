"""The share of labelled objects that `sonar` finds in real frames, at each false-alarm rate.

Frames are luma, resampled to 416x416 by area. For mosaics they are turned to random headings, with
the water column as nodata. A peak is the maximum of its 17x17 neighbourhood, and a hit if it lies
in a box grown by 4 pixels. Other peaks are false alarms. One threshold serves all frames.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import maximum_filter

import gpuanom

from ..timing import DATA, verdict

SIDE = 416
HEADINGS = 3  # for each frame
RATES = (1, 5, 20)  # false alarms per megapixel


def frames(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each image, and its boxes as centre column, centre row, width and height."""
    for path in sorted(folder.glob("*.jpg")):
        luma = cv2.imread(str(path)).astype(np.float32) @ np.float32([0.114, 0.587, 0.299])
        lines = path.with_suffix(".txt").read_text().splitlines()
        boxes = np.array([line.split()[1:5] for line in lines if line.strip()], float)
        image = cv2.resize(luma, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        yield image, SIDE * boxes.reshape(-1, 4)


def turned(image: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """A frame as a piece of mosaic, and the affine map from that back to the frame."""
    seabed = np.isfinite(gpuanom.score(image, "sonar", waterfall=True))
    side = round(SIDE * 2**0.5)
    forth = cv2.getRotationMatrix2D([(SIDE - 1) / 2] * 2, degrees, 1)
    forth[:, 2] += (side - SIDE) / 2
    piece = cv2.warpAffine(np.where(seabed, image, np.nan), forth, (side, side), borderValue=np.nan)
    return piece, cv2.invertAffineTransform(forth)


def measure(label: str, folder: Path, *, waterfall: bool, **options: object) -> dict[int, float]:
    objects, false_alarms, on_empty_frames = [], [], []
    rng = np.random.default_rng(0)
    for frame, boxes in list(frames(folder)) * (1 if waterfall else HEADINGS):
        image, back = (frame, np.eye(3)[:2]) if waterfall else turned(frame, rng.uniform(0, 360))
        scores = np.nan_to_num(gpuanom.score(image, "sonar", waterfall=waterfall, **options))
        rows, cols = np.nonzero((scores == maximum_filter(scores, 17)) & (scores > 0))
        centres = np.column_stack([cols, rows, np.ones_like(rows)]) @ back.T + 0.5
        hits = (abs(centres[:, None] - boxes[:, :2]) <= boxes[:, 2:] / 2 + 4).all(axis=2)
        objects += list((hits * scores[rows, cols, None]).max(axis=0, initial=0))
        false_alarms.append(scores[rows, cols][~hits.any(axis=1)])
        if not len(boxes):
            on_empty_frames.append(false_alarms[-1])

    def found(peaks: list[np.ndarray], rate: int) -> tuple[float, float]:
        threshold = np.sort(np.concatenate(peaks))[-1 - int(rate * len(peaks) * SIDE**2 / 1e6)]
        return float(np.mean(np.array(objects) > threshold)), threshold

    for frames_used, peaks in [("all", false_alarms), ("object-free", on_empty_frames)]:
        cells = ("{:.2f} at {:3.0f}".format(*found(peaks, rate)) for rate in RATES)
        print(f"{label:19} thresholds from {frames_used:11} frames ", "   ".join(cells))
    return {rate: found(false_alarms, rate)[0] for rate in RATES}


def trained_on(folder: Path) -> gpuanom.Model:
    images, labels = zip(*frames(folder), strict=True)
    edges = [
        np.hstack([x[:, 1::-1] - x[:, :1:-1] / 2, x[:, 1::-1] + x[:, :1:-1] / 2]) for x in labels
    ]
    return gpuanom.train(images, edges, waterfall=True)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DATA / "sonar"
    test, model = folder / "test", trained_on(folder / "train")
    print(f"Share found, and the score, at {RATES} false alarms per megapixel")
    drawn = measure("waterfall", test, waterfall=True)
    trained = measure("waterfall, trained", test, waterfall=True, model=model)
    mosaic = measure("mosaic", test, waterfall=False)
    measure("mosaic, trained", test, waterfall=False, model=model)
    verdict("waterfall, at 20 per megapixel", drawn[20], 0.78)
    verdict("waterfall, at 5 per megapixel", drawn[5], 0.45)
    verdict("waterfall, trained, at 20 per megapixel", trained[20], 0.85)
    verdict("mosaic at random headings, at 20 per megapixel", mosaic[20], 0.75)


if __name__ == "__main__":
    main()
