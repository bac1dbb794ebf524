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
    xp, (rows, cols) = namespace(image), image.shape
    margin = 0
    if boundary == "symmetric":
        margin = basis.support - 1
        for axis in (0, 1):
            image = xp.take(image, beside(image, _mirrored(image.shape[axis], margin)), axis=axis)
    out = empty((basis.channels, rows, cols), image)
    for channel, level, kinds, values in _coefficients(image, basis):
        down, across = (basis.anchor(level, kind, centred) - margin for kind in kinds)
        values = xp.roll(values, (down, across), axis=(0, 1))[:rows, :cols]
        out[channel, ...] = values * values
    return out


def _mirrored(length: int, margin: int) -> np.ndarray:
    """Indices that reflect an axis by `margin` each way. They stop at a period, which can wrap."""
    index = np.arange(-margin, min(length + margin, 2 * length - margin)) % (2 * length)
    return np.minimum(index, 2 * length - 1 - index)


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
    passes = [round(math.fsum(taps), 10) * image for taps in basis.wavelet.taps]
    for tap in range(1, len(basis.wavelet.taps[LOW])):
        change = namespace(image).roll(image, -tap * step, axis=axis) - image
        for kind in (LOW, HIGH):
            passes[kind] += basis.wavelet.taps[kind][tap] * change
    return passes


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
