"""Black areas in a sonar image: dark, too long to be shadows, and with no speckle of their own.

Borders and the water column are black. Seabed that is only dim is not, since it shows speckle once
it is divided by its own mean.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, cut, namespace
from ...core.window import Window
from ..layer import Layer

BLACK = 0.1371  # of the level

_RUN = 81  # four targets, which is longer than any shadow worth keeping
_FRINGE = 30  # how far dark pixels are followed from a run: enough to reach the tip of a wedge
_HOP = 5  # in steps of this length, which cross noise but not the seabed before a shadow
_BLEND = 2  # resampling and JPEG mix black into the pixels around it

RUN_REACH = _RUN // 2
MARGIN_REACH = _FRINGE + _BLEND

# The noise that compression leaves in black is a few counts, and often zero.
_MAX_ZERO_SHARE = 0.1
_MAX_NOISE_COUNTS = 8
_MIN_CELL_PIXELS = 16
_MAX_SHARE_OF_ONE_VALUE = 0.5

# Evenness is the squared mean of the roots over the mean. It is 1 in a flat area, 0.93 in Rayleigh
# speckle, and 0.79 in the roughest speckle, which is exponential.
_MIN_EVENNESS = 0.74

# Speckle differs from a pixel this far along the row, even in an image that was enlarged.
GRAIN = 2
_MIN_CHANGE = 1e-3  # a smaller share of a value is rounding


def black_areas(layer: Layer, level: Array | float = 1.0) -> Array | None:
    """Black that cannot be shadow, with the dark pixels that fringe it, or None if there is none.

    The fringe must join the black, so that the shadow of an object near a border is searched.
    `level` is the brightness of the seabed: one number, or one for each pixel.
    """
    over_black = layer.values - BLACK * level * (1.0 if layer.is_full else layer.weight)
    black = (layer.sums(over_black, (_RUN, 1)) < 0) | (layer.sums(over_black, (1, _RUN)) < 0)
    # A GPU waits for this answer too, because the work would cost it more than the wait.
    if not namespace(black).any(black):
        return None

    is_dark = over_black < 0  # which no missing pixel is
    is_valid = layer.weight > 0
    frontier = black & is_valid
    for _ in range(_FRINGE // _HOP):
        frontier = _dilated(frontier, _HOP) & is_dark & ~black
        if layer.backend.can_skip(frontier):
            break
        black |= frontier
    return _dilated(black & is_valid, _BLEND)


def _dilated(mask: Array, radius: int) -> Array:
    """The pixels within `radius` of the mask, down and across. Each shift can double the reach."""
    xp = namespace(mask)
    reached = 0
    while reached < radius:
        shift = min(reached + 1, radius - reached)
        wider = xp.asarray(mask, copy=True)
        wider[:, shift:] |= mask[:, :-shift]
        wider[:, :-shift] |= mask[:, shift:]
        mask = xp.asarray(wider, copy=True)
        mask[shift:, :] |= wider[:-shift, :]
        mask[:-shift, :] |= wider[shift:, :]
        reached += shift
    return mask


def is_even(mean: Array, mean_root: Array) -> Array:
    """Whether each area could be all speckle, and is not partly black. It is a cheap first test.

    The arguments are the means, over each area, of the amplitude and of its square root.
    """
    return mean_root * mean_root > _MIN_EVENNESS * mean


def has_grain(values: Array, share: Callable[[Array], Array]) -> Array:
    """Whether each area changes from pixel to pixel and is seldom zero, as speckle of any level is.

    `share` takes a mask of the pixels to the share of each area that it covers.
    """
    shifted = cut(values, Window(0, GRAIN, *values.shape))
    changes = namespace(values).abs(values - shifted) > _MIN_CHANGE * values
    is_varied = share(changes & (values > 0)) > 1 - _MAX_SHARE_OF_ONE_VALUE
    return is_varied & (share(values > 0) > 1 - _MAX_ZERO_SHARE)


def cells_with_signal(cells: np.ndarray) -> np.ndarray:
    """Which rows of stored values are neither mostly flat nor noisy black. NaN marks nodata."""
    ordered = np.sort(cells, axis=1)
    present = np.count_nonzero(~np.isnan(ordered), axis=1)
    distinct = 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
    middle = np.take_along_axis(ordered, present[:, None] // 2, axis=1)
    is_flat = np.count_nonzero(ordered == middle, axis=1) > _MAX_SHARE_OF_ONE_VALUE * present
    has_zeros = np.count_nonzero(ordered == 0, axis=1) > _MAX_ZERO_SHARE * present
    is_noise = has_zeros & (distinct <= _MAX_NOISE_COUNTS)
    return np.asarray((present >= _MIN_CELL_PIXELS) & ~is_flat & ~is_noise)
