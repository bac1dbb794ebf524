"""Reading spectra where they lie, by band or by pixel, since a copy would cost a pass."""

from __future__ import annotations

from ...core.arrays import Array
from ..lanes import Lanes, Plane, body, load


def as_stored(spectra: Array) -> tuple[Plane, bool]:
    """Return the spectra or their transpose, whichever has dense rows; and if those are pixels."""
    by_pixel = spectra.strides[0] < spectra.strides[1]
    return (spectra.T if by_pixel else spectra), by_pixel


@body
def load_value(stored: Plane, by_pixel: bool, band: int, pixel: int) -> Lanes:
    """Return one value. Beyond the last band or pixel it is the last, so no load needs a branch."""
    row, col = (pixel, band) if by_pixel else (band, pixel)
    return load(stored, min(row, stored.shape[0] - 1), min(col, stored.shape[1] - 1))
