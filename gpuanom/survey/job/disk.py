"""Checking that the results will fit, before hours are spent on them."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...contacts.patches import shown_in
from ...errors import OutputError
from ...inputs.source import Source
from ...window import Window
from .memory import MB, in_words

_SCORE_BYTES = 4 * 4 / 3  # with overviews
_OTHER_FILES = 4 * MB
_SAMPLES = 128


def check_space(path: Path, source: Source, to_do: Sequence[Window], stored: int) -> None:
    """Scores are on the disk twice for a moment. `stored` bytes are in the journal already."""

    def needed(share: float) -> float:
        pixels = share * sum(window.size for window in to_do)
        return 2 * _SCORE_BYTES * pixels + 5 / 3 * stored + _OTHER_FILES

    free = shutil.disk_usage(path).free
    if free < needed(1) and free < (least := needed(_share_with_data(source, to_do))):
        raise OutputError(
            f"needs about {in_words(least)} of disk space, but {path.parent} has "
            f"{in_words(free)} free"
        )


def _share_with_data(source: Source, windows: Sequence[Window]) -> float:
    """From the middle pixel of some windows. Nodata takes no space."""
    chosen = np.random.default_rng(0).permutation(len(windows))[:_SAMPLES]
    middles = [
        Window(x.top + x.rows // 2, x.left + x.cols // 2, 1, 1)
        for x in (windows[i] for i in chosen)
    ]
    values = (shown_in(source, middle) for middle in middles)
    return (1 + sum(bool(np.isfinite(value).all()) for value in values)) / (1 + len(middles))
