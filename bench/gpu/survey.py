"""A compressed mosaic from file to deliverables on every visible GPU, with the time by stage."""

from __future__ import annotations

import math
import tempfile
from functools import partial
from pathlib import Path

import gpuanom

from ..studies.survey import by_stage, dense, timed
from ._device import cupy_or_exit, sized


def main() -> None:
    print(f"{cupy_or_exit().cuda.runtime.getDeviceCount()} visible GPUs")
    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), {}
        megapixels = math.prod(sized(16_000, 16_000)) / 1e6
        small = dense(folder / "small.tif", megapixels / 10)
        path = dense(folder / "dense.tif", megapixels)
        for backend in ("cuda", "numba"):
            gpuanom.detect(small, folder / "warm" / backend, backend=backend)
            (result,), seconds = timed(
                partial(gpuanom.detect, path, folder / backend, backend=backend)
            )
            print(f"{backend}: {megapixels / seconds:.0f} megapixels a second")
            by_stage(result.folder, megapixels * 1e6)
            found[backend] = set(result.contacts.id)
        assert found["cuda"] == found["numba"]


if __name__ == "__main__":
    main()
