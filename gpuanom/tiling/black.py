"""Black that fills the ground outside a swath, in a file that has no nodata tag."""

from __future__ import annotations

from ..arrays import Array, namespace
from ..backend import Backend
from ..ops.windows import box_sums

_SQUARE = 21  # too large to be a shadow
_FRINGE = 24  # how far beyond such a square the notches of a ragged edge are followed
_BLEND = 3  # resampling mixes black into the pixels around it
_COLOURS = 3

REACH = 2 * (_SQUARE // 2) + _FRINGE + _BLEND


def without_border(plane: Array, valid: Array, resampled: bool, backend: Backend) -> Array:
    """`valid`, less the zeros in and around any square that holds no other value."""
    xp, black = backend.xp, valid & (plane == 0)
    if backend.can_skip(black):
        return valid

    def near(pixels: Array, reach: int) -> Array:
        return box_sums(backend, xp.astype(pixels, xp.float32), (2 * reach + 1,) * 2) > 0

    unlit = ~near(plane != 0, _SQUARE // 2) & near(black, _SQUARE // 2)
    border = black & near(unlit, _SQUARE // 2 + _FRINGE)
    return valid & ~(near(border, _BLEND) if resampled else border)


def without_black_spectra(pixels: Array, valid: Array, backend: Backend) -> Array:
    """`valid`, less the pixels that are zero in every band. Black is a colour, but no spectrum."""
    bands = pixels.shape[0]
    if bands <= _COLOURS:
        return valid
    unlit = pixels[bands // 2, ...] == 0
    if backend.can_skip(unlit) or backend.can_skip(unlit & (pixels[bands // 4, ...] == 0)):
        return valid  # which spares a pass over the cube
    return valid & namespace(pixels).any(pixels != 0, axis=0)
