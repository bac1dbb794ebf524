"""What the `sonar` method looks for: a highlight with a shadow behind it."""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np

from ..ops.subspace import principal_chips
from ..tables import FilterBank

CHIP = 17  # odd, so that a turned chip keeps its centre
_HIGHLIGHT_TO_CENTRE = 4
DIRECTIONS = 3  # kept from the chips' span

# The median noncausal AR fit to real seabed, made symmetric.
_QUADRANT = np.array([[1.0, -0.217, 0.059], [-0.217, 0.039, -0.024], [0.059, -0.024, -0.006]])
AR_STENCIL = FilterBank(_QUADRANT[np.ix_([2, 1, 0, 1, 2], [2, 1, 0, 1, 2])])

RIGHT, UP, LEFT, DOWN = range(4)  # where the shadow falls, in quarter turns


@cache
def drawn_look(turn: int) -> FilterBank:
    """The subspace as seen from one direction."""
    return FilterBank(np.rot90(principal_chips(_drawn_chips(), DIRECTIONS), turn, axes=(1, 2)))


def _drawn_chips() -> np.ndarray:
    """AR residuals of idealised objects, with the shadow to the right."""
    reach = CHIP // 2 + AR_STENCIL.anchor[0]
    y, x = np.ogrid[
        -reach : reach + 1, _HIGHLIGHT_TO_CENTRE - reach : _HIGHLIGHT_TO_CENTRE + reach + 1
    ]
    objects = [
        np.exp(-(y**2) / (2 * breadth**2))
        * (highlight * np.exp(-(x**2) / 2.88) - ((x >= 3) & (x < 3 + shadow)))
        for breadth, shadow, highlight in product((1, 1.5, 2.5, 4), (4, 8, 16), (0.5, 1, 2))
    ]
    patches = np.lib.stride_tricks.sliding_window_view(objects, AR_STENCIL.shape, axis=(1, 2))
    return np.asarray(np.einsum("nijkl,kl->nij", patches, AR_STENCIL.filters[0]))
