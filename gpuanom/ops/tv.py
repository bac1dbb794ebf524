"""The two hot loops of ``min |A B - y|^2 + sum_c lam_c |D B_c|_1`` over ``B >= 0``.

A is the `design`, with columns of unit length, y is `observed` and lam is `limits`, ``(1, C)``.
D takes forward differences along the `links`, ``(2, rows, cols)``: one where a pixel is joined to
the next one down, or across, and zero at the image's edge and beside missing data.

A state is ``(4, C, rows, cols)``: B, the fluxes p down and across, and q, which holds B above zero.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, cut, namespace
from ..core.window import Window

_RELAXATION = 1.8


def step_table(sigma: np.ndarray, s: np.ndarray) -> np.ndarray:
    """A row of `steps` for each sigma: the steps of p and of q, and T >= ``sigma D'D + s``."""
    return np.stack([sigma, s, 8 * sigma + s], axis=-1)


def links_between(valid: Array, dtype: Any) -> Array:
    xp = namespace(valid)
    weight = xp.astype(valid, dtype)
    return xp.stack([weight * _shifted(weight, 1, 0), weight * _shifted(weight, 0, 1)])


def mixed(matrix: Array, channels: Array) -> Array:
    """`matrix` times the channels of each pixel."""
    xp = namespace(channels)
    flat = matrix @ xp.reshape(channels, (channels.shape[0], -1))
    return xp.reshape(flat, (matrix.shape[0], *channels.shape[1:]))


def inflow(down: Array, across: Array) -> Array:
    """``D'p``."""
    total = -down
    total -= across
    total[:, 1:, :] += down[:, :-1, :]
    total[:, :, 1:] += across[:, :, :-1]
    return total


def _example(upload: Callable[[np.ndarray], Array]) -> tuple[Array, ...]:
    rng = np.random.default_rng(0)
    links = links_between(rng.random((7, 37)) < 0.9, np.float64)
    state = rng.standard_normal((4, 4, 7, 37))
    state[1:3] *= links[:, None]
    data, limits, matrix = rng.random((4, 7, 37)), rng.random((1, 4)), rng.random((4, 4)) / 20
    return tuple(map(upload, (state, data, links, limits, matrix, step_table(*rng.random((2, 1))))))


def _step_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    for count in (1, 3):
        yield *_example(upload), count, _example(upload)[0], 1


def _gap_examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    *arrays, matrix, steps = _example(upload)
    yield *arrays, matrix, 1 - matrix, steps, 1


@hot_loop("tv", _step_examples)
def tv_steps(
    state: Array,
    linear: Array,
    links: Array,
    limits: Array,
    mix: Array,
    steps: Array,
    count: int,
    spare: Array,
    threads: int,
) -> Array:
    """The state after `count` over-relaxed iterations of linearised ADMM.

    `linear` is ``2 A'y`` and `mix` is ``(2 A'A + T)^-1``. A kernel puts its result in `spare`.
    """
    bounds = _bounds(links, limits)
    state = namespace(state).asarray(state, copy=True)
    for _ in range(count):
        level, fluxes, support = state[0, ...], state[1:3, ...], state[3, ...]
        flux_change, support_change = _duals(state, bounds, steps)
        flux_change -= fluxes
        support_change -= support
        ahead = fluxes + 2 * flux_change
        push = steps[0, 2] * level + linear
        push -= inflow(ahead[0, ...], ahead[1, ...])
        push -= support + 2 * support_change
        state[0, ...] += _RELAXATION * (mixed(mix, push) - level)
        state[1:3, ...] += _RELAXATION * flux_change
        state[3, ...] += _RELAXATION * support_change
    return state


@hot_loop("tv", _gap_examples)
def tv_gap(
    state: Array,
    observed: Array,
    links: Array,
    limits: Array,
    design: Array,
    response: Array,
    steps: Array,
    threads: int,
) -> Array:
    """Each pixel's share of the duality gap's two parts, and of the objective, at ``max(B, 0)``.

    The first part is the slack in the penalty and the bound. The second is the loss's imbalance.
    `response` is ``A'^-1 / 2``. No share is negative, so summing them loses no precision.
    """
    xp, bounds = namespace(state), _bounds(links, limits)
    fluxes, support = _duals(state, bounds, steps)
    feasible = xp.maximum(state[0, ...], 0.0)
    jumps = _differences(feasible)
    variation = bounds * xp.abs(jumps)
    slack = xp.sum(variation - fluxes * jumps, axis=0) - support * feasible
    residual = mixed(design, feasible) - observed
    imbalance = residual + mixed(response, inflow(fluxes[0, ...], fluxes[1, ...]) + support)
    shares = slack, imbalance * imbalance, xp.sum(variation, axis=0) + residual * residual
    return xp.stack([xp.sum(share, axis=0) for share in shares])


def _bounds(links: Array, limits: Array) -> Array:
    return links[:, None, :, :] * limits[:, :, None, None]


def _duals(state: Array, bounds: Array, steps: Array) -> tuple[Array, Array]:
    xp = namespace(state)
    fluxes = _differences(steps[0, 0] * state[0, ...])
    fluxes += state[1:3, ...]
    support = xp.minimum(state[3, ...] + steps[0, 1] * state[0, ...], 0.0)
    return xp.maximum(xp.minimum(fluxes, bounds), -bounds), support


def _differences(level: Array) -> Array:
    jumps = namespace(level).stack([_shifted(level, 1, 0), _shifted(level, 0, 1)])
    jumps -= level
    return jumps


def _shifted(planes: Array, down: int, across: int) -> Array:
    return cut(planes, Window(down, across, *planes.shape[-2:]))
