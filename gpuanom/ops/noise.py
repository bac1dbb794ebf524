"""Noise that is a function of a key and a position, so that any window of it can be made alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array, device, namespace
from ..backend import Backend, hot_loop
from ..window import Window

Key = tuple[int, int]  # 32 bits for the rows, and 32 for the columns


def new_key(rng: np.random.Generator) -> Key:
    rows, cols = rng.integers(1 << 32, size=2).tolist()
    return rows, cols


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    yield upload(np.zeros(1)), Window(-3, -5, 7, 300), (1, 4_000_000_000)


@hot_loop("synthesis", _examples)
def uniform_noise(like: Array, window: Window, key: Key) -> Array:
    """Odd multiples of 2^-24 between 0 and 1, which are the same bits on every backend."""
    xp = namespace(like)

    def line(first: int, count: int) -> Array:
        return _mixed(xp.arange(count, dtype=xp.uint32, device=device(like)) + first % (1 << 32))

    rows, cols = line(window.top + key[0], window.rows), line(window.left + key[1], window.cols)
    bits = _mixed(rows[:, None] + cols[None, :])
    return xp.astype((bits >> 8) | 1, like.dtype) * 2.0**-24


def _mixed(bits: Array) -> Array:
    """Wellons's ``lowbias32`` hash. It overwrites `bits`."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits ^= bits >> shift
        bits *= factor
    bits ^= bits >> 16
    return bits


def unit_uniform(backend: Backend, like: Array, window: Window, key: Key) -> Array:
    """Uniform noise with zero mean and unit variance."""
    noise = backend.run(uniform_noise, like, window, key)
    noise -= 0.5
    noise *= math.sqrt(12)
    return noise


def unit_gaussian(backend: Backend, like: Array, window: Window, key: Key) -> Array:
    """Standard normal noise, by Box and Muller's transform."""
    xp = namespace(like)
    radius = xp.log(backend.run(uniform_noise, like, window, key))
    angle = backend.run(uniform_noise, like, window, new_key(np.random.default_rng(key)))
    radius *= -2.0
    angle *= math.pi
    noise = xp.sqrt(radius)
    noise *= xp.cos(angle)
    return noise
