"""The locally stationary wavelet (LSW) model of Eckley, Nason and Treloar (2010).

Channel ``d * levels + j - 1`` is level j, finest first, in direction d: PyWavelets' cH, cV, cD.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..arrays import Array, beside, empty, full, namespace
from ..checks import whole_number
from .wavelets import HIGH, LOW, Wavelet, centres

MOST_LEVELS = 14
BOUNDARIES = ("symmetric", "periodic")

DIRECTIONS = {"cH": (HIGH, LOW), "cV": (LOW, HIGH), "cD": (HIGH, HIGH)}  # filters down and across

_PIXELS_IN_CACHE = 1 << 15


@dataclass(frozen=True)
class Basis:
    """The undecimated filters of an orthogonal wavelet, each of unit norm."""

    wavelet: Wavelet
    levels: int

    @classmethod
    def of(cls, wavelet: object, levels: object) -> Basis:
        count = whole_number(levels, "levels", 1, MOST_LEVELS)
        return _basis(Wavelet.of(wavelet, orthogonal=True), count)

    @property
    def channels(self) -> int:
        return len(DIRECTIONS) * self.levels

    @property
    def names(self) -> list[str]:
        return [f"{name}{level + 1}" for name in DIRECTIONS for level in range(self.levels)]

    @property
    def support(self) -> int:
        return self.wavelet.support(self.levels)

    @cached_property
    def matrix(self) -> np.ndarray:
        """A: the inner products of the channels' autocorrelations."""
        filters = list(itertools.product((LOW, HIGH), range(self.levels)))
        products = np.empty((len(filters), len(filters)))
        for a, b in itertools.combinations_with_replacement(range(len(filters)), 2):
            products[a, b] = products[b, a] = self._product(filters[a], filters[b])
        kinds = np.array(list(DIRECTIONS.values())).T
        down, across = (kinds[:, :, None] * self.levels + np.arange(self.levels)).reshape(2, -1)
        matrix: np.ndarray = products[np.ix_(down, down)] * products[np.ix_(across, across)]
        matrix.flags.writeable = False
        return matrix

    def _product(self, *filters: tuple[int, int]) -> float:
        """The middle of the convolution of two autocorrelations, which are never built.

        Later levels touch only even lags, so the odd ones are dropped after each.
        """
        autocorrelations = [np.correlate(taps, taps, "full") for taps in self.wavelet.taps]
        lags = np.ones(1)
        for level in range(max(last for _, last in filters) + 1):
            for kind, last in filters:
                if level <= last:
                    lags = np.convolve(lags, autocorrelations[kind if level == last else LOW])
            lags = lags[len(lags) // 2 % 2 :: 2]
        return float(lags[len(lags) // 2])

    def anchor(self, level: int, kind: int, centred: bool) -> int:
        """The tap that lies on a coefficient's own pixel. Off centre, it is R's LS2W's."""
        if centred:
            return centres(self.wavelet, self.levels)[level][kind]
        return (len(self.wavelet.taps[HIGH]) - 2) << level if kind == HIGH else 0


_basis = lru_cache(maxsize=16)(Basis)


def periodogram(image: Array, basis: Basis, boundary: str, centred: bool = True) -> Array:
    """The squared coefficients, ``(channels, rows, cols)``."""
    xp, (rows, cols), mirror = namespace(image), image.shape, boundary == "symmetric"
    anchors = [
        [basis.anchor(n, kind, centred) for kind in (LOW, HIGH)] for n in range(basis.levels)
    ]
    before = max(map(max, anchors))
    after = max(basis.wavelet.support(n + 1) - 1 - min(pair) for n, pair in enumerate(anchors))
    if mirror:
        image = xp.take(image, beside(image, _extended(cols, -before, cols + after, True)), axis=1)
    step = rows
    if isinstance(image, np.ndarray):
        step = max(_PIXELS_IN_CACHE // cols, 4 * (before + after))
    out = empty((basis.channels, rows, cols), image)
    for top in range(0, rows, step):
        bottom = min(top + step, rows)
        index = _extended(rows, top - before, bottom + after, mirror)
        strip = xp.take(image, beside(image, index), axis=0)
        for channel, level, (down, across), values in _coefficients(strip, basis):
            values *= values
            first = before - anchors[level][down], before * mirror - anchors[level][across]
            for to_rows, from_rows in _wrapped(first[0], top, bottom, values.shape[0]):
                for to_cols, from_cols in _wrapped(first[1], 0, cols, values.shape[1]):
                    out[channel, to_rows, to_cols] = values[from_rows, from_cols]
    return out


def _extended(length: int, start: int, stop: int, mirror: bool) -> np.ndarray:
    """Indices into an axis that reflects or wraps. They stop at a period, which can wrap."""
    period = 2 * length if mirror else length
    index = np.arange(start, min(stop, start + period)) % period
    return np.minimum(index, 2 * length - 1 - index)


def _wrapped(first: int, start: int, stop: int, period: int) -> Iterator[tuple[slice, slice]]:
    """The runs that fill ``start:stop`` from a periodic axis, read from `first` on."""
    first %= period
    seam = min(start + period - first, stop)
    yield slice(start, seam), slice(first, first + seam - start)
    if seam < stop:
        yield slice(seam, stop), slice(0, stop - seam)


def _coefficients(image: Array, basis: Basis) -> Iterator[tuple[int, int, tuple[int, int], Array]]:
    """The periodic transform, with each coefficient at its filter's first tap."""
    for level in range(basis.levels):
        split = [_split(half, basis, 2**level, 1) for half in _split(image, basis, 2**level, 0)]
        for direction, (down, across) in enumerate(DIRECTIONS.values()):
            yield direction * basis.levels + level, level, (down, across), split[down][across]
        image = split[LOW][LOW]


def _split(image: Array, basis: Basis, step: int, axis: int) -> list[Array]:
    """Low and high pass. Unlike `subbands`, they wrap, so no level is too coarse for an image.

    They act on differences, so that a constant gives exactly no detail.
    """
    low_taps, high_taps = basis.wavelet.taps[LOW], basis.wavelet.taps[HIGH]
    low, high = round(math.fsum(low_taps), 10) * image, None
    if leak := round(math.fsum(high_taps), 10):  # only an approximate wavelet has one
        high = leak * image
    for tap in range(1, len(low_taps)):
        change = _advanced(image, tap * step, axis)
        change -= image
        low += low_taps[tap] * change
        change *= high_taps[tap]
        if high is not None:
            change += high
        high = change
    return [low, high]


def _advanced(image: Array, shift: int, axis: int) -> Array:
    """``roll(image, -shift, axis)``, with less overhead."""
    at = shift % image.shape[axis]
    parts = (image[:, at:], image[:, :at]) if axis else (image[at:, :], image[:at, :])
    return namespace(image).concat(parts, axis=axis)


def synthesis(weighted_noise: Array, basis: Basis) -> Array:
    """The periodic sum of every centred wavelet, each times its value of `weighted_noise`."""
    xp = namespace(weighted_noise)

    def spread(values: Array, kind: int, step: int, axis: int) -> Array:
        taps = enumerate(basis.wavelet.taps[kind])
        return sum(weight * xp.roll(values, tap * step, axis=axis) for tap, weight in taps)

    image = full(weighted_noise.shape[1:], 0, weighted_noise)
    for level in reversed(range(basis.levels)):
        parts = {(LOW, LOW): image}
        for direction, kinds in enumerate(DIRECTIONS.values()):
            shift = tuple(-basis.anchor(level, kind, centred=True) for kind in kinds)
            values = weighted_noise[direction * basis.levels + level, ...]
            parts[kinds] = xp.roll(values, shift, axis=(0, 1))
        image = sum(
            spread(spread(values, down, 2**level, 0), across, 2**level, 1)
            for (down, across), values in parts.items()
        )
    return image
