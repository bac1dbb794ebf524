"""`semip_test` and the spectral methods on device arrays, beside CuPy, PyTorch and JAX."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import gpuanom

from ..peers.spectral import newton_divergence, rx
from ..peers.spectral_windows import DEFAULTS, Windowed
from ..scenes import angle_samples, mixed_cube
from ._device import Entries, compare, cupy_or_exit, in_jax, in_pytorch, sized

Peer = Callable[..., Any]  # of a namespace, and then arrays


def in_each_library(peer: Peer, *arrays: Any) -> list[Callable[[], Entries]]:
    def with_cupy() -> Entries:
        from array_api_compat import array_namespace

        return {"CuPy": partial(peer, array_namespace(*arrays), *arrays)}

    def with_pytorch() -> Entries:
        import torch

        return in_pytorch(lambda *tensors: peer(torch, *tensors), *arrays)

    def with_jax() -> Entries:
        import jax

        with jax.enable_x64(), jax.default_matmul_precision("highest"):  # whitening needs both
            jitted = jax.jit(partial(peer, jax.numpy))
            compiled = jitted.lower(*map(jax.dlpack.from_dlpack, arrays)).compile()
        return {"JAX": in_jax(compiled, *arrays)}

    return [with_cupy, with_pytorch, with_jax]


def windowed(method: str, xp: Any, cube: Any) -> Any:
    return Windowed(xp, method, **DEFAULTS.get(method, {}))(cube)


def race(method: str, cube: Any) -> None:
    ours = partial(gpuanom.score, cube, method, band_axis=2)
    peers = in_each_library(rx if method == "rx" else partial(windowed, method), cube)
    target = 1 if method == "rx" else 2  # the peer of `rx` is little more than two matrix products
    compare(f"{method}, {cube.shape[2]} bands", math.prod(cube.shape[:2]), ours, peers, target)


def main() -> None:
    cupy = cupy_or_exit()
    samples = [cupy.asarray(x) for x in angle_samples(math.prod(sized(500, 1000)))]

    def fit(backend: str) -> Any:
        return gpuanom.semip_test(*samples, tau=0.2, backend=backend).divergence

    peers = in_each_library(partial(newton_divergence, tau=0.2), *samples)
    compare("semip_test", len(samples[0]), fit, peers)

    few, many = (cupy.asarray(mixed_cube(sized(512, 1024), bands)) for bands in (16, 175))
    race("rx", few)  # whose sums over the bands are fused, and not left to cuBLAS
    for method in ("rx", "semip", "local-rx", "fld"):
        race(method, many)
    for method in ("pca", "est"):  # their peers call `eigh` for each pixel
        race(method, many[:128, :256].copy())
