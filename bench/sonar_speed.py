"""The `sonar` method on the CPU, against the same recipe in OpenCV and in SciPy."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpuanom
from gpuanom.io.gdal import open_dataset

from . import sonar_peers as peers
from .timing import describe_machine, fastest, peer_threads, race, verdict


def speckle(rows: int, cols: int) -> np.ndarray:
    return np.random.default_rng(0).gamma(8, 10, (rows, cols)).astype(np.float32)


def measure(label: str, image: np.ndarray) -> dict[str, float]:
    score = partial(gpuanom.score, image, "sonar", jobs=1)
    entries = {name: partial(score, backend=name) for name in ("numba", "numpy")}
    entries["two cores"] = partial(score, backend="numba", jobs=2)
    for name, kit, tiles in [
        ("OpenCV", peers.opencv(), (512, 1024, 4096)),
        ("SciPy", peers.scipy(), (512, 700)),
    ]:
        entries |= {f"{name} {tile}": partial(peers.score, kit, image, tile) for tile in tiles}
    with peer_threads(1):
        seconds = race(entries)
    seconds |= {name: fastest(seconds, name)[1] for name in ("OpenCV", "SciPy")}
    shown = ("numba", "two cores", "numpy", "OpenCV", "SciPy")
    times = "  ".join(f"{name} {seconds[name] * 1e9 / image.size:5.1f}" for name in shown)
    print(f"{label:26}{times} ns/pixel  {seconds['OpenCV'] / seconds['numba']:.1f}x", flush=True)
    return seconds


def other_paths(image: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, size = Path(folder, "a.tif"), {"height": len(image), "width": image.shape[1]}
        layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate"}
        with open_dataset(path, "w", driver="GTiff", **size, **layout) as dataset:
            dataset.write(image.clip(0, 255).astype(np.uint8), 1)
        options = {"backend": "numba", "jobs": 1}
        entries = {
            "waterfall": partial(gpuanom.score, image, waterfall=True, **options),
            "target size 49": partial(gpuanom.score, image, target_size=49, **options),
            "detect, file to results": partial(
                gpuanom.detect, path, folder, overwrite=True, **options
            ),
        }
        for name, seconds in race(entries, tolerance=None).items():
            print(f"{name:26}numba {seconds * 1e9 / image.size:5.1f} ns/pixel")


def main() -> None:
    describe_machine()
    image = speckle(2000, 2000)
    usual = measure("2000x2000", image)
    rows, cols = np.indices(image.shape)
    measure("the same, a third nodata", np.where((rows + 2 * cols) % 900 < 300, np.nan, image))
    measure("416x416", speckle(416, 416))
    other_paths(image)

    print()
    verdict("against OpenCV", usual["OpenCV"] / usual["numba"], 5)
    verdict("two cores against one", usual["numba"] / usual["two cores"], 1.7)
    verdict(
        "the numpy backend's time over SciPy's", usual["numpy"] / usual["SciPy"], 1.5, at_most=True
    )


if __name__ == "__main__":
    main()
