"""The spectral methods on one core, against Spectral Python and JAX."""

from __future__ import annotations

import os
from functools import partial

import gpuanom

from ..peers import spectral as peers
from ..scenes import angle_samples, mixed_cube
from ..timing import describe_machine, peer_threads, race, verdict


def report(seconds: dict[str, float], items: int) -> None:
    for name, taken in seconds.items():
        print(f"  {name:28} {taken / items * 1e6:9.3f} us each")


def fits() -> None:
    test, reference = angle_samples(20_000)
    entries = {
        "semip_test": lambda: gpuanom.semip_test(test, reference, tau=0.2).divergence,
        "JAX jit": peers.jax_fit(test, reference, tau=0.2),
    }
    seconds = race(entries, tolerance=1e-4)
    report(seconds, len(test))
    verdict("semip_test, against JAX", seconds["JAX jit"] / seconds["semip_test"], 5)


def whole_scene() -> None:
    import spectral

    cube = mixed_cube((250, 400), 175)
    ours = partial(gpuanom.score, cube, band_axis=2, jobs=1)
    entries = {"Spectral Python rx": partial(spectral.rx, cube), "rx": partial(ours, "rx")}
    race(entries, rounds=0)
    seconds = race({**entries, "semip": partial(ours, "semip")}, tolerance=None, rounds=9)
    report(seconds, 100_000)
    for method, target in [("semip", 2), ("rx", 5)]:
        ratio = seconds["Spectral Python rx"] / seconds[method]
        verdict(f"{method}, against Spectral Python's global RX", ratio, target)


def local(bands: int, window: tuple[int, int], peer_side: int) -> None:
    """Both get the same ring. The peer's cost per pixel is fixed, so it gets a smaller crop."""
    import spectral

    spectral.settings.show_progress = False
    cube, (guard, outer) = mixed_cube((80, 100), bands), window
    options = {"target_size": (guard + 1) // 2, "ring_width": (outer - guard) // 2}
    entries = {
        "peer": partial(spectral.rx, cube[:peer_side, :peer_side], window=window),
        "ours": partial(
            gpuanom.score, cube, "local-rx", band_axis=2, jobs=1, components="all", **options
        ),
    }
    seconds = race(entries, tolerance=None, rounds=3)
    each = {"Spectral Python": seconds["peer"] / peer_side**2, "local-rx": seconds["ours"] / 8000}
    report(each, 1)
    ratio = each["Spectral Python"] / each["local-rx"]
    verdict(f"local-rx, {bands} bands, ring {outer} less {guard}", ratio, 30)


def main() -> None:
    if hasattr(os, "sched_setaffinity"):  # JAX heeds no other limit on its threads
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    describe_machine()
    with peer_threads(1):
        fits()
        whole_scene()
        local(16, (9, 13), peer_side=60)
        local(175, (9, 17), peer_side=18)  # the peer needs more pixels in the ring than bands


if __name__ == "__main__":
    main()
