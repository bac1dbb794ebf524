"""Other solvers of the problem of `lsw_solve`: its own algorithm in JAX, and the paper's ADMM."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import fft


def objective(spectrum: Any, periodogram: Any, matrix: np.ndarray, tv_weight: float) -> float:
    spectrum = np.asarray(spectrum, np.float64)
    residual = np.tensordot(matrix, spectrum, 1) - periodogram
    variation = sum(np.abs(np.diff(spectrum, axis=axis)).sum() for axis in (1, 2))
    return float((residual**2).sum() + tv_weight * variation)


def papers_admm(
    periodogram: np.ndarray, matrix: np.ndarray, tv_weight: float, mu: float = 100.0
) -> Iterator[np.ndarray]:
    """The iterates of Algorithm 1 of Gibberd and Nelson (2016), with its misprints corrected.

    The constraints are Q_AB = A B, Q_B = B, Q_D = D Q_B and Q_+ = B. A DCT inverts ``D'D + I``.
    """
    dtype, (channels, rows, cols) = periodogram.dtype, periodogram.shape
    inverse = np.linalg.inv(matrix.T @ matrix + 2 * np.eye(channels))
    from_fit, from_copies, mixing = (x.astype(dtype) for x in (inverse @ matrix.T, inverse, matrix))
    down, across = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in (rows, cols))
    gain = (1 / (1 + down[:, None] + across)).astype(dtype)
    q_fit, q_copy, q_positive, v_fit, v_copy, v_positive = np.zeros((6, *periodogram.shape), dtype)
    q_jumps, v_jumps = ([np.diff(q_fit, axis=axis) for axis in (1, 2)] for _ in range(2))
    while True:
        spectrum = np.tensordot(from_fit, q_fit + v_fit, 1)
        spectrum += np.tensordot(from_copies, q_copy + v_copy + q_positive + v_positive, 1)

        fit = np.tensordot(mixing, spectrum, 1) - v_fit
        q_fit = (2 * periodogram + mu * fit) / (2 + mu)
        v_fit = q_fit - fit

        positive = spectrum - v_positive
        q_positive = np.maximum(positive, 0)
        v_positive = q_positive - positive

        copy = spectrum - v_copy
        side, (down, across) = copy.copy(), (q + v for q, v in zip(q_jumps, v_jumps, strict=True))
        side[:, 1:] += down
        side[:, :-1] -= down
        side[:, :, 1:] += across
        side[:, :, :-1] -= across
        side = fft.dctn(side, axes=(1, 2), overwrite_x=True)
        side *= gain
        q_copy = fft.idctn(side, axes=(1, 2), overwrite_x=True)
        v_copy = q_copy - copy

        for index in range(2):
            jumps = np.diff(q_copy, axis=index + 1) - v_jumps[index]
            v_jumps[index] = -jumps.clip(-tv_weight / mu, tv_weight / mu)
            q_jumps[index] = jumps + v_jumps[index]
        yield q_positive


def papers_solver(
    periodogram: np.ndarray, matrix: np.ndarray, tv_weight: float, enough: float
) -> Callable[[], np.ndarray]:
    """Its first call finds the iterations that reach an objective. Later ones make no checks."""
    case, needed = (periodogram, matrix, tv_weight), 0

    def solve() -> np.ndarray:
        nonlocal needed
        if needed:
            return next(islice(papers_admm(*case), needed - 1, None))
        for spectrum in islice(papers_admm(*case), 9, None, 10):
            needed += 10
            if objective(spectrum, *case) <= enough:
                break
        return spectrum

    return solve


def jax_loops() -> dict[str, Any]:
    """`tv_steps` and `tv_gap` of `gpuanom.ops.tv`, under ``jax.jit``."""
    import jax
    import jax.numpy as jnp

    def moved(planes: Any, axis: int, by: int) -> Any:
        widths = [(0, 0, 0)] * 3
        widths[axis] = (by, -by, 0)
        return jax.lax.pad(planes, jnp.zeros((), planes.dtype), widths)

    def inflow(down: Any, across: Any) -> Any:
        return moved(down, 1, 1) - down + moved(across, 2, 1) - across

    def mixed(matrix: Any, planes: Any) -> Any:
        return jnp.einsum("ab,bij->aij", matrix, planes, precision="highest")

    def duals(state: Any, links: Any, limits: Any, steps: Any) -> tuple[Any, ...]:
        level, limit = state[0], limits[0, :, None, None]
        fluxes = (
            links[axis - 1]
            * jnp.clip(state[axis] + steps[0, 0] * (moved(level, axis, -1) - level), -limit, limit)
            for axis in (1, 2)
        )
        return *fluxes, jnp.minimum(state[3] + steps[0, 1] * level, 0)

    def tv_steps(state, linear, links, limits, mix, steps, count):
        def step(_: int, old: tuple[Any, ...]) -> tuple[Any, ...]:
            new = duals(old, links, limits, steps)
            down, across, support = (2 * a - b for a, b in zip(new, old[1:], strict=True))
            level = mixed(mix, steps[0, 2] * old[0] + linear - inflow(down, across) - support)
            return tuple(b + 1.8 * (a - b) for a, b in zip((level, *new), old, strict=True))

        return jnp.stack(jax.lax.fori_loop(0, count, step, tuple(state)))

    def tv_gap(state, observed, links, limits, design, response, steps):
        down, across, support = duals(state, links, limits, steps)
        level = jnp.maximum(state[0], 0)
        fall, step = (links[axis - 1] * (moved(level, axis, -1) - level) for axis in (1, 2))
        variation = limits[0, :, None, None] * (abs(fall) + abs(step))
        residual = mixed(design, level) - observed
        imbalance = residual + mixed(response, inflow(down, across) + support)
        slack = variation - down * fall - across * step - support * level
        shares = slack, imbalance**2, variation + residual**2, observed**2
        return jnp.stack([share.sum(axis=0) for share in shares])

    return {"tv_steps": jax.jit(tv_steps), "tv_gap": jax.jit(tv_gap)}


def pytorch_steps() -> Callable[..., Any]:
    """`tv_steps`, under ``torch.compile``."""
    import torch

    step = torch.compile(_pytorch_step)

    def tv_steps(state: Any, *fixed_and_count: Any) -> Any:
        *fixed, count = fixed_and_count
        for _ in range(count):
            state = step(state, *fixed)
        return state

    return tv_steps


def _pytorch_step(state: Any, linear: Any, links: Any, limits: Any, mix: Any, steps: Any) -> Any:
    """Links are zero where a roll wraps."""
    import torch

    level, limit = state[0], limits[0, :, None, None]
    down, across = (
        links[n - 1] * (state[n] + steps[0, 0] * (level.roll(-1, n) - level)).clip(-limit, limit)
        for n in (1, 2)
    )
    duals = torch.stack([down, across, (state[3] + steps[0, 1] * level).clip(max=0)])
    down, across, support = 2 * duals - state[1:]
    inflow = down.roll(1, 1) - down + across.roll(1, 2) - across
    level = torch.einsum("ab,bij->aij", mix, steps[0, 2] * level + linear - inflow - support)
    return state + 1.8 * (torch.cat([level[None], duals]) - state)
