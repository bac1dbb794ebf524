"""Lengths in metres or pixels."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, OptionError
from ..io.georeference import Georeference
from ..window import Shape


@dataclass(frozen=True)
class Length:
    amount: float
    in_metres: bool

    @classmethod
    def parse(cls, text: str) -> Length:
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(m|px|)\s*", text)
        if not match or not float(match[1]):
            raise OptionError(
                f"give the target size in metres (2.5m) or pixels (49px), not {text!r}"
            )
        return cls(float(match[1]), match[2] == "m")

    def pixels(self, place: Georeference, shape: Shape) -> tuple[float, float]:
        """How many rows, and how many columns, the length spans."""
        if not self.in_metres:
            return self.amount, self.amount
        metres = place.pixel_metres(shape)
        if metres is None:
            raise InputError(
                "has no CRS to measure metres in; give the target size in pixels (49px)"
            )
        return self.amount / metres[0], self.amount / metres[1]


def parsed(options: dict[str, Any]) -> dict[str, Any]:
    """A method's options, with a target size given as text read as a `Length`."""
    size = options.get("target_size")
    return {**options, "target_size": Length.parse(size)} if isinstance(size, str) else options


def in_pixels(options: dict[str, Any], place: Georeference, shape: Shape) -> dict[str, Any]:
    size = options.get("target_size")
    return (
        {**options, "target_size": size.pixels(place, shape)}
        if isinstance(size, Length)
        else options
    )
