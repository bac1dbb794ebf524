"""A 64-point FFT down the columns of a block, as two passes of eight-point DFTs.

Each pass works in place on an *octet*, eight complex rows. The forward transform takes octets
`SPREAD` and then `PACKED`, and leaves frequency ``8 a + b`` in row ``8 b + a``. The inverse takes
them in the other order, which undoes that, so nothing is ever sorted.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.tables import Tables
from .lanes import Lanes, Plane, body, broadcast, constant, load, store

SIZE = 64
OCTETS = 8
SPREAD = 8  # octet g is rows g, g + 8, ...
PACKED = 1  # octet g is rows 8 g, 8 g + 1, ...

Complex: TypeAlias = tuple[Lanes, Lanes]
Octet: TypeAlias = tuple[Complex, ...]
Block: TypeAlias = tuple[Plane, Plane]  # real and imaginary parts

FREQUENCY_OF_ROW = np.arange(SIZE).reshape(OCTETS, OCTETS).T.ravel()
_TABLES = Tables()


def twiddles(like: Array) -> Array:
    """The factors between the two passes: ``(real or imaginary, octet, place in it)``."""
    return _TABLES.table(like, _twiddles)


def _twiddles() -> np.ndarray:
    factors = np.exp(-2j * np.pi / SIZE * np.outer(np.arange(OCTETS), np.arange(OCTETS)))
    return np.stack([factors.real, factors.imag])


@body
def _plus(a: Complex, b: Complex) -> Complex:
    return a[0] + b[0], a[1] + b[1]


@body
def _minus(a: Complex, b: Complex) -> Complex:
    return a[0] - b[0], a[1] - b[1]


@body
def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@body
def _turned(a: Complex) -> Complex:
    """``-i a``"""
    return a[1], -a[0]


@body
def _dft4(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    even, odd = _plus(a, c), _plus(b, d)
    even_step, odd_step = _minus(a, c), _turned(_minus(b, d))
    return (
        _plus(even, odd),
        _plus(even_step, odd_step),
        _minus(even, odd),
        _minus(even_step, odd_step),
    )


@body
def _eighth_turned(a: Complex, root_half: Lanes) -> Complex:
    """``exp(-i pi / 4) a``"""
    return (a[0] + a[1]) * root_half, (a[1] - a[0]) * root_half


@body
def dft8(x: Octet, block: Block) -> Octet:
    """The DFT of `x`, in the precision of `block`."""
    root_half = constant(block[0], 0.7071067811865476)
    e0, e1, e2, e3 = _dft4(x[0], x[2], x[4], x[6])
    o0, o1, o2, o3 = _dft4(x[1], x[3], x[5], x[7])
    o1, o2, o3 = _eighth_turned(o1, root_half), _turned(o2), _turned(_eighth_turned(o3, root_half))
    low = _plus(e0, o0), _plus(e1, o1), _plus(e2, o2), _plus(e3, o3)
    high = _minus(e0, o0), _minus(e1, o1), _minus(e2, o2), _minus(e3, o3)
    return low + high


@body
def octet_row(octet: int, spacing: int, place: int) -> int:
    return octet * (OCTETS // spacing) + place * spacing


@body
def load_octet(block: Block, octet: int, spacing: int, col: int) -> Octet:
    def at(place: int) -> Complex:
        row = octet_row(octet, spacing, place)
        return load(block[0], row, col), load(block[1], row, col)

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def store_octet(block: Block, octet: int, spacing: int, col: int, x: Octet) -> None:
    for place in range(8):
        row = octet_row(octet, spacing, place)
        store(block[0], row, col, x[place][0])
        store(block[1], row, col, x[place][1])


@body
def load_twiddles(table: Block, octet: int) -> Octet:
    def at(place: int) -> Complex:
        return broadcast(table[0], octet, place), broadcast(table[1], octet, place)

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def product(x: Octet, y: Octet) -> Octet:
    def at(place: int) -> Complex:
        return _times(x[place], y[place])

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def total(x: Octet, y: Octet) -> Octet:
    def at(place: int) -> Complex:
        return _plus(x[place], y[place])

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def squares(x: Octet) -> Octet:
    """The squares of the real and of the imaginary parts, kept apart."""

    def at(place: int) -> Complex:
        real, imag = x[place]
        return real * real, imag * imag

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@body
def first_pass(block: Block, octet: int, spacing: int, col: int, x: Octet, factors: Octet) -> None:
    """Begin a transform of `x`. After it, a `dft8` of each octet of the other spacing ends it."""
    store_octet(block, octet, spacing, col, product(dft8(x, block), factors))


@body
def second_pass(block: Block, octet: int, spacing: int, col: int) -> Octet:
    return dft8(load_octet(block, octet, spacing, col), block)
