"""Boxes of equal pixels on the CPU: along each row of sites, past the cells that have one."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from ...core.window import Window
from ..flats import Levels, Probe, as_arguments, is_flat
from ..lanes import Plane
from .target import kernel


@kernel()
def _find_flats(
    plane: Plane, valid: Plane, probes: tuple[Probe, ...], side: int, levels: Levels, found: Array
) -> None:
    for index in range(len(probes)):
        probe = probes[index]
        sites_across = side // probe[1]
        for top in range(0, plane.shape[0], probe[0]):
            cells = found[index, top // side]
            for cell in range(len(cells)):
                if cells[cell]:
                    continue
                for site in range(sites_across):
                    if is_flat(plane, valid, top, cell * side + site * probe[1], probe, levels):
                        cells[cell] = 1
                        break


def flat_cells(
    plane: Array, valid: Array, probes: tuple[Probe, ...], side: int, levels: Levels
) -> Array:
    found = np.zeros((len(probes), *Window.whole(plane.shape).cells(side).shape), plane.dtype)
    plain_probes, levels = as_arguments(plane, probes, levels)
    _find_flats(plane, valid, plain_probes, side, levels, found)
    return found
