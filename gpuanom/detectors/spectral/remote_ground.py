"""Ground that is too unlike the rest of a scene to share its statistics.

A strip of land in a scene of water is left out of the statistics, just as a cloud is, since it
would drown the contrasts on the water. But the water's components say little about land. So such
ground is scored with a second set of features, from statistics that include it.
"""

from __future__ import annotations

from ...backend import Backend
from ...core.arrays import Array, namespace
from ...core.cells import Cell
from ...ops.cells import cell_sums
from .features import Condense

_MIN_ENERGY = 10.0  # of a remote pixel's features, in times the scene's mean squared length
_MIN_SHARE = 0.25  # of a remote pixel's ring; with less, it is a small object on ordinary ground
_ENCLOSING_SHARE = 0.75  # of an ordinary pixel's ring


def stacked(first: Condense, second: Condense, pixels: Array, backend: Backend) -> Array:
    """Return both sets of features, one after the other."""
    return namespace(pixels).concat([first(pixels, backend), second(pixels, backend)])


def mask(features: Array, mean_energy: float, ring: Cell) -> Array:
    """Return where the pixels lie on remote ground. `features` has a margin as wide as the ring."""
    xp = namespace(features)
    energy = xp.sum(features * features, axis=0)
    is_remote = energy > _MIN_ENERGY * mean_energy
    remote = cell_sums(xp.astype(is_remote, xp.float32), ring)
    valid = cell_sums(xp.astype(energy > 0, xp.float32), ring)
    inner = slice(ring.reach, -ring.reach)
    is_among_its_like = is_remote[inner, inner] & (remote > _MIN_SHARE * valid)
    return is_among_its_like | (remote > _ENCLOSING_SHARE * valid)
