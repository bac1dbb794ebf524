"""`lsw_solve` on the CPU, against its own algorithm in JAX and the paper's splitting in NumPy."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

import gpuanom

from ..peers import texture as peers
from ..scenes import checkerboard
from ..timing import describe_machine, peer_threads, race, verdict

TV_WEIGHT = 20.0
PENALTIES = (100.0, 50.0, 200.0)  # the paper's mu, and one on each side


@contextmanager
def one_core() -> Iterator[None]:
    """JAX has no setting for its threads, but they inherit this."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with peer_threads(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def field(side: int, levels: int) -> np.ndarray:
    return gpuanom.simulate_lsw(checkerboard(side, levels), rng=0)


def problem(side: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
    return gpuanom.lsw_periodogram(field(side, levels), levels=levels), gpuanom.lsw_matrix(levels)


def papers_seconds(case: tuple[np.ndarray, np.ndarray], optimum: float) -> float:
    """Its best time to come within 1e-4 of an optimum that it is told, not counting the checks."""
    best = 20.0
    for mu in PENALTIES:
        iterates, seconds = peers.papers_admm(*case, TV_WEIGHT, mu), 0.0
        for done in itertools.count(20, 20):
            started = time.perf_counter()
            spectrum = next(itertools.islice(iterates, 19, None))
            seconds += time.perf_counter() - started
            excess = peers.objective(spectrum, *case, TV_WEIGHT) / optimum - 1
            if excess <= 1e-4 or seconds > best:
                print(
                    f"paper, mu {mu:3.0f}: {seconds:6.2f} s, {done} iterations, {excess:.1e} above"
                )
                break
        best = min(best, seconds)
    return best


def main() -> None:
    describe_machine()
    solve = partial(gpuanom.lsw_solve, tv_weight=TV_WEIGHT, backend="numba", jobs=1)
    case = problem(256, 4)
    with one_core():
        backends = {"numba": "numba", "JAX": peers.jax_backend()}
        entries = {n: lambda b=b: solve(*case, backend=b).spectrum for n, b in backends.items()}
        seconds = race(entries, tolerance=1e-2, rounds=3)
        print(", ".join(f"{name} {taken:.3f} s" for name, taken in seconds.items()))
        optimum = peers.objective(solve(*case, tol=2e-6).spectrum, *case, TV_WEIGHT)
        paper = papers_seconds(case, optimum)

        per_value, alone = {}, {}
        for side, rounds in ((256, 5), (2048, 1)):
            sized, taken = problem(side, 4), []
            for _ in range(rounds):
                started = time.perf_counter()
                iterations = solve(*sized).num_iter
                taken.append(time.perf_counter() - started)
            alone[side] = min(taken)
            per_value[side] = alone[side] / iterations / sized[0].size
            print(
                f"{side}: {iterations} iterations, {per_value[side] * 1e9:.2f} ns a value in each"
            )

    deep = partial(gpuanom.lsw_spectrum, field(256, 8), levels=8, backend="numba", jobs=2)
    estimators = {"the default": deep, "TVK(P)": partial(deep, tv_weight=TV_WEIGHT)}
    print()
    verdict("256x256, J=4, against JAX", seconds["JAX"] / seconds["numba"], 5)
    verdict("against the paper's splitting at its best mu", paper / alone[256], 40)
    verdict("time per value, 2048 over 256", per_value[2048] / per_value[256], 2, at_most=True)
    for name, taken in race(estimators, tolerance=None, rounds=3).items():
        verdict(f"seconds for 256x256, J=8, on two cores, {name}", taken, 1, at_most=True)


if __name__ == "__main__":
    main()
