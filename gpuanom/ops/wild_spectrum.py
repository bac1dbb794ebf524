"""A wavelet spectrum in which wild pixels affect only the filters that cover them.

They would otherwise set the weights, and dominate the objective whose gap stops the solver. So the
image is solved with them missing, and then their own power is put back where it reaches.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..backend import Backend
from ..core.arrays import Array, cut
from ..core.window import Window
from .local_power import totals
from .outliers import UsualRange
from .spectrum import CONTEXT, Estimator

# Bright spots in an ordinary image do no harm, and stay in the solve. These limits tell them.
_MAX_POWER_RATIO = 1.05  # of a channel's mean with the wild pixels, to its mean without
_MAX_SPREADS = 10  # from the median

_MIN_EXCESS = 1.5  # where the wild pixels multiply the power by this, they decide the spectrum


@dataclass(frozen=True)
class Power:
    """`Estimator.power` of an image, and of the image with its wild pixels missing."""

    whole: Array
    valid: Array
    tame: Array
    tame_valid: Array
    has_extremes: bool = False

    @classmethod
    def of(
        cls,
        pixels: Array,
        valid: Array,
        usual: UsualRange | None,
        estimator: Estimator,
        backend: Backend,
    ) -> Power:
        """With no `usual` range, no pixel is wild."""
        xp = backend.xp
        whole = estimator.power(pixels, valid, backend)
        if usual is None or estimator.name == "K":  # K is local, and has no weights
            return cls(whole, valid, whole, valid)
        wild = valid & usual.excludes(pixels)
        if not xp.any(wild):
            return cls(whole, valid, whole, valid)
        tame = estimator.power(pixels, valid & ~wild, backend)
        has_extremes = bool(xp.any(wild & usual.excludes(pixels, _MAX_SPREADS)))
        return cls(whole, valid, tame, valid & ~wild, has_extremes)

    def sums(self, window: Window, backend: Backend) -> np.ndarray:
        """What a window adds to the argument of `mean_power`."""

        def row(power: Array, valid: Array) -> np.ndarray:
            count = int(backend.xp.count_nonzero(cut(valid, window)))
            return np.append(totals(cut(power, window)), [count, self.has_extremes])

        whole = row(self.whole, self.valid)
        tame = whole if self.tame is self.whole else row(self.tame, self.tame_valid)
        return np.stack([whole, tame])

    def with_wild_pixels(self) -> Power:
        """The same, with the wild pixels counted as ordinary ones."""
        return Power(self.whole, self.valid, self.whole, self.valid)

    def spectrum(
        self,
        core: Window,
        means: np.ndarray,
        estimator: Estimator,
        backend: Backend,
        threads: int,
    ) -> Array:
        """`Estimator.spectrum` for `core`, from the power within `CONTEXT` of it."""
        xp = backend.xp
        around = core.grown((CONTEXT, CONTEXT)).clipped(Window.whole(self.valid.shape))
        power = cut(self.tame, around)
        valid = cut(self.tame_valid, around)
        spectrum = estimator.spectrum(power, valid, means, core.within(around), backend, threads)
        if self.tame is self.whole:
            return spectrum
        whole = cut(self.whole, core)
        reached = xp.sum(whole, axis=0) > _MIN_EXCESS * xp.sum(cut(self.tame, core), axis=0)
        reached = cut(self.valid, core) & (reached | ~cut(self.tame_valid, core))
        if not xp.any(reached):
            return spectrum
        channels = range(whole.shape[0])
        picked = xp.stack([whole[channel, ...][reached] for channel in channels])
        found = _pixel_by_pixel(picked, means, estimator, backend)
        planes = [xp.asarray(spectrum[channel, ...], copy=True) for channel in channels]
        for channel in channels:
            planes[channel][reached] = found[channel, :]
        return xp.stack(planes)


def mean_power(sums: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each channel's mean power, and whether it is that of the image without its wild pixels."""
    whole, tame = sums[:, :-2] / np.maximum(sums[:, -2:-1], 1)
    are_harmful = bool(sums[0, -1] or (whole > _MAX_POWER_RATIO * tame).any())
    return tame if are_harmful else whole, are_harmful


def _pixel_by_pixel(
    power: Array, means: np.ndarray, estimator: Estimator, backend: Backend
) -> Array:
    """The spectrum of (channels, count) powers so large that the penalty has no hold on them."""
    xp = backend.xp
    peaks = xp.max(power, axis=0)
    peaks = xp.where(peaks > 0, peaks, 1.0)
    scaled = (power / peaks)[:, None, :]  # so that the largest do not dominate the gap
    valid = xp.isfinite(scaled[0, ...])
    unpenalised = replace(estimator, strength=0.0)
    found = unpenalised.spectrum(
        scaled, valid, np.ones_like(means), Window.whole(valid.shape), backend
    )
    return found[:, 0, :] * peaks
