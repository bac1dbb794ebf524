"""Filter responses judged against their mean magnitude in a ring around each pixel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backend import hot_loop
from ..core.arrays import Array, clip, cut, full, namespace
from ..core.window import Shape, Window
from .windows import whole_box_sums

Ring = tuple[Shape, Shape]  # an outer box less an inner one; all sides are odd


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    planes = rng.standard_normal((3, 37, 255)), rng.random((35, 250))
    yield *map(upload, planes), Window(1, 2, 35, 250), ((9, 19), (3, 9)), 0.1, True


@hot_loop("ring", _examples)
def ring_energy(
    responses: Array, weight: Array, region: Window, ring: Ring, floor: float, signed: bool
) -> Array:
    """``sum((r / s) ** 2)`` over the planes r of `responses`, for the pixels of `region`.

    ``s = weight * (sum of |r| over the ring) + floor``, with `weight` shaped as the region.
    If `signed`, planes pair up: the first counts only where positive, and the second adds no more.
    """
    xp = namespace(responses)
    outer, inner = ring
    needed = region.grown((outer[0] // 2, outer[1] // 2))
    inset = (outer[0] - inner[0]) // 2, (outer[1] - inner[1]) // 2
    energy = main = full(region.shape, 0, responses)
    for index in range(responses.shape[0]):
        magnitude = xp.abs(cut(responses[index, ...], needed))
        centre = cut(magnitude, Window.whole(needed.shape).grown((-inset[0], -inset[1])))
        total = whole_box_sums(magnitude, outer) - whole_box_sums(centre, inner)
        ratio = cut(responses[index, ...], region) / (xp.abs(total) * weight + floor)
        if not signed:
            energy += ratio * ratio
        elif index % 2 == 0:
            energy += (main := clip(ratio, 0.0, None) ** 2)
        else:
            energy += xp.minimum(ratio * ratio, main)
    return energy
