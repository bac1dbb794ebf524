"""`chip_glrt` on the CPU, against SciPy, OpenCV and PyTorch."""

from __future__ import annotations

from functools import partial

import numpy as np

import gpuanom

from . import glrt_peers as peers
from .timing import describe_machine, fastest, peer_threads, race, verdict

SHAPE = (1500, 1900)
OTHER_CHIPS = [
    (1, 5, 5), (3, 5, 5), (16, 5, 5), (2, 8, 8), (7, 9, 11), (1, 16, 16), (5, 7, 21), (4, 24, 12),
    (1, 32, 32), (9, 31, 27), (16, 32, 32),
]  # fmt: skip


def measure(image: np.ndarray, basis: np.ndarray) -> dict[str, float]:
    glrt = partial(gpuanom.chip_glrt, image, basis, jobs=1)
    entries = {name: partial(glrt, backend=name) for name in ("numba", "numpy")}
    for library in (peers.scipy, peers.opencv, peers.pytorch):
        entries |= library(image, basis)
    with peer_threads(1):
        seconds = race(entries, tolerance=1e-4, rounds=3)
    name, best = fastest(seconds, "SciPy", "OpenCV", "PyTorch")
    ns = 1e9 / image.size
    print(
        "K={} {}x{}".format(*basis.shape).ljust(11),
        "on {}x{}".format(*image.shape).ljust(13),
        f"numba {seconds['numba'] * ns:5.2f}  numpy {seconds['numpy'] * ns:5.1f}  "
        f"{name:16} {best * ns:5.1f} ns/pixel  {best / seconds['numba']:4.1f}x",
        flush=True,
    )
    return {
        "speed-up": best / seconds["numba"],
        "numpy": seconds["numpy"] / fastest(seconds, "SciPy")[1],
    }


def main() -> None:
    describe_machine()
    rng = np.random.default_rng(0)
    image, basis = rng.standard_normal(SHAPE, np.float32), peers.orthonormal(rng, 10, 16, 16)
    usual = measure(image, basis)
    others = [measure(image, peers.orthonormal(rng, *chips)) for chips in OTHER_CHIPS]
    measure(image[:100, :130].copy(), basis)
    large = rng.standard_normal((4000, 4100), np.float32)
    glrt = partial(gpuanom.chip_glrt, large, basis, backend="numba")
    cores = race({"one": partial(glrt, jobs=1), "two": partial(glrt, jobs=2)}, rounds=9)

    print()
    verdict("16x16, K=10, against the fastest peer", usual["speed-up"], 5)
    verdict("the worst of the other chips", min(row["speed-up"] for row in others), 3)
    verdict("two cores against one", cores["one"] / cores["two"], 1.7)
    slowest = max(row["numpy"] for row in [usual, *others])
    verdict("the numpy backend's time over SciPy's, at worst", slowest, 1.5, at_most=True)


if __name__ == "__main__":
    main()
