"""``score.tif``: a tiled, sparse float32 GeoTIFF in which NaN means not searched."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import OutputError
from ..tiling.grid import BLOCK
from ..window import Shape, Window
from .gdal import explained, open_dataset
from .georeference import Georeference


def write_scores(
    path: Path, shape: Shape, place: Georeference, tiles: Iterable[tuple[Window, np.ndarray]]
) -> dict[Window, int]:
    """Write the tiles, check them, and return how many pixels were searched in each."""
    searched = {}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True}
    band = {"count": 1, "dtype": "float32", "nodata": np.nan, "height": shape[0], "width": shape[1]}
    with (
        explained(OutputError, f"cannot write {path.name}"),
        open_dataset(path, "w", driver="GTiff", **band, **layout, **place.profile) as dataset,
    ):
        dataset.set_band_description(1, "score")
        for window, scores in tiles:
            if count := _searched(scores):
                dataset.write(scores, 1, window=window.ranges)
                searched[window] = count
    # GDAL can fail to write and say nothing, and a lost block would pass for nodata.
    with reading_scores(path) as read:
        if any(_searched(read(window)) != count for window, count in searched.items()):
            raise OutputError(
                f"cannot write {path.name}: it came out incomplete; is the disk full?"
            )
    return searched


@contextmanager
def reading_scores(path: Path) -> Iterator[Callable[[Window], np.ndarray]]:
    with explained(OutputError, f"cannot read back {path.name}"), open_dataset(path) as dataset:
        yield lambda window: dataset.read(1, window=window.ranges)


def _searched(scores: np.ndarray) -> int:
    return scores.size - int(np.count_nonzero(np.isnan(scores)))
