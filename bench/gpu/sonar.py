"""The `sonar` method on device arrays, against the same recipe in CuPy."""

from __future__ import annotations

from functools import partial

import numpy as np

import gpuanom

from .. import sonar_peers
from ..timing import verdict
from ._device import compare, cupy_or_exit


def main() -> None:
    cupy = cupy_or_exit()
    image = cupy.asarray(np.random.default_rng(0).gamma(8, 10, (6144, 6144)).astype(np.float32))
    peer = partial(sonar_peers.score, sonar_peers.cupy(), image)
    peers = [lambda: {f"CuPy {tile}": partial(peer, tile) for tile in (2048, 6144)}]
    rate = compare("sonar", image.size, partial(gpuanom.score, image, "sonar"), peers)
    verdict("gigapixels a second (the target is for an H100)", rate / 1e9, 2)


if __name__ == "__main__":
    main()
