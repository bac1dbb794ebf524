"""`fit_arch` and `fit_ar`: the noncausal models, from sums that stream over tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, cut
from ..backend import Backend, select
from ..checks import one_of, tile_side
from ..errors import ConvergenceError, InputError
from ..labelled import aligned
from ..ops.ar_fit import AR_METHODS, ArModel, ar_sums, best_ar_order, solve_ar
from ..ops.arch_fit import (
    ARCH_METHODS,
    MOST_PASSES,
    ArchEstimator,
    ArchModel,
    Moments,
    arch_estimator,
    moment_bic,
)
from ..ops.sampling import LEAST_SAMPLE, lattice_sample, sample_stride
from ..ops.stencils import with_gaps, without_flats
from ..stencil import Order, checked_order
from ..threads import thread_count
from ..tiling.executor import threads
from ..tiling.source import ArraySource, as_array
from ..window import Shape, Window
from .inputs import floating

Result = TypeVar("Result")

_TILE = {False: 512, True: 4096}  # on a CPU, and on a GPU
_FLAT = 5  # the side of a square of equal values that no random field has
_WILD = 50  # times the typical size; one such value could outweigh all others in a covariance


def fit_arch(
    x: Array,
    *,
    order: int | tuple[int, int] | str = (1, 1),
    method: str = "moments",
    mask: Array | None = None,
    max_order: int | tuple[int, int] = (2, 2),
    tile_size: int | None = None,
    backend: str | Backend = "auto",
    jobs: int | None = None,
) -> ArchModel:
    """Fit ``variance = c0 + sum_k coef[k] S_k x^2``, the model of `simulate_arch`.

    Parameters
    ----------
    x : array, ``(rows, cols)``
        A field with zero mean, such as an AR residual. It is read a tile at a time. Values that are
        not finite, and flat areas, are left out.
    order : ``(p, q)`` or ``"bic"``
        The reach across and down; or the best by BIC, up to `max_order`.
    method : ``"moments"`` or ``"tsls"``
        The second is the two-stage least squares of Mousazadeh and Cohen (2014). It stays a few
        percent off however large the field, and may give negative weights.
    mask : array, ``(rows, cols)``, optional
        True where a pixel is valid.
    tile_size : int, optional
        It changes speed and memory, not the result.
    backend : str
        ``"auto"``, ``"cuda"``, ``"cupy"``, ``"numba"`` or ``"numpy"``.
    jobs : int, optional
        Threads to use on the CPU; by default, one for each core.

    Returns
    -------
    ArchModel
        With `c0`, `coef`, `order`, the number of `samples`, and the paper's condition for
        stationarity as ``contraction()`` and ``is_surely_stationary()``.

    Raises
    ------
    ConvergenceError
        If the weights are still moving after 25 passes.

    Examples
    --------
    >>> import gpuanom
    >>> x = gpuanom.simulate_arch((1000, 1000), 1, [0.05, 0.01, 0.07, 0.04], rng=0)
    >>> gpuanom.fit_arch(x).coef.round(2)
    array([0.05, 0.01, 0.07, 0.04])
    """
    one_of(method, "method", ARCH_METHODS)
    wanted, largest = _orders(order, max_order)
    field = _Field.of(x, mask, tile_size, backend, jobs)
    field = field.normalised(0.0, _typical_size(field.sample()))
    estimator = arch_estimator(method, wanted or _best_arch_order(field, largest))
    (model,) = _finished(field, [estimator])
    if not model.converged:
        raise ConvergenceError(
            f"the ARCH weights did not settle in {MOST_PASSES} passes; try a lower order"
        )
    return replace(model, c0=model.c0 * field.scale**2)


def fit_ar(
    image: Array,
    *,
    order: int | tuple[int, int] | str = (2, 2),
    method: str = "whittle",
    mask: Array | None = None,
    max_order: int | tuple[int, int] = (3, 3),
    tile_size: int | None = None,
    backend: str | Backend = "auto",
    jobs: int | None = None,
) -> ArModel:
    """Fit ``f - mean = sum_k coef[k] S_k (f - mean) + x``, the model of `simulate_ar`.

    `method` is ``"whittle"``, or ``"half-plane"`` for the least squares of Mousazadeh and Cohen
    (2014), which is biased. The other options are as in `fit_arch`. Values over 50 times the
    typical distance from the median are left out. The result has `coef`, `mean`, `order` and
    `samples`.

    Examples
    --------
    >>> import numpy as np, gpuanom
    >>> noise = np.random.default_rng(0).standard_normal((600, 600))
    >>> model = gpuanom.fit_ar(gpuanom.simulate_ar(noise, [0.3], order=(1, 0)), order="bic")
    >>> tuple(model.order), model.coef.round(2)
    ((1, 0), array([0.3]))
    """
    one_of(method, "method", AR_METHODS)
    wanted, largest = _orders(order, max_order)
    field = _Field.of(image, mask, tile_size, backend, jobs)
    sample = field.sample()
    centre = _quantile(sample, 0.5)
    sample -= centre
    field = field.normalised(centre, _typical_size(sample), _WILD)

    def sums(order: Order, method: str) -> np.ndarray:
        measure = partial(ar_sums, field.backend, order=order, method=method)
        return np.asarray(sum(field.map(lambda plane, _: measure(plane), order.reach)))

    wanted = wanted or _found(best_ar_order(sums(largest, "whittle"), largest))
    model, _ = _found(solve_ar(sums(wanted, method), wanted, method))
    return replace(model, mean=centre + model.mean * field.scale)


@dataclass(frozen=True)
class _Field:
    """An array as tiles of ``(x - centre) / scale``. Unlike a detector's, they keep float64."""

    source: ArraySource
    backend: Backend
    tile: int
    workers: int
    centre: float = 0.0
    scale: float = 1.0
    limit: float | None = None  # values larger than this are left out
    held: Array | None = None  # the only tile, if there is just one, so that passes share it

    @classmethod
    def of(
        cls, x: Array, mask: Array, tile_size: int | None, backend: str | Backend, jobs: int | None
    ) -> _Field:
        x, mask = as_array(x, "the field"), aligned(mask, "mask", x)
        if len(x.shape) != 2:
            raise InputError(f"the field must have 2 axes, not shape {tuple(x.shape)}")
        chosen = select(backend, near=x)
        tile = tile_side(tile_size, _TILE[chosen.on_gpu])
        field = cls(ArraySource(x, mask), chosen, tile, 1 if chosen.on_gpu else thread_count(jobs))
        if max(x.shape) > tile or 0 in x.shape:
            return field
        with chosen.active():
            return replace(field, held=field._usable(Window.whole(x.shape)))

    def map(self, measure: Callable[[Array, Window], Result], margin: Shape) -> Iterator[Result]:
        def task(core: Window) -> Result:
            with self.backend.active():
                return measure(self._plane(core, margin), core)

        cores = list(Window.whole(self.source.scene.shape).split((self.tile, self.tile)))
        with threads(min(self.workers, len(cores))) as pool:
            yield from pool.map(task, cores)

    def sample(self) -> np.ndarray:
        for stride in sample_stride(math.prod(self.source.scene.shape)), 1:
            parts = list(self.map(partial(lattice_sample, stride=stride), (0, 0)))
            sample = np.asarray(np.concatenate(parts) if parts[1:] else parts[0], np.float64)
            if len(sample) >= LEAST_SAMPLE:
                break
        return _found(sample if len(sample) else None)

    def normalised(self, centre: float, scale: float, limit: float | None = None) -> _Field:
        field = replace(self, centre=centre, scale=scale, limit=limit)
        if self.held is None:
            return field
        with self.backend.active():
            return replace(field, held=field._scaled(self.held))

    def _plane(self, core: Window, margin: Shape) -> Array:
        if self.held is None:
            return self._scaled(self._usable(core.grown(margin)))
        if min(core.shape) > 2 * max(margin):  # a margin of NaN would add nothing to any sum
            return self.held
        return cut(self.held, core.grown(margin), math.nan)

    def _scaled(self, plane: Array) -> Array:
        plane = plane - self.centre
        plane /= self.scale
        if self.limit is None:
            return plane
        wild = (plane > self.limit) | (plane < -self.limit)
        if self.backend.can_skip(wild):
            return plane
        return self.backend.xp.where(wild, math.nan, plane)

    def _usable(self, window: Window) -> Array:
        """The values, with NaN for those that are missing or flat."""
        backend, around = self.backend, window.grown((_FLAT - 1, _FLAT - 1))
        inside = around.clipped(Window.whole(self.source.scene.shape))
        pixels, masks = self.source.read(inside)
        values = floating(pixels[0, ...], "the field", backend)
        valid = backend.xp.isfinite(values)
        for mask in masks:
            valid &= backend.upload(mask)
        plane = with_gaps(values, valid, around.within(inside), backend)
        return without_flats(plane, _FLAT, backend)


def _typical_size(sample: np.ndarray) -> float:
    """About the root mean square, whatever a few wild values do. It overwrites `sample`."""
    sizes = np.abs(sample, out=sample)
    zeros = int(np.count_nonzero(sizes == 0))
    usual = _quantile(_found(sizes if zeros < len(sizes) else None), 0.9, skip=zeros)
    largest = sizes[len(sizes) * 4 // 5 :]  # the partition put all that are over `usual` here
    np.minimum(largest, 4 * usual, out=largest)
    unit = max(usual, 1e-300)  # in which no square overflows
    sizes *= 1 / unit
    return unit * math.sqrt(np.einsum("i,i", sizes, sizes) / len(sizes))


def _quantile(values: np.ndarray, share: float, skip: int = 0) -> float:
    """`np.quantile` of all but the `skip` least values, which it reorders.

    NumPy's own partitions at several ranks, which is many times slower than at one.
    """
    rank, fraction = divmod(share * (len(values) - skip - 1), 1)
    at = skip + int(rank)
    values.partition(at)
    below = float(values[at])
    return below + fraction * (float(values[at + 1 :].min()) - below) if fraction else below


def _arch_sums(field: _Field, estimators: Sequence[ArchEstimator]) -> np.ndarray:
    def measure(plane: Array, _: Window) -> np.ndarray:
        squares = plane * plane
        return np.array([estimator.sums(squares, field.backend) for estimator in estimators])

    return np.asarray(sum(field.map(measure, estimators[0].margin)))


def _finished(field: _Field, estimators: Sequence[ArchEstimator]) -> list[ArchModel]:
    """Run estimators of one margin side by side, so that they share each pass."""
    running, models = dict(enumerate(estimators)), {}
    while running:
        totals = _arch_sums(field, list(running.values()))
        for index, sums in zip(list(running), totals, strict=True):
            result = _found(running.pop(index).solve(sums))
            if isinstance(result, ArchModel):
                models[index] = result
            else:
                running[index] = result
    return [models[index] for index in range(len(estimators))]


def _best_arch_order(field: _Field, largest: Order) -> Order:
    orders = list(largest.up_to())
    models = _finished(field, [Moments.starting(order, largest) for order in orders])
    left_over = _arch_sums(field, [Moments(model, ()) for model in models])
    scores = [moment_bic(sums, len(o.lags)) for sums, o in zip(left_over, orders, strict=True)]
    return orders[int(np.argmin(scores))]


def _orders(order: Any, max_order: Any) -> tuple[Order | None, Order]:
    by_bic = isinstance(order, str) and order == "bic"
    return None if by_bic else checked_order(order, "order"), checked_order(max_order, "max_order")


def _found(result: Result | None) -> Result:
    if result is None:
        raise InputError(
            "the field cannot be fitted: too little of it is valid and varying, or a value is wild"
        )
    return result
