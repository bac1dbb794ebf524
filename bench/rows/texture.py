"""Local wavelet spectra, their solver and the `texture` method."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import gpuanom

from ..cases import (
    QUARTER,
    Case,
    Input,
    Trial,
    no_gaps,
    on_avx2,
    on_the_host,
    peer_needs_no_gaps,
    varied,
)
from ..peers import texture as peers
from ..scenes import checkerboard


def lsw_solve(given: Input, levels: int = 4) -> Trial:
    spectrum = checkerboard(max(given.shape), levels)[:, : given.shape[0], : given.shape[1]]
    image = given.like(gpuanom.simulate_lsw(spectrum, rng=0))
    data = gpuanom.lsw_periodogram(image, levels=levels)
    solve = partial(gpuanom.lsw_solve, matrix=gpuanom.lsw_matrix(levels), tv_weight=20)
    in_jax = partial(solve, data, backend=peers.jax_backend())
    entries = {"JAX": lambda: in_jax().spectrum}
    operations = solve(data).num_iter * len(data) * (2 * len(data) + 25)
    return Trial(data, solve, operations, entries, lambda solution: solution.spectrum, 1e-2)


def texture(given: Input) -> Trial:
    return Trial(given.speckle(), partial(gpuanom.score, method="texture"))


def lsw_matrix(given: Input) -> Trial:
    from gpuanom.ops.lsw import _basis

    def afresh(levels: int) -> np.ndarray:
        _basis.cache_clear()
        return gpuanom.lsw_matrix(levels)

    return Trial(given.shape[0] // 3, on_the_host(afresh))


def lsw_periodogram(given: Input, levels: int = 4, wavelet: str = "haar") -> Trial:
    image, options = given.noise(), {"levels": levels, "wavelet": wavelet}
    if any(side % 2**levels for side in given.shape):  # which PyWavelets refuses
        return Trial(image, partial(gpuanom.lsw_periodogram, **options))
    call = partial(gpuanom.lsw_periodogram, boundary="periodic", **options)
    return Trial(
        image, call, 15 * levels, {"PyWavelets": partial(peers.periodogram, image, **options)}
    )


def lsw_spectrum(given: Input, **options: Any) -> Trial:
    return Trial(given.speckle(), partial(gpuanom.lsw_spectrum, **options))


def simulate_lsw(given: Input, levels: int = 4, wavelet: str = "haar") -> Trial:
    spectrum = np.ones((3 * levels, *given.shape), given.dtype)
    return Trial(spectrum, partial(gpuanom.simulate_lsw, wavelet=wavelet, rng=0))


CASES = [
    *peer_needs_no_gaps("lsw_solve", lsw_solve, (160, 160), {"levels": 3}, target=5),
    *varied("score texture", texture, (320, 320), {}),
    *peer_needs_no_gaps("lsw_periodogram", lsw_periodogram, QUARTER, {"wavelet": "db2"}),
    *varied("lsw_spectrum", lsw_spectrum, (128, 128), {"levels": 3, "estimator": "K"}),
    *no_gaps("simulate_lsw", simulate_lsw, (256, 256), {"levels": 3, "wavelet": "db2"}),
    Case("lsw_matrix", "usual", lsw_matrix, (12, 12), "float64"),
    Case("lsw_matrix", "large", lsw_matrix, (39, 39), "float64"),
]
CASES.append(on_avx2(CASES[0]))
