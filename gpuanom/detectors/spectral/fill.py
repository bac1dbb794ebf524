"""Fill with no nodata tag: one value in every band, such as -9999."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...arrays import Array, namespace
from ...backend import Backend

_FEWEST_PIXELS = 64
_LEAST_SHARE = 0.01  # of the scene; less may be bright targets that saturate every band


@dataclass(frozen=True)
class Fill:
    level: float
    ground: float  # the mean of the rest of the scene

    def is_certain(self, pixels: int, others: int, is_wild: bool) -> bool:
        """Whether so many flat pixels can only be fill. No target is darker than black."""
        is_vast_and_wild = is_wild and pixels > _LEAST_SHARE * others
        return pixels > _FEWEST_PIXELS and (self.level < 0 or is_vast_and_wild)

    def left_out_of(
        self, condense: Callable[[Array, Backend], Array], pixels: Array, backend: Backend
    ) -> Array:
        """What `condense` gives, with NaN for flat spectra that are nearer fill than ground."""
        xp, first, features = namespace(pixels), pixels[0, ...], condense(pixels, backend)
        midway = (self.level + self.ground) / 2
        suspects = first < midway if self.level < self.ground else first > midway
        if backend.can_skip(suspects):
            return features
        return xp.where(suspects & xp.all(pixels == first, axis=0), math.nan, features)
