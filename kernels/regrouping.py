"""More of the vocabulary of `lanes`: moving between a grid of pixels and one of blocks.

`cpu.regrouping` supplies the wide meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .lanes import Lanes, Plane, body, constant, minimum, primitive

STRETCH = 4  # no vector of float32 has fewer lanes


@primitive
def width(like: Plane) -> int:
    """How many lanes a value has."""
    return 1


@primitive
def columns(like: Plane, col: int) -> Lanes:
    """The number of each lane's column, in the precision of `like`."""
    return constant(like, col)


@primitive
def add_pairs(first: Lanes, second: Lanes) -> Lanes:
    """Lay the lanes of both end to end, and sum them in twos."""
    return first + second


@primitive
def add_triples(first: Lanes, second: Lanes, third: Lanes) -> Lanes:
    """Lay the lanes of all three end to end, and sum them in threes."""
    return first + second + third


@primitive
def stretched(value: Lanes) -> Lanes:
    """The first lanes, each repeated `STRETCH` times.

    Of a load from column ``col // STRETCH``, that is the value for each lane's block. On a CPU,
    `col` must be the first column of a block.
    """
    return value


@body
def block_columns(blocks: Plane, col: int, side: int) -> Lanes:
    """What to `gather` from `blocks` for each lane's pixel. Lanes beyond the end take the last."""
    places = (columns(blocks, col) + constant(blocks, 0.5)) / constant(blocks, side)
    return minimum(places, constant(blocks, blocks.shape[-1] - 1))


@body
def sum_in_threes(column: Callable[..., Lanes], source: Any, col: int, lanes: int) -> Lanes:
    """Sum ``column(source, col)`` over three columns for each of so many `lanes`, from `col` on."""
    return add_triples(
        column(source, col), column(source, col + lanes), column(source, col + 2 * lanes)
    )


@body
def sum_in_fours(column: Callable[..., Lanes], source: Any, col: int, lanes: int) -> Lanes:
    """Sum ``column(source, col)`` over four columns for each of so many `lanes`, from `col` on."""
    earlier = add_pairs(column(source, col), column(source, col + lanes))
    later = add_pairs(column(source, col + 2 * lanes), column(source, col + 3 * lanes))
    return add_pairs(earlier, later)
