"""Counting the pixels that were searched, and the valid ones that were not, by cause."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, cut, namespace, to_host
from ..detectors.account import Unsearched
from ..detectors.protocol import Tile

CAUSES = tuple(Unsearched)


def no_counts() -> np.ndarray:
    """Counts have the searched pixels first, and then the unsearched ones of each of `CAUSES`."""
    return np.zeros(1 + len(CAUSES), np.int64)


@dataclass(frozen=True)
class TileCount:
    """The counts of one tile. They stay on its device until asked for, so that it need not wait."""

    causes: tuple[Unsearched, ...]
    # Source pixels that are present, and searched; then each cause's pixels on the detector's grid.
    numbers: Array

    @classmethod
    def of(cls, tile: Tile, unsearched: Array, present: Array, searched: Array) -> TileCount:
        """Count from masks. `unsearched` covers the tile's core, and the others source pixels."""
        xp = namespace(unsearched)
        numbers = [xp.count_nonzero(present), xp.count_nonzero(searched)]
        causes = []
        if not tile.backend.can_skip(unsearched):
            unexplained = unsearched
            for cause, core, pixels in tile.notes:
                explained = unexplained & cut(pixels, tile.core.within(core), False)
                unexplained = unexplained & ~explained
                causes.append(cause)
                numbers.append(xp.count_nonzero(explained))
            causes.append(Unsearched.ISOLATED)
            numbers.append(xp.count_nonzero(unexplained & cut(tile.valid, tile.local_core)))
        return cls(tuple(causes), xp.stack([xp.asarray(number) for number in numbers]))

    def counts(self) -> np.ndarray:
        """In source pixels, which are shared out among the causes if the tile was resampled."""
        present, searched, *by_cause = to_host(self.numbers).tolist()
        counts = no_counts()
        counts[0] = searched
        left = max(present - searched, 0)
        unshared = sum(by_cause)
        for cause, number in zip(self.causes, by_cause, strict=True):
            share = left * number // unshared if number else 0
            counts[1 + CAUSES.index(cause)] += share
            left -= share
            unshared -= number
        counts[1 + CAUSES.index(Unsearched.ISOLATED)] += left
        return counts
