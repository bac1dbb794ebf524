"""`lsw_solve` and the `texture` method on device arrays; the TV pass beside its peers."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

import gpuanom
from gpuanom.backend import Backend, HotLoop, select
from gpuanom.ops.tv import links_between, step_table, tv_steps

from ..peers import texture as lsw_peers
from ..scenes import checkerboard
from ..timing import race, verdict
from ._device import Entries, compare, cupy_or_exit, in_jax, sized

STEPS = 20


def jax_backend() -> Backend:
    import jax

    cupy, loops, plain = cupy_or_exit(), lsw_peers.jax_loops(), select("cupy")

    class Jax(Backend):
        def run(self, loop: HotLoop[Any], *args: Any) -> Any:
            shared = (x if isinstance(x, int) else jax.dlpack.from_dlpack(x) for x in args[:7])
            return cupy.from_dlpack(loops[loop.name](*shared).block_until_ready())

    return Jax(plain.library, plain.xp, plain.device)


def with_jax(*arrays: Any) -> Entries:
    return {"JAX": in_jax(partial(lsw_peers.jax_loops()["tv_steps"], count=STEPS), *arrays)}


def with_pytorch(*arrays: Any) -> Entries:
    import torch

    (state, *fixed), step = map(torch.from_dlpack, arrays), torch.compile(lsw_peers.pytorch_step)
    return {"PyTorch compiled": lambda: reduce(lambda x, _: step(x, *fixed), range(STEPS), state)}


def one_pass(cupy: Any, shape: tuple[int, ...], channels: int = 12) -> None:
    """An iteration must move nine planes for each channel, and two of links."""
    rng = np.random.default_rng(0)
    links = links_between(np.ones(shape, bool), np.float32)
    state = rng.standard_normal((4, channels, *shape), np.float32)
    state[1:3] *= links[:, None]
    tables = np.ones((1, channels)), np.eye(channels) / 20, step_table(*np.ones((2, 1)))
    arrays = [cupy.asarray(x, dtype="float32") for x in (state, state[0], links, *tables)]
    spare = cupy.empty_like(arrays[0])

    def iterate(backend: str) -> Any:
        return select(backend).run(tv_steps, *arrays, STEPS, spare, 1)

    peers = [partial(peer, *arrays) for peer in (with_pytorch, with_jax)]
    rate = compare("the TV pass", STEPS * links[0].size, iterate, peers) * 4 * (9 * channels + 2)
    copy = {"copy": partial(cupy.copyto, spare, arrays[0])}
    seconds = race(copy, tolerance=None, wait=cupy.cuda.runtime.deviceSynchronize)["copy"]
    verdict("its share of the copy bandwidth", rate / (2 * state.nbytes / seconds), 0.6)


def main() -> None:
    cupy = cupy_or_exit()
    one_pass(cupy, sized(2048, 2048))
    field = cupy.asarray(gpuanom.simulate_lsw(checkerboard(*sized(1024), 4), rng=0))
    case = gpuanom.lsw_periodogram(field, levels=4), gpuanom.lsw_matrix(4)

    def solve(backend: str | Backend) -> Any:
        return gpuanom.lsw_solve(*case, tv_weight=20, backend=backend).spectrum

    compare("lsw_solve", field.size, solve, [lambda: {"JAX": partial(solve, jax_backend())}])
    image = cupy.asarray(
        np.random.default_rng(0).gamma(8, 10, sized(1024, 1024)).astype(np.float32)
    )
    compare("texture", image.size, partial(gpuanom.score, image, "texture"))


if __name__ == "__main__":
    main()
