"""The spectral methods on device arrays; `semip_test` and `rx` beside their peers."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import gpuanom

from ..peers import spectral as spectral_peers
from ..peers.spectral import rx
from ..scenes import angle_samples, mixed_cube
from ._device import Entries, compare, cupy_or_exit, in_jax, in_pytorch, sized

NEWTON = partial(spectral_peers.newton_divergence, tau=0.2)


def with_cupy(*samples: Any) -> Entries:
    import cupy
    from cupyx.scipy.special import expit

    return {"CuPy": partial(NEWTON, cupy, expit, *samples)}


def with_pytorch(*samples: Any) -> Entries:
    import torch

    return in_pytorch(lambda x1, x0: NEWTON(torch, torch.sigmoid, x1, x0), *samples)


def with_jax(*samples: Any) -> Entries:
    import jax

    return {"JAX": in_jax(jax.jit(partial(NEWTON, jax.numpy, jax.nn.sigmoid)), *samples)}


def main() -> None:
    cupy = cupy_or_exit()
    samples = [cupy.asarray(x) for x in angle_samples(math.prod(sized(500, 1000)))]

    def fit(backend: str) -> Any:
        return gpuanom.semip_test(*samples, tau=0.2, backend=backend).divergence

    peers = [partial(peer, *samples) for peer in (with_cupy, with_pytorch, with_jax)]
    compare("semip_test", len(samples[0]), fit, peers)

    for bands in (16, 175):  # fused sums over the bands, and cuBLAS
        cube = cupy.asarray(mixed_cube(sized(512, 1024), bands))
        score, pixels = partial(gpuanom.score, cube, band_axis=2), cube.size // bands
        plain = {"CuPy": partial(rx, cupy, cube)}
        compare(f"rx, {bands} bands", pixels, partial(score, "rx"), [plain.copy])
        for method in ("semip", "local-rx"):
            compare(f"{method}, {bands} bands", pixels, partial(score, method))
    crop = cube[:128, :256]  # these factorise a matrix for each pixel
    for method in ("fld", "pca", "est"):
        compare(method, crop.size // bands, partial(gpuanom.score, crop, method, band_axis=2))


if __name__ == "__main__":
    main()
