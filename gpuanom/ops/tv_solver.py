"""Solving the total-variation problem of `tv`: scaling, warm starts and stopping."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, beside, cut, empty, full, namespace, to_host
from ..backend import Backend
from ..errors import ConvergenceError, InputError
from ..window import Window
from .tv import links_between, mixed, step_table, tv_gap, tv_steps

MAX_ITER = 50_000

_STAGE = 10  # iterations that share one step size, and one sweep over memory
_SIGMAS = 0.1 + 0.02 * np.arange(0, 1500, _STAGE)  # small steps fit the data; large ones flatten
_STEPS = step_table(_SIGMAS, 0.45 + _SIGMAS / 2)
_MOST_COARSE_ITERATIONS = 1500
_SMALLEST_COARSENED = 32
_TIGHTEST_COARSE_GAP = 1e-4
_FLOOR = 1e3  # in rounding errors of the data's energy: an objective below this counts as zero


class Solution(NamedTuple):
    """The minimiser, its duality gap over its objective, and the iterations at full resolution."""

    spectrum: Array
    gap: float
    num_iter: int


@dataclass(frozen=True)
class Stopping:
    tol: float = 1e-4
    max_iter: int = MAX_ITER


@dataclass(frozen=True)
class Problem:
    """The problem in variables that give every channel unit curvature, and the data a unit peak.

    Scaling is what makes it converge: at 8 levels the condition number falls from 4e8 to 500.
    """

    observed: Array  # zero where not valid
    valid: Array
    limits: Array
    design: np.ndarray
    units: Array  # of each channel of the answer
    backend: Backend
    threads: int

    @classmethod
    def of(
        cls,
        data: Array,
        valid: Array,
        matrix: np.ndarray,
        gains: np.ndarray,
        tv_weights: np.ndarray,
        backend: Backend,
        threads: int,
    ) -> Problem:
        """``sum_c gains_c^2 |(matrix B - data)_c|^2 + sum_c tv_weights_c |D B_c|_1``."""
        xp, design = backend.xp, gains[:, None] * matrix
        lengths = np.linalg.norm(design, axis=0)
        observed = xp.where(valid, data * beside(data, gains[:, None, None]), 0.0)
        peak = xp.maximum(xp.max(observed), -xp.min(observed))
        peak = xp.where(peak > 0, peak, 1.0)
        observed /= peak
        limits = beside(data, (tv_weights / lengths)[None, :]) / peak
        units = beside(data, 1 / lengths[:, None, None]) * peak
        return cls(observed, valid, limits, design / lengths, units, backend, threads)

    @cached_property
    def links(self) -> Array:
        return links_between(self.valid, self.observed.dtype)

    def coarsened(self) -> Problem:
        """The problem on blocks of 2x2, which have four times the loss and twice the edge."""
        observed, valid = block_means(self.observed, self.valid)
        return replace(self, observed=observed, valid=valid, limits=self.limits / 2)

    def refined(self, coarse: Array) -> Array:
        """A state of this problem, from one of `coarsened`."""
        _, channels, rows, cols = coarse.shape
        state = empty((4, channels, *self.valid.shape), coarse)
        for part, axis in enumerate((None, 0, 1, None)):
            late = early = coarse[part, ...]
            if axis is not None:  # a flux doubles, and the edge inside a block gets the mean
                early, late = late + cut(late, Window(axis - 1, -axis, rows, cols)), 2 * late
            for down, across in np.ndindex(2, 2):
                source = late if axis is None or (down, across)[axis] else early
                size = (self.valid.shape[0] + 1 - down) // 2, (self.valid.shape[1] + 1 - across) // 2
                state[part, :, down::2, across::2] = source[:, : size[0], : size[1]]
        state[1:3, ...] *= self.links[:, None, :, :]
        return state

    def approach(self, stopping: Stopping, start: Array | None = None) -> tuple[Array, float, int]:
        """The last state, its gap and the iterations. Only the gap is fetched from the device."""
        run, gap = _Run(self, self._warm_start(stopping) if start is None else start), 0.0
        while run.done < stopping.max_iter:
            # The gap falls slowly, so one that is far from the tolerance need not be watched.
            stages = 2 if gap < 1.3 * stopping.tol else 4 if gap < 5 * stopping.tol else 8
            run.advance(min(stages * _STAGE, stopping.max_iter - run.done))
            if not math.isfinite(gap := run.gap()):
                raise InputError(f"the values are too large to square in {self.observed.dtype}")
            if gap <= stopping.tol:
                break
        return run.state, gap, run.done

    def rough_state(self, stopping: Stopping) -> Array:
        """As good a state as is worth having from a coarse level."""
        tol = max(stopping.tol, _TIGHTEST_COARSE_GAP)
        return self.approach(Stopping(tol, _MOST_COARSE_ITERATIONS))[0]

    def _warm_start(self, stopping: Stopping) -> Array:
        """Wide flat regions settle slowly, so they are settled first, where they are narrow."""
        if max(self.valid.shape) < _SMALLEST_COARSENED:
            return full((4, *self.observed.shape), 0, self.observed)
        return self.refined(self.coarsened().rough_state(stopping))

    def solve(self, stopping: Stopping, start: Array | None = None) -> Solution:
        state, gap, done = self.approach(stopping, start)
        if gap > stopping.tol:
            raise ConvergenceError(
                f"the duality gap is {gap:.2g} after {done} iterations, not {stopping.tol:g}; "
                "raise max_iter or tol, smooth less, or give float64"
            )
        xp = self.backend.xp
        spectrum = xp.maximum(state[0, ...], 0.0)
        spectrum *= self.units
        return Solution(xp.where(self.valid, spectrum, math.nan), gap, done)


def block_means(planes: Array, valid: Array) -> tuple[Array, Array]:
    """Means over the valid pixels of 2x2 blocks, and which blocks have any. `planes` is zero
    where not valid."""
    xp = namespace(planes)

    def sums(values: Array) -> Array:
        rows, cols = values.shape[-2:]
        values = cut(values, Window(0, 0, rows + rows % 2, cols + cols % 2))
        values = values[..., 0::2, :] + values[..., 1::2, :]
        return values[..., 0::2] + values[..., 1::2]

    count = sums(xp.astype(valid, planes.dtype))
    return sums(planes) / xp.maximum(count, 1.0), count > 0


class _Run:
    """The iterations on one level."""

    def __init__(self, problem: Problem, state: Array) -> None:
        self.problem, self.state, self.done = problem, state, 0
        design, like = problem.design, problem.observed
        curvatures, axes = np.linalg.eigh(2 * design.T @ design)
        self._mixes = beside(like, (axes / (curvatures + _STEPS[:, 2, None, None])) @ axes.T)
        self._steps = beside(like, _STEPS[:, None, :])
        self._design = beside(like, design)
        self._response = beside(like, np.linalg.inv(design).T / 2)
        self._linear = mixed(beside(like, 2 * design.T), like)
        self._spare, self._stage = empty(state.shape, state), 0

    def advance(self, iterations: int) -> None:
        problem, end = self.problem, self.done + iterations
        while self.done < end:
            self._stage = min(self.done // _STAGE, len(_STEPS) - 1)
            fixed = self._linear, problem.links, problem.limits, self._mixes[self._stage, ...]
            count, steps = min(_STAGE, end - self.done), self._steps[self._stage, ...]
            state = problem.backend.run(
                tv_steps, self.state, *fixed, steps, count, self._spare, problem.threads
            )
            self.state, self._spare, self.done = state, self.state, self.done + count

    def gap(self) -> float:
        problem, xp = self.problem, self.problem.backend.xp
        fixed = problem.observed, problem.links, problem.limits, self._design, self._response
        shares = problem.backend.run(
            tv_gap, self.state, *fixed, self._steps[self._stage, ...], problem.threads
        )
        totals = xp.concat([xp.sum(xp.sum(shares, axis=2), axis=1), self._floor])
        gap, objective, floor = to_host(totals).tolist()
        return float(max(gap, 0.0) / max(objective, floor)) if objective else 0.0

    @cached_property
    def _floor(self) -> Array:
        xp, observed = self.problem.backend.xp, self.problem.observed
        energy = xp.sum(xp.vecdot(observed, observed))
        return xp.reshape(energy * (_FLOOR * float(xp.finfo(observed.dtype).eps)), (1,))
