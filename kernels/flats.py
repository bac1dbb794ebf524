"""Boxes of equal pixels: the body. Most fail at their second pixel, so it takes single numbers."""

from __future__ import annotations

import numpy as np

from .lanes import Plane, body

Probe = tuple[int, int, int, int]  # the lattice's steps down and across; a box's rows and columns
Levels = tuple[bool, bool, float]  # whether zero counts; whether other values do; the slack


@body
def is_flat(plane: Plane, valid: Plane, top: int, left: int, probe: Probe, levels: Levels) -> bool:
    """Whether a box lies inside the plane, and has ``|x - first| <= slack |first|`` for valid x."""
    _, _, rows, cols = probe
    black, others, slack = levels
    if top + rows > plane.shape[0] or left + cols > plane.shape[1]:
        return False
    # Unsigned indices spare Numba's test for negative ones.
    first = plane[np.uint64(top), np.uint64(left)]
    tolerance = slack * abs(first)
    if not abs(plane[np.uint64(top + 1), np.uint64(left + 1)] - first) <= tolerance:
        return False
    if not (others if first else black):
        return False
    for row in range(top, top + rows):
        for col in range(left, left + cols):
            place = np.uint64(row), np.uint64(col)
            if not (abs(plane[place] - first) <= tolerance and valid[place]):
                return False
    return True


def as_arguments(
    plane: Plane, probes: tuple[Probe, ...], levels: Levels
) -> tuple[tuple[tuple[int, ...], ...], Levels]:
    """Plain tuples, with the slack in the precision of `plane`."""
    black, others, slack = levels
    return tuple(map(tuple, probes)), (bool(black), bool(others), plane.dtype.type(slack))
