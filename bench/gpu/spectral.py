"""The spectral methods on device arrays; `semip_test` and `rx` against the same in CuPy."""

from __future__ import annotations

from functools import partial
from typing import Any

import gpuanom

from .. import spectral_peers as peers
from ._device import compare, cupy_or_exit


def plain_rx(cupy: Any, cube: Any) -> Any:
    spectra = cube.reshape(-1, cube.shape[2]).astype("float64")
    spectra -= spectra.mean(axis=0)
    inverse = cupy.linalg.inv(spectra.T @ spectra / (len(spectra) - 1))
    return (spectra @ inverse * spectra).sum(axis=1).reshape(cube.shape[:2])


def main() -> None:
    cupy = cupy_or_exit()
    from cupyx.scipy.special import expit

    test, reference = map(cupy.asarray, peers.angle_samples(500_000))

    def fit(backend: str) -> Any:
        return gpuanom.semip_test(test, reference, tau=0.2, backend=backend).divergence

    newton = partial(peers.newton_divergence, cupy, expit, test, reference, 0.2)
    compare("semip_test", len(test), fit, [lambda: {"CuPy Newton": newton}])

    for bands in (16, 175):  # fused sums over the bands, and cuBLAS
        cube = cupy.asarray(peers.mixed_cube((512, 1024), bands))
        score, pixels = partial(gpuanom.score, cube, band_axis=2), cube.size // bands
        rx = {"CuPy RX": partial(plain_rx, cupy, cube)}
        compare(f"rx, {bands} bands", pixels, partial(score, "rx"), [rx.copy])
        for method in ("semip", "local-rx"):
            compare(f"{method}, {bands} bands", pixels, partial(score, method), [])


if __name__ == "__main__":
    main()
