"""The user's choices of what to read from a file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from ..errors import InputError, OptionError
from ..ranges import Range, band_numbers, ranges, wavelength_ranges
from ..ranges import Ranges as Ranges

Bounds: TypeAlias = tuple[float, ...]  # left, bottom, right and top

_NANOMETRES = {"n": 1.0, "u": 1e3, "µ": 1e3, "μ": 1e3, "mic": 1e3, "mil": 1e6, "mm": 1e6}
_MOST_MICROMETRES = 100  # with no unit named, smaller wavelengths cannot be nanometres


@dataclass(frozen=True)
class Reading:
    bidx: Sequence[int] | None = None
    nodata: float | None = None
    exclude_wavelengths: tuple[Range, ...] = ()  # in nanometres
    exclude_bands: tuple[Range, ...] = ()
    variable: str | None = None  # of a MATLAB file
    band_axis: int | None = None  # of a 3-D array in a MATLAB or NumPy file
    raw: bool = False  # stored values, with no palette, scale or offset, and no look for fill
    bounds: Bounds | None = None  # in the file's CRS
    picture: bool = False  # the method needs a picture, so any three bands are taken as colour

    @classmethod
    def of(
        cls,
        bidx: int | str | Sequence[int | str] | None = None,
        nodata: float | None = None,
        exclude_wavelengths: Ranges = None,
        exclude_bands: Ranges = None,
        variable: str | None = None,
        band_axis: int | None = None,
        bounds: str | Sequence[float] | None = None,
    ) -> Reading:
        """From the options as `detect`, `train` and ``spectrum`` take them."""
        bands = band_numbers(bidx)
        if not isinstance(nodata, Real | None):
            raise OptionError(f"nodata must be a number, not {nodata!r}")
        excluded = wavelength_ranges(exclude_wavelengths), ranges(exclude_bands)
        box = None if bounds is None else _bounds(bounds)
        return cls(bands or None, nodata, *excluded, variable, band_axis, bounds=box)

    def choose(self, count: int, usual: Sequence[int], wavelengths: np.ndarray | None) -> list[int]:
        """The bands asked for or else the `usual`, less exclusions. All count from 1."""
        bands = list(self.bidx or usual)
        for band in bands:
            if not 1 <= band <= count:
                raise InputError(f"has no band {band}; its bands are 1 to {count}")
        bands = [band for band in bands if not _within(band, self.exclude_bands)]
        if self.exclude_wavelengths:
            if wavelengths is None:
                raise InputError(
                    "gives no wavelengths; use --exclude-bands to name bands by number"
                )
            bands = [b for b in bands if not _within(wavelengths[b - 1], self.exclude_wavelengths)]
        if not bands:
            raise InputError("has no band left to search: all are excluded or marked bad")
        return bands


AS_IT_IS = Reading()


def _bounds(given: str | Sequence[float]) -> Bounds:
    """Four numbers, or text in either of the forms that ``rio`` takes."""
    words = given.strip(" []").replace(",", " ").split() if isinstance(given, str) else given
    try:
        left, bottom, right, top = map(float, words)
    except (TypeError, ValueError):
        left = bottom = right = top = math.nan
    if not (0 < right - left < math.inf and 0 < top - bottom < math.inf):
        raise OptionError(f'give the bounds as "left bottom right top", not {given!r}')
    return left, bottom, right, top


def in_nanometres(wavelengths: np.ndarray, unit: str) -> np.ndarray | None:
    """None if the unit is not a length that spectrometers use."""
    unit = unit.strip().lower()
    if unit in ("", "unknown"):
        unit = "um" if wavelengths.max() < _MOST_MICROMETRES else "nm"
    factors = (factor for start, factor in _NANOMETRES.items() if unit.startswith(start))
    factor = next(factors, None)
    return None if factor is None else np.round(wavelengths * factor, 6)


def _within(value: float, spans: Iterable[Range]) -> bool:
    return any(low <= value <= high for low, high in spans)
