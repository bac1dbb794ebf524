"""Start-up, timed in fresh processes. Each check gives its figure and the most that is allowed."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

Check = tuple[str, float, float]

_DEMO_SAYS = "Compiling"


def _python(folder: Path, *arguments: str | Path) -> tuple[float, str]:
    caches = {"NUMBA_CACHE_DIR": "kernels", "PYTHONPYCACHEPREFIX": "bytecode"}
    environment = os.environ | {name: str(folder / place) for name, place in caches.items()}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=200
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started, done.stderr


def _over_importing(modules: str, folder: Path, rounds: int, *arguments: str | Path) -> float:
    commands = arguments, ("-c", f"import {modules}")
    turns = [[_python(folder, *command)[0] for command in commands] for _ in range(rounds)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return ours / theirs


def importing(folder: Path) -> Check:
    ratio = _over_importing("numpy", folder, 7, "-c", "import gpuanom")
    return "`import gpuanom`, over NumPy's import", ratio, 2


def helping(folder: Path) -> Check:
    ratio = _over_importing("numpy", folder, 7, "-m", "gpuanom", "--help")
    return "`gpuanom --help`, over NumPy's import", ratio, 4


def first_demo(folder: Path) -> Check:
    seconds, said = _python(folder, "-m", "gpuanom", "demo", "-o", folder / "demo")
    if _DEMO_SAYS not in said:
        raise RuntimeError("the demo did not say what it was waiting for")
    return "seconds for the first demo, compiling included", seconds, 30


def one_frame(folder: Path) -> Check:
    _python(folder, "-m", "gpuanom", "simulate", "--size", "416", "416", "-o", folder / "frame")
    (frame,) = (folder / "frame").glob("*.tif")
    detect = "-m", "gpuanom", "detect", frame, "-o", folder / "found", "--overwrite"
    ratio = _over_importing("numba, rasterio, scipy", folder, 5, *detect)
    return "one 416x416 frame, over the import of Numba, rasterio and SciPy", ratio, 3


# The demo comes before the frame, which then finds the kernels compiled.
CHECKS = {"import": importing, "help": helping, "demo": first_demo, "frame": one_frame}
