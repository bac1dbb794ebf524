"""The `pca`, `est` and `fld` methods (Kwon, Der and Nasrabadi, 2003, as Rosario states them).

Each scores ``|e . (inside mean - outside mean)|``, for its own choice of the unit vector e.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...arrays import Array, clip, namespace
from ...cells import Cell
from ...errors import OptionError
from ...ops.cells import centred, solved
from ..protocol import Detector, Scene
from ..scale import TargetSize
from .base import Components, checked_ring, checked_test_cell, guard_side
from .local import Local, Patch

_ROUNDING = 1e-5  # of a cell's second moment; a smaller variance is float32 noise


class _Sample(NamedTuple):
    pixels: Array
    mean: Array
    scatter: Array

    @property
    def covariance(self) -> Array:
        return self.scatter / clip(self.pixels - 1, 1.0, None)[:, None, None]

    @property
    def noise(self) -> Array:
        xp = namespace(self.mean)
        return _ROUNDING * (xp.sum(self.mean**2, axis=1) + xp.linalg.trace(self.covariance)) + 1e-12


def _leading(matrices: Array) -> tuple[Array, Array]:
    values, vectors = namespace(matrices).linalg.eigh(matrices)
    return values[:, -1], vectors[:, :, -1]


def _principal(inside: _Sample, outside: _Sample) -> Array:
    """A flat inside window favours no direction, so all of the difference counts."""
    variance, vector = _leading(inside.covariance)
    varies = (variance > inside.noise)[:, None]
    return namespace(vector).where(varies, vector, inside.mean - outside.mean)


def _separating(inside: _Sample, outside: _Sample) -> Array:
    return _leading(inside.covariance - outside.covariance)[1]


def _fisher(inside: _Sample, outside: _Sample) -> Array:
    """The leading eigenvector of ``S_W^-1 S_B``, which has this closed form for two classes."""
    ridge = inside.pixels * inside.noise + outside.pixels * outside.noise + 1e-12
    return solved(inside.scatter + outside.scatter, ridge, inside.mean - outside.mean)


@dataclass(frozen=True)
class DualWindow(Local):
    inside: Cell
    direction: Callable[[_Sample, _Sample], Array]
    least_score: float

    @property
    def threshold(self) -> float:
        return self.least_score

    def _compare(self, patch: Patch, outside: Array) -> Array:
        xp, planes = namespace(outside), patch.planes.shape[0]
        near, far = (_Sample(*centred(m, planes)) for m in (patch.moments(self.inside), outside))
        vector = self.direction(near, far)
        length = xp.linalg.vector_norm(vector, axis=1)
        score = xp.abs(xp.sum(vector * (near.mean - far.mean), axis=1)) / length
        return xp.where(
            near.pixels < self.inside.fewest, math.nan, xp.where(length > 0, score, 0.0)
        )


def _builder(
    direction: Callable[[_Sample, _Sample], Array], threshold: float
) -> Callable[..., Detector]:
    def build(
        scene: Scene,
        *,
        target_size: TargetSize | None = None,
        components: Components = 10,
        ring_width: int = 3,
        test_size: int = 3,
    ) -> Detector:
        guard = guard_side(target_size)
        if test_size == 1:
            raise OptionError("test_size must be at least 3: one pixel has no covariance")
        ring, inside = checked_ring(guard, ring_width), checked_test_cell(test_size, guard)
        return DualWindow(scene, components, ring, inside, direction, threshold)

    return build


# About one background pixel in 1,000 passes each threshold.
pca, est, fld = _builder(_principal, 6.5), _builder(_separating, 6.5), _builder(_fisher, 3.0)
