"""The settings that both forms of the cleaning loops share."""

from __future__ import annotations

import math
from typing import NamedTuple

from .arrays import Array, namespace

PINHOLE_NEIGHBOURS = 5  # of 8; the straight edge of a gap has 3


class Scaling(NamedTuple):
    """``(x - centre) / scale``. What reaches the `limit` is clipped, or else becomes NaN."""

    centre: float
    scale: float
    limit: float = math.inf
    clips: bool = False
    squares: bool = False


def flat_slack(like: Array) -> float:
    """The relative difference that resampling's rounding leaves between equal pixels."""
    return 8 * float(namespace(like).finfo(like.dtype).eps)
