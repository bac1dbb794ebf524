"""Sums over many spectra on the CPU: a few pixels at a time, staged in the nearest cache."""

from __future__ import annotations

from ...arrays import Array, empty
from ...tables import Tables
from ..lanes import Plane, constant, store_inside
from ..spectra import Job, by_band, plan, project_pixel, squared_distance
from .memory import scratch, with_registers
from .scatter import scatter_about as scatter_about
from .staging import as_stored, rounded_up, stage
from .target import kernel, with_dense_rows
from .vectors import lane_count


@kernel()
def _squared_distances(stored: Plane, by_pixel: bool, centre: Plane, out: Plane) -> None:
    lanes = lane_count(out)
    square, tile = scratch(out, lanes, lanes), scratch(out, rounded_up(centre.size, lanes), lanes)
    for col in range(0, out.shape[1], lanes):
        stage(stored, by_pixel, 0, col, square, tile)
        store_inside(out, 0, col, squared_distance(tile, 0, centre))


@kernel(registers=2)
def _project(
    stored: Plane, by_pixel: bool, table: Plane, job: Job, limit: float, out: Plane
) -> None:
    lanes, stored = lane_count(out), with_registers(stored, 1)
    side = lane_count(stored)
    square, tile = scratch(stored, side, side), scratch(out, rounded_up(len(table), side), lanes)
    staged = with_registers(tile, 1)
    for col in range(0, out.shape[1], lanes):
        stage(stored, by_pixel, 0, col, square, staged)
        project_pixel(tile, 0, table, job, constant(out, limit), out, col)


def squared_distances(spectra: Array, centre: Array) -> Array:
    out = empty((1, spectra.shape[1]), spectra)
    _squared_distances(*as_stored(spectra), with_dense_rows(centre[None]), out)
    return out[0]


def project(spectra: Array, tables: Tables, limit: float, summed: bool) -> Array:
    job = plan(tables, summed)
    out = empty((1 if summed else job.features, spectra.shape[1]), spectra)
    _project(*as_stored(spectra), tables.table(spectra, by_band), job, float(limit), out)
    return out
