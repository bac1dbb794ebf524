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

MAX_ITER = 20_000

_STAGE = 10  # iterations that share one step size, and one sweep over memory
# Small steps fit the data and large ones flatten it. A run moves one rung of these in each stage.
_SIGMAS = np.concatenate([np.arange(0.6, 30, 0.3), np.geomspace(30.1, 1000, 120)])
_FIRST_CHECK, _SHORTEST_WAIT, _LONGEST_WAIT = 4, 2, 10  # stages
_MOST_IN_FLOAT32 = 2000  # heavy smoothing magnifies rounding, until the gap stops falling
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
    pull: Array | None = None  # ``D'p`` of fixed fluxes, over a border with the rest of an image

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
        peak = xp.abs(xp.maximum(xp.max(observed), -xp.min(observed)))  # never minus zero
        units = beside(data, 1 / lengths[:, None, None]) * peak
        peak = xp.where(peak > 0, peak, 1.0)
        observed /= peak
        limits = beside(data, (tv_weights / lengths)[None, :]) / peak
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
                size = (
                    (self.valid.shape[0] + 1 - down) // 2,
                    (self.valid.shape[1] + 1 - across) // 2,
                )
                state[part, :, down::2, across::2] = source[:, : size[0], : size[1]]
        state[1:3, ...] *= self.links[:, None, :, :]
        return state

    def solve(self, stopping: Stopping, start: Array | None = None) -> Solution:
        xp = self.backend.xp
        run = _Run(self, self._warm_start(stopping) if start is None else start)
        gap = run.approach(stopping.tol, min(stopping.max_iter, _MOST_IN_FLOAT32))
        if gap > stopping.tol and run.done < stopping.max_iter:
            run = run.in_float64()
            gap = run.approach(stopping.tol, stopping.max_iter)
        if gap > stopping.tol:
            raise ConvergenceError(
                f"the duality gap is {gap:.2g} after {run.done} iterations, not {stopping.tol:g}; "
                "raise max_iter or tol, or smooth less"
            )
        spectrum = xp.astype(xp.maximum(run.state[0, ...], 0.0), self.units.dtype, copy=False)
        spectrum *= self.units
        return Solution(xp.where(self.valid, spectrum, math.nan), gap, run.done)

    def rough_state(self, stopping: Stopping) -> Array:
        """As good a state as is worth having from a coarse level."""
        run = _Run(self, self._warm_start(stopping))
        budget = min(100 + 6 * max(self.valid.shape), _MOST_COARSE_ITERATIONS)
        run.approach(max(stopping.tol, _TIGHTEST_COARSE_GAP), budget)
        return run.state

    def _warm_start(self, stopping: Stopping) -> Array:
        """Wide flat regions settle slowly, so they are settled first, where they are narrow."""
        if max(self.valid.shape) < _SMALLEST_COARSENED:
            return full((4, *self.observed.shape), 0, self.observed)
        return self.refined(self.coarsened().rough_state(stopping))


def block_means(planes: Array, valid: Array) -> tuple[Array, Array]:
    """Means of 2x2 blocks over their valid pixels (the others are zero), and which have any."""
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

    def __init__(self, problem: Problem, state: Array, done: int = 0, rung: int = 0) -> None:
        self.problem, self.state, self.done, self._rung = problem, state, done, rung
        design, like = problem.design, problem.observed
        # The widest flat region sets the largest step that is of any use.
        steps = _STEPS[: np.searchsorted(_SIGMAS, 2 + max(problem.valid.shape) / 8)]
        curvatures, axes = np.linalg.eigh(2 * design.T @ design)
        self._mixes = beside(like, (axes / (curvatures + steps[:, 2, None, None])) @ axes.T)
        self._steps = beside(like, steps[:, None, :])
        self._design = beside(like, design)
        self._response = beside(like, np.linalg.inv(design).T / 2)
        self._target = like if problem.pull is None else like - mixed(self._response, problem.pull)
        self._linear = mixed(beside(like, 2 * design.T), self._target)
        self._spare, self._pace = empty(state.shape, state), 1

    def in_float64(self) -> _Run:
        problem, xp = self.problem, self.problem.backend.xp
        observed, limits, pull, state = (
            None if array is None else xp.astype(array, xp.float64, copy=False)
            for array in (problem.observed, problem.limits, problem.pull, self.state)
        )
        widened = replace(problem, observed=observed, limits=limits, pull=pull)
        return _Run(widened, state, self.done, self._rung)

    def approach(self, tol: float, budget: int) -> float:
        """Iterate until the gap, which is returned, is `tol`, or `budget` iterations are done."""
        gap, stages = 0.0, _FIRST_CHECK
        while True:
            for _ in range(stages):
                if self.done < budget:
                    self._advance(min(_STAGE, budget - self.done))
            earlier, gap = gap, self._check()
            if gap <= tol or self.done >= budget:
                return gap
            # A check costs two iterations, so the next comes when this rate would reach `tol`.
            if earlier > gap:
                needed = math.ceil(stages * math.log(gap / tol) / math.log(earlier / gap))
                stages = min(max(needed, _SHORTEST_WAIT), _LONGEST_WAIT)
            else:
                stages = _FIRST_CHECK

    def _advance(self, count: int) -> None:
        problem, rung = self.problem, self._rung
        fixed = self._linear, problem.links, problem.limits, self._mixes[rung, ...]
        state = problem.backend.run(
            tv_steps,
            self.state,
            *fixed,
            self._steps[rung, ...],
            count,
            self._spare,
            problem.threads,
        )
        self.state, self._spare, self.done = state, self.state, self.done + count
        self._rung = min(max(rung + self._pace, 0), self._steps.shape[0] - 1)

    def _check(self) -> float:
        """The gap over the objective. It also steers the steps. Nothing else waits for a device."""
        totals = self._totals(self._target)
        # A pull adds a constant to the objective, which must not loosen the tolerance.
        own = totals if self.problem.pull is None else self._totals(self.problem.observed)
        numbers = self.problem.backend.xp.stack([totals[0], totals[1], own[2], self._floor])
        slack, imbalance, objective, floor = to_host(numbers).tolist()
        if not math.isfinite(slack + imbalance + objective):
            raise InputError(f"the values are too large, or too small, for {self.state.dtype}")
        self._pace = 1 if slack > imbalance else 0 if slack > imbalance / 3 else -1
        return float(max(slack + imbalance, 0.0) / max(objective, floor)) if floor else 0.0

    def _totals(self, observed: Array) -> Array:
        problem, xp = self.problem, self.problem.backend.xp
        fixed = problem.links, problem.limits, self._design, self._response
        steps = self._steps[self._rung, ...]
        shares = problem.backend.run(tv_gap, self.state, observed, *fixed, steps, problem.threads)
        return xp.sum(xp.sum(shares, axis=2), axis=1)

    @cached_property
    def _floor(self) -> Array:
        xp, observed = self.problem.backend.xp, self.problem.observed
        energy = xp.sum(xp.vecdot(observed, observed))
        return energy * (_FLOOR * float(xp.finfo(observed.dtype).eps))
