"""Synthesis, the estimators and the `ar-arch` method on device arrays."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import gpuanom

from ..peers import ar_arch as ar_arch_peers
from ._device import Entries, compare, cupy_or_exit, in_jax, sized

P1 = [0.05, 0.01, 0.07, 0.04]


def with_cupy(noise: Any) -> Entries:
    import cupy

    return {"CuPy": partial(ar_arch_peers.array_synthesis, cupy, noise, 1.0, P1, 15)}


def with_pytorch(noise: Any) -> Entries:
    import torch

    xp = SimpleNamespace(sqrt=torch.sqrt, pad=lambda x, n: torch.nn.functional.pad(x, (n,) * 4))

    def run(x: Any, step: Any) -> Any:
        squares = x * x
        field = squares
        for _ in range(13):
            field = step(field, squares)
        return ar_arch_peers.arch_variance(xp, field, 1.0, P1).sqrt() * x

    def step(field: Any, squares: Any) -> Any:
        return squares * ar_arch_peers.arch_variance(xp, field, 1.0, P1)

    # Compiled whole, the chain of stencils may be inlined into one that recomputes them all.
    return {"PyTorch compiled": partial(run, torch.from_dlpack(noise), torch.compile(step))}


def with_jax(noise: Any) -> Entries:
    forms = ar_arch_peers.jax_synthesis(1.0, P1, 15)
    return {name: in_jax(run, noise) for name, run in forms.items()}


def main() -> None:
    cupy, shape = cupy_or_exit(), sized(4096, 4096)
    noise = cupy.asarray(np.random.default_rng(0).uniform(-1.73, 1.73, shape).astype(np.float32))
    simulate = partial(gpuanom.simulate_arch, shape, 1, P1)
    peers = [partial(peer, noise) for peer in (with_cupy, with_pytorch, with_jax)]
    compare("simulate_arch", noise.size, partial(simulate, noise=noise, num_iter=15), peers)
    compare("Gaussian, to the host", noise.size, partial(simulate, noise="gaussian", rng=0))

    field = simulate(noise=noise)
    compare("fit_arch", field.size, lambda backend: gpuanom.fit_arch(field, backend=backend).coef)
    compare("ar-arch", field.size, partial(gpuanom.score, field, "ar-arch", paper=True))


if __name__ == "__main__":
    main()
