"""Synthesis against JAX, and the `ar-arch` method against PyWavelets, NumPy and OpenCV."""

from __future__ import annotations

import os
from functools import partial

import cv2  # noqa: F401  (loaded before its threads are limited)
import numpy as np

import gpuanom

from . import ar_arch_peers as peers
from .timing import describe_machine, fastest, peer_threads, race, verdict

P1 = [0.05, 0.01, 0.07, 0.04]


def show(label: str, seconds: dict[str, float], pixels: int) -> None:
    print(label)
    for name, taken in seconds.items():
        print(f"  {name:34}{taken * 1e9 / pixels:8.1f} ns/pixel", flush=True)


def synthesis(side: int) -> float:
    import jax

    noise = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (side, side)).astype(np.float32)
    simulate = partial(gpuanom.simulate_arch, noise.shape, 1, P1, backend="numba", jobs=1)
    entries = {"numba": partial(simulate, noise=noise, num_iter=15)}
    entries["numpy"] = partial(entries["numba"], backend="numpy")
    on_device = jax.device_put(noise)
    for name, run in peers.jax_synthesis(1.0, P1, 15).items():
        entries[name] = lambda run=run: np.asarray(run(on_device))
    seconds = race(entries, tolerance=1e-5)
    laws = {
        f"{law}, to convergence": partial(simulate, noise=law) for law in ("uniform", "gaussian")
    }
    show(f"Synthesis, {side}x{side}", seconds | race(laws, tolerance=None, rounds=2), noise.size)
    return fastest(seconds, "JAX")[1] / seconds["numba"]


def detector(side: int) -> float:
    rng = np.random.default_rng(0)
    speckle = gpuanom.simulate_arch((side, side), 1, P1, rng=rng)
    image = 80 + 10 * gpuanom.simulate_ar(speckle, [0.1, 0.02, 0.15, 0.02])
    basis = np.linalg.qr(rng.standard_normal((7, 256, 10)))[0].mT.reshape(7, 10, 16, 16)
    score = partial(gpuanom.score, image, "ar-arch", backend="numba", jobs=1)
    entries = {"numba": partial(score, paper=True, basis=basis)}
    entries["peer"] = partial(peers.paper_detector, image, basis.astype(np.float32))
    seconds = race(entries, tolerance=5e-3, rounds=3)
    others = {"numpy": partial(entries["numba"], backend="numpy"), "numba, the default form": score}
    seconds |= race(others, tolerance=None, rounds=1)
    show(f"ar-arch with the paper's settings, fit and score, {side}x{side}", seconds, image.size)
    return seconds["peer"] / seconds["numba"]


def main() -> None:
    describe_machine()
    # JAX has no setting for its threads, so the whole process is held to one core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with peer_threads(1):
        against_jax, against_opencv = synthesis(2048), detector(2048)
        huge = partial(gpuanom.simulate_arch, (10_000, 10_000), 1, P1, noise="gaussian", rng=0)
        print(f"A Gaussian field of 100 megapixels converges, with a peak of {huge().max():.0f}")
    print()
    verdict("synthesis, 15 iterations, against JAX", against_jax, 5)
    verdict("ar-arch against PyWavelets, NumPy and OpenCV", against_opencv, 5)


if __name__ == "__main__":
    main()
