"""The layers of an undecimated wavelet transform, with no wrap-around and no padding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend import Backend, hot_loop
from ..core.arrays import Array, cut, namespace
from ..core.tables import Tables
from ..core.window import Window
from ..errors import OptionError
from .wavelets import HIGH, LOW, Wavelet, centres, filter_tables

_WIDEST_MARGIN = 512


def _examples(upload: Callable[[np.ndarray], Array]) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    yield upload(rng.random((17, 75))), Tables(rng.standard_normal((2, 4))), 2


@hot_loop("stencils", _examples)
def subbands(plane: Array, filters: Tables, spacing: int) -> Array:
    """One level: the smooth, horizontal, vertical and diagonal bands, in PyWavelets' order.

    `filters` has the low-pass taps above the high-pass ones, which lie `spacing` apart.
    """
    taps = filters.table(plane, np.asarray)

    def along(values: Array, band: int, axis: int) -> Array:
        count = values.shape[axis] - (taps.shape[1] - 1) * spacing
        spans = (slice(n * spacing, n * spacing + count) for n in range(taps.shape[1]))
        parts = (values[span, :] if axis == 0 else values[:, span] for span in spans)
        total = next(parts) * taps[band, 0]
        for index, part in enumerate(parts, 1):
            total += part * taps[band, index]
        return total

    halves = along(plane, LOW, 0), along(plane, HIGH, 0)
    bands = [along(half, band, 1) for band in (LOW, HIGH) for half in halves]
    return namespace(plane).stack(bands)


@dataclass(frozen=True)
class WaveletLayers:
    """Level by level the horizontal, vertical and diagonal details, and then the smooth band.

    Each is shifted so that its filter's energy is centred within half a pixel of its own.
    """

    wavelet: Wavelet
    levels: int
    merged: bool  # horizontal and vertical details are summed, as in eq. 37

    def __post_init__(self) -> None:
        if (span := self.wavelet.support(self.levels)) > 2 * _WIDEST_MARGIN + 1:
            raise OptionError(
                f"{self.levels} levels of {self.wavelet.name} span {span} pixels; use fewer levels"
            )

    def __len__(self) -> int:
        return (2 if self.merged else 3) * self.levels + 1

    @property
    def margin(self) -> int:
        """How far from a pixel its layers look."""
        return max(
            max(lead, self.wavelet.support(level) - 1 - lead)
            for level, leads in enumerate(centres(self.wavelet, self.levels), 1)
            for lead in leads
        )

    def of(self, plane: Array, backend: Backend) -> Iterator[Array]:
        """The layers of `plane`, each smaller by the margin on every side."""
        margin = self.margin
        shape = plane.shape[0] - 2 * margin, plane.shape[1] - 2 * margin

        def placed(band: Array, down: int, across: int) -> Array:
            return cut(band, Window(margin - down, margin - across, *shape))

        for level, (low, high) in enumerate(centres(self.wavelet, self.levels)):
            bands = backend.run(subbands, plane, filter_tables(self.wavelet), 2**level)
            plane = bands[0, ...]
            details = placed(bands[1, ...], high, low), placed(bands[2, ...], low, high)
            yield from [details[0] + details[1]] if self.merged else details
            yield placed(bands[3, ...], high, high)
        yield placed(plane, low, low)
