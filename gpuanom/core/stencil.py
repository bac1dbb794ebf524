"""Symmetric stencils, which both parts of the noncausal AR-ARCH model are made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import OptionError
from .arrays import Array
from .tables import Tables
from .window import Shape

OFFSET, CENTRE, FIRST_LAG = range(3)  # places in a stencil's table
SUM, SQUARE, RATIO = range(3)  # what is made of a stencil's sum: RATIO is the pixel over it

# In a fit by moments: the most that a pixel's square counts for, over its variance; and the most
# that its neighbours' count for in the derivatives, where one wild value would stall the steps.
LARGEST_RATIO, LARGEST_PULL = 16.0, 256.0

_LARGEST_ORDER = 16


class Order(NamedTuple):
    """How far a stencil reaches. The paper's ``(p, q)`` has the columns first."""

    across: int
    down: int

    @property
    def reach(self) -> Shape:
        return self.down, self.across

    @property
    def lags(self) -> list[Shape]:
        """One ``(row, column)`` from each opposite pair of neighbours, as eq. 18 lists them."""
        return [
            (down, across)
            for down in range(self.down + 1)
            for across in range(-self.across if down else 1, self.across + 1)
        ]

    def places(self, smaller: Order) -> list[int]:
        """Where the lags of a smaller order lie among this one's."""
        return [self.lags.index(lag) for lag in smaller.lags]

    def up_to(self) -> Iterator[Order]:
        """Every order that fits inside this one."""
        return (Order(p, q) for p in range(self.across + 1) for q in range(self.down + 1))


def pair_of(value: Any) -> tuple[Any, Any] | None:
    """The items of a tuple, list or array that has two."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return (items[0], items[1]) if isinstance(items, Sequence) and len(items) == 2 else None


def checked_order(order: Any, name: str) -> Order:
    """``(p, q)``, or one number for both."""
    sides = pair_of(order) or (order, order)
    if not all(isinstance(n, Integral) and 0 <= int(n) <= _LARGEST_ORDER for n in sides):
        raise OptionError(
            f"{name} must be one or two whole numbers from 0 to {_LARGEST_ORDER}, not {order!r}"
        )
    return Order(*map(int, sides))


class Stencil(Tables):
    """``offset + centre f(t) + sum_k weights[k] (f(t + k) + f(t - k))``, over an order's lags."""

    def __init__(self, order: Order, weights: ArrayLike, centre: float, offset: float) -> None:
        self.order, self.weights = order, np.array(weights, dtype=np.float64)
        self.centre, self.offset = float(centre), float(offset)
        super().__init__(np.array([[self.offset, self.centre, *self.weights]]))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.order, self.weights, self.centre, self.offset)

    def beside(self, like: Array) -> Array:
        """The table that kernels read."""
        return self.table(like, np.asarray)

    def taps(self) -> np.ndarray:
        """The stencil as a filter, without its offset."""
        down, across = self.order.reach
        taps = np.zeros((2 * down + 1, 2 * across + 1))
        taps[down, across] = self.centre
        for (row, col), weight in zip(self.order.lags, self.weights, strict=True):
            taps[down + row, across + col] = taps[down - row, across - col] = weight
        return taps

    def output_shape(self, shape: tuple[int, ...]) -> Shape:
        """The pixels of a plane of `shape` that have all their neighbours."""
        return shape[0] - 2 * self.order.down, shape[1] - 2 * self.order.across
