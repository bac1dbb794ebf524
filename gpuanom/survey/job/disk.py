"""Checking that the results will fit, before hours are spent on them."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...contacts.patches import shown_in
from ...core.window import Window
from ...errors import OutputError
from ...inputs.source import Source
from ...tiling.grid import BLOCK
from .memory import MB, in_words

_SCORE_BYTES = 4
_WITH_OVERVIEWS = 4 / 3
_JOURNAL_BYTES = 0.3  # for each pixel: its share of the maxima, the rims and the histogram
_OTHER_FILES = 4 * MB
_SAMPLES = 128


def check_space(path: Path, source: Source, to_do: Sequence[Window], step: int | None) -> None:
    """`step` is the number of source pixels along a pixel of the score raster, if there is one."""

    def needed(share: float) -> float:
        raster = 0 if step is None else sum(_bytes(window, source, step) for window in to_do)
        return share * (raster + _JOURNAL_BYTES * sum(x.size for x in to_do)) + _OTHER_FILES

    free = shutil.disk_usage(path).free
    if free < needed(1) and free < (least := needed(_share_with_data(source, to_do))):
        raise OutputError(
            f"needs about {in_words(least)} of disk space, but {path.parent} has "
            f"{in_words(free)} free"
        )


def _bytes(window: Window, source: Source, step: int) -> float:
    """A tile that shares blocks with others is also kept in the journal."""
    whole_blocks = window.aligned(BLOCK).clipped(Window.whole(source.scene.shape)) == window
    copies = _WITH_OVERVIEWS + (0 if whole_blocks and step == 1 else 1)
    return _SCORE_BYTES * copies * window.size / step**2


def _share_with_data(source: Source, windows: Sequence[Window]) -> float:
    """From the middle pixel of some windows. Nodata takes no space."""
    chosen = np.random.default_rng(0).permutation(len(windows))[:_SAMPLES]
    middles = [
        Window(x.top + x.rows // 2, x.left + x.cols // 2, 1, 1)
        for x in (windows[i] for i in chosen)
    ]
    values = (shown_in(source, middle) for middle in middles)
    return (1 + sum(bool(np.isfinite(value).all()) for value in values)) / (1 + len(middles))
