"""`gpuanom detect` on a 4 GB flight line: its time, its peak memory, and how much it reads.

Name interleaves to try others than BIL. The file is written to the temporary folder.
"""

from __future__ import annotations

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import gpuanom

from .spectral_peers import mixed_cube
from .timing import verdict

ROWS, COLS, BANDS = 4000, 598, 425
STRIP = 40


def write(path: Path, interleave: str) -> None:
    strip = mixed_cube((STRIP, COLS), BANDS)
    strip[STRIP // 2, COLS // 2] = strip[0, 0, ::-1]  # a target in every strip
    stored = {"bip": [strip], "bil": [strip.transpose(0, 2, 1)], "bsq": strip.transpose(2, 0, 1)}
    with path.open("wb") as file:
        for part in map(np.ndarray.tobytes, stored[interleave]):
            file.writelines([part] * (ROWS // STRIP))
    fields = f"lines = {ROWS}\nsamples = {COLS}\nbands = {BANDS}\ninterleave = {interleave}\n"
    path.with_suffix(".hdr").write_text(f"ENVI\n{fields}data type = 4\nbyte order = 0\n")


def search(path: Path) -> tuple[float, int, int, int]:
    """Seconds, contacts, bytes read, and the peak of resident bytes."""
    from gpuanom.io.mapped import MappedArray

    sizes, read = [], MappedArray.__getitem__

    def counted(array: MappedArray, index: tuple[slice, ...]) -> np.ndarray:
        values = read(array, index)
        sizes.append(values.nbytes)
        return values

    started = time.perf_counter()
    with mock.patch.object(MappedArray, "__getitem__", counted):
        (result,) = gpuanom.detect(path, path.parent, jobs=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return time.perf_counter() - started, len(result.contacts), sum(sizes), peak


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    for interleave in sys.argv[1:] or ["bil"]:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as process:
            path = Path(folder, "line.img")
            write(path, interleave)
            seconds, contacts, read, peak = process.submit(search, path).result()
            passes = read / path.stat().st_size
        print(f"{interleave}: {seconds:.1f} s on one thread, {contacts} contacts")
        verdict("peak memory in GB", peak / 1e9, 1, at_most=True)
        verdict("times read, counting shared rows and contacts' spectra", passes, 2, at_most=True)


if __name__ == "__main__":
    main()
