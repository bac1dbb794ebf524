"""Distances to the nearest references: the body. Lanes are points."""

from __future__ import annotations

import math

from .elementary import any_less
from .lanes import Lanes, Plane, body, broadcast, constant, load, maximum, minimum, sqrt, where_less


@body
def _squared_distance(
    points: Plane, col: int, references: Plane, index: int, first: int, last: int
) -> Lanes:
    total = constant(points, 0)
    for axis in range(first, last):
        apart = load(points, axis, col) - broadcast(references, index, axis)
        total = total + apart * apart
    return total


@body
def mean_of_nearest(points: Plane, col: int, references: Plane, radius: Lanes) -> Lanes:
    """The five least squared distances stay sorted, in registers."""
    a = b = c = d = e = never = constant(points, math.inf)
    for index in range(references.shape[0]):
        found = _squared_distance(points, col, references, index, 2, references.shape[1])
        if not any_less(found, e):  # as most are, once a few near ones have been seen
            continue
        ground = _squared_distance(points, col, references, index, 0, 2)
        found = where_less(radius * radius, ground, found, never)
        e = minimum(e, maximum(d, found))
        d = minimum(d, maximum(c, found))
        c = minimum(c, maximum(b, found))
        b = minimum(b, maximum(a, found))
        a = minimum(a, found)
    return (sqrt(a) + sqrt(b) + sqrt(c) + sqrt(d) + sqrt(e)) / constant(points, 5)
