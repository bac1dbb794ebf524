"""PyWavelets' filters, and where those of the undecimated transform have their centres."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..errors import OptionError

LOW, HIGH = 0, 1


@dataclass(frozen=True)
class Wavelet:
    name: str
    # Low and high pass, reversed so that correlating with them is PyWavelets' convolution.
    taps: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, wavelet: Any, *, orthogonal: bool = False) -> Wavelet:
        """From a name or a ``pywt.Wavelet``."""
        import pywt

        if isinstance(wavelet, str) and wavelet.lower() in pywt.wavelist(kind="discrete"):
            wavelet = pywt.Wavelet(wavelet.lower())
        if not isinstance(wavelet, pywt.Wavelet) or (orthogonal and not wavelet.orthogonal):
            raise OptionError(
                f"wavelet must be {'an orthogonal' if orthogonal else 'a discrete'} one of "
                f"PyWavelets, such as haar, db2 or sym4, not {getattr(wavelet, 'name', wavelet)!r}"
            )
        return cls(wavelet.name, (tuple(wavelet.dec_lo[::-1]), tuple(wavelet.dec_hi[::-1])))

    def support(self, levels: int) -> int:
        """The length of the coarsest filters."""
        return ((1 << levels) - 1) * (len(self.taps[LOW]) - 1) + 1


@cache
def centres(wavelet: Wavelet, levels: int) -> list[list[int]]:
    """For each level, the taps nearest the centres of its low and high filters' energy.

    Of two that are equally near, it is the earlier.
    """
    filters, found = [np.array(taps) for taps in wavelet.taps], []
    for level in range(levels):
        if level:
            filters = [_coarser(taps, wavelet) for taps in filters]
        middles = (np.average(np.arange(len(taps)), weights=taps**2) for taps in filters)
        found.append([math.floor(middle + 0.49) for middle in middles])
    return found


def _coarser(taps: np.ndarray, wavelet: Wavelet) -> np.ndarray:
    spread = np.zeros(2 * len(taps) - 1)
    spread[::2] = taps
    return np.convolve(spread, wavelet.taps[LOW])
