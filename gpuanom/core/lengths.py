"""A target size as text, in metres or pixels. Detectors get it as numbers of pixels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..errors import InputError, OptionError
from .quantities import METRES_IN, parse_quantity

_PIXELS = dict.fromkeys(["", "px", "pix", "pixel"], 1.0)

PixelMetres: TypeAlias = Callable[[], tuple[float, float] | None]  # between rows, and columns


@dataclass(frozen=True)
class Length:
    amount: float
    in_metres: bool
    origin: str

    @classmethod
    def parse(cls, text: str, origin: str) -> Length:
        """From text such as ``2.5m``, ``2,5 m``, ``6ft``, ``49px`` or ``49``."""
        if metres := parse_quantity(text, METRES_IN):
            return cls(metres, True, origin)
        if pixels := parse_quantity(text, _PIXELS):
            return cls(pixels, False, origin)
        raise OptionError(f"give {origin} in metres (2.5m) or pixels (49px), not {text!r}")

    def pixels(self, pixel_metres: PixelMetres | None) -> tuple[float, float]:
        """How many rows, and how many columns, the length spans."""
        if not self.in_metres:
            return self.amount, self.amount
        size = f"{self.origin} is {self.amount:g}m"
        if pixel_metres is None:
            raise OptionError(
                f"{size}, but an array has no pixel size; give target_size as a number of pixels"
            )
        if (metres := pixel_metres()) is None:
            raise InputError(
                f"has no CRS to measure metres in, but {size}; give --target-size in pixels (49px)"
            )
        return self.amount / metres[0], self.amount / metres[1]


def parsed(options: dict[str, Any], origin: str = "the target size") -> dict[str, Any]:
    """A method's options, with a target size given as text read as a `Length`."""
    if isinstance(size := options.get("target_size"), str):
        return {**options, "target_size": Length.parse(size, origin)}
    return options


def in_pixels(options: dict[str, Any], pixel_metres: PixelMetres | None = None) -> dict[str, Any]:
    """`parsed` options for one image. An array has no `pixel_metres`."""
    if isinstance(size := options.get("target_size"), Length):
        return {**options, "target_size": size.pixels(pixel_metres)}
    return options
