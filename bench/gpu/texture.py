"""`lsw_solve` and the `texture` method on device arrays; the solver against its loops in JAX."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import gpuanom
from gpuanom.backend import Backend, HotLoop, select

from .. import lsw_peers
from ..texture_scenes import checkerboard
from ._device import compare, cupy_or_exit


def jax_backend() -> Backend:
    import jax

    cupy, loops, plain = cupy_or_exit(), lsw_peers.jax_loops(), select("cupy")

    class Jax(Backend):
        def run(self, loop: HotLoop[Any], *args: Any) -> Any:
            shared = (x if isinstance(x, int) else jax.dlpack.from_dlpack(x) for x in args[:7])
            return cupy.from_dlpack(loops[loop.name](*shared))

    return Jax(plain.library, plain.xp, plain.device)


def main() -> None:
    cupy = cupy_or_exit()
    field = cupy.asarray(gpuanom.simulate_lsw(checkerboard(1024, 4), rng=0))
    case = gpuanom.lsw_periodogram(field, levels=4), gpuanom.lsw_matrix(4)

    def solve(backend: str | Backend) -> Any:
        return gpuanom.lsw_solve(*case, tv_weight=20, backend=backend).spectrum

    compare("lsw_solve", field.size, solve, [lambda: {"JAX": partial(solve, jax_backend())}])
    image = cupy.asarray(np.random.default_rng(0).gamma(8, 10, (512, 512)).astype(np.float32))
    compare("texture", image.size, partial(gpuanom.score, image, "texture"), [])


if __name__ == "__main__":
    main()
