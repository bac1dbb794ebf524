"""Synthesis, the estimators and the `ar-arch` method on device arrays."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import gpuanom

from .. import ar_arch_peers
from ._device import Entries, compare, cupy_or_exit

P1 = [0.05, 0.01, 0.07, 0.04]


def with_cupy(noise: Any) -> Entries:
    import cupy

    return {"CuPy": partial(ar_arch_peers.array_synthesis, cupy, noise, 1.0, P1, 15)}


def with_jax(noise: Any) -> Entries:
    import cupy
    import jax

    pixels = jax.dlpack.from_dlpack(noise)
    return {
        name: lambda run=run: cupy.from_dlpack(run(pixels).block_until_ready())
        for name, run in ar_arch_peers.jax_synthesis(1.0, P1, 15).items()
    }


def main() -> None:
    cupy, shape = cupy_or_exit(), (4096, 4096)
    noise = cupy.asarray(np.random.default_rng(0).uniform(-1.73, 1.73, shape).astype(np.float32))
    simulate = partial(gpuanom.simulate_arch, shape, 1, P1)
    peers = [partial(peer, noise) for peer in (with_cupy, with_jax)]
    compare("simulate_arch", noise.size, partial(simulate, noise=noise, num_iter=15), peers)
    compare("Gaussian, to the host", noise.size, partial(simulate, noise="gaussian", rng=0), [])

    field = simulate(noise=noise)
    compare(
        "fit_arch", field.size, lambda backend: gpuanom.fit_arch(field, backend=backend).coef, []
    )
    compare("ar-arch", field.size, partial(gpuanom.score, field, "ar-arch", paper=True), [])


if __name__ == "__main__":
    main()
