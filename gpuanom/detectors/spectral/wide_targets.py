"""A second, coarser search, for targets so wide that they lie in their own background."""

from __future__ import annotations

from collections.abc import Callable

from ...core.arrays import Array
from ...core.cells import WIDE_BLOCK, Cell, Frame, SemipCells, WideSearch
from ...ops.wide_targets import with_wide_targets
from ..protocol import Tile

_CELLS = SemipCells(Cell(1), Cell(11, 9), Cell(13, 11))  # in blocks
_MARGIN = _CELLS.variability.reach + 1
# With this, the highest score of four real backgrounds is just under the threshold.
_CALIBRATION = 1.3

MAX_SIZE = 20  # pixels; a wider target fades as it enters the ring
REACH = WIDE_BLOCK * _MARGIN + WIDE_BLOCK - 1


def raised(
    tile: Tile,
    scores: Array,
    semip: Callable[[Frame, SemipCells], Array],
    cells: SemipCells,
    threshold: float,
) -> Array:
    """Return the `scores` of the tile's core, which the finer `cells` gave, with wide targets."""
    blocks = tile.window.cells(WIDE_BLOCK)
    core = tile.core.cells(WIDE_BLOCK)
    scored = core.grown((1, 1)).clipped(blocks)
    needed = core.grown((_MARGIN, _MARGIN))
    is_at_border = needed.clipped(blocks) != needed
    reach = _CELLS.variability.reach
    frame = Frame(
        *scored.grown((reach, reach)).within(blocks),
        block=WIDE_BLOCK,
        rows_before=tile.window.top % WIDE_BLOCK,
        cols_before=tile.window.left % WIDE_BLOCK,
        copies=2 if is_at_border else 1,
    )
    search = WideSearch(
        top=tile.core.top - WIDE_BLOCK * scored.top,
        left=tile.core.left - WIDE_BLOCK * scored.left,
        rows=scored.rows,
        second_top=frame.rows if is_at_border else 0,
    )
    factor = _CALIBRATION * cells.variability.size / _CELLS.variability.size
    coarse = semip(frame, _CELLS)
    return tile.backend.run(with_wide_targets, scores, coarse, search, factor, threshold)
