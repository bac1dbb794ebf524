"""Distances to the nearest references: the body. Lanes are points."""

from __future__ import annotations

import math

from .elementary import any_less
from .lanes import Lanes, Plane, body, broadcast, constant, load, maximum, minimum, sqrt, where_less

AXES = 11  # a place and nine channels. With this fixed, a point stays in registers.


@body
def _squared_distance(point: Plane, references: Plane, index: int, first: int, last: int) -> Lanes:
    total = constant(point, 0)
    for axis in range(first, last):
        apart = load(point, axis, 0) - broadcast(references, index, axis)
        total = total + apart * apart
    return total


@body
def mean_of_nearest(point: Plane, references: Plane, radius: Lanes) -> Lanes:
    """The mean distance from `point`, ``(AXES, lanes)``, to its five nearest `references`.

    The five least squared distances stay sorted, in registers.
    """
    a = b = c = d = e = never = constant(point, math.inf)
    for index in range(references.shape[0]):
        found = _squared_distance(point, references, index, 2, AXES)
        if not any_less(found, e):  # as most are, once a few near ones have been seen
            continue
        ground = _squared_distance(point, references, index, 0, 2)
        found = where_less(radius * radius, ground, found, never)
        e = minimum(e, maximum(d, found))
        d = minimum(d, maximum(c, found))
        c = minimum(c, maximum(b, found))
        b = minimum(b, maximum(a, found))
        a = minimum(a, found)
    return (sqrt(a) + sqrt(b) + sqrt(c) + sqrt(d) + sqrt(e)) / constant(point, 5)
