"""Logistic fits on the CPU: a vector of pairs at a time, with the samples in the cache."""

from __future__ import annotations

from types import NotImplementedType

from ...core import newton
from ...core.arrays import Array, empty
from ..lanes import Plane, constant
from ..logistic import MOST_SAMPLES, fit_pair
from .memory import scratch
from .staging import stage_pixels
from .target import kernel, with_dense_rows
from .vectors import lane_count


@kernel()
def _fit_pairs(test: Plane, reference: Plane, tau: float, tolerance: float, out: Plane) -> None:
    lanes, split = lane_count(out), reference.shape[1]
    end = split + test.shape[1]
    square, work = scratch(out, lanes, lanes), scratch(out, end + lanes, lanes)
    for first in range(0, out.shape[1], lanes):
        stage_pixels(reference, True, first, square, work[:split], 0)
        stage_pixels(test, True, first, square, work[split:end], 0)
        fit_pair(work[:end], 0, split, constant(out, tau), constant(out, tolerance), out, first)


def fit_pairs(test: Array, reference: Array, tau: float) -> Array | NotImplementedType:
    if max(test.shape[1], reference.shape[1]) > MOST_SAMPLES:
        return NotImplemented
    out = empty((4, test.shape[0]), test)
    _fit_pairs(*map(with_dense_rows, (test, reference)), float(tau), newton.tolerance(test), out)
    return out
