"""Where a raster's pixels are on the ground."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import transform, warp
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from ..window import Shape
from .gdal import GDAL_ERRORS

_LONLAT, _GEOCENTRIC = "EPSG:4326", "EPSG:4978"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Georeference:
    crs: CRS | None
    placement: Any  # an affine transform, a list of ground control points, or None

    @classmethod
    def of(cls, dataset: Any) -> Georeference:
        points, points_crs = dataset.gcps
        if not dataset.transform.is_identity:
            return cls(dataset.crs, dataset.transform)
        if len(points) < 3:
            return cls(None, None)
        place = cls(points_crs, _unwrapped(points, points_crs))
        try:
            place.xy(np.zeros(1), np.zeros(1))
        except GDAL_ERRORS:
            log.warning("%s: its control points do not place it, and are left out", dataset.name)
            return cls(None, None)
        return place

    @property
    def is_on_earth(self) -> bool:
        return bool(self.crs) and not self.crs.wkt.startswith(("LOCAL_CS", "ENGCRS"))  # type: ignore[union-attr]

    @property
    def profile(self) -> dict[str, Any]:
        """What gives a new raster the same place."""
        if isinstance(self.placement, list):
            return {"gcps": self.placement, "crs": self.crs or CRS()}
        return {"transform": self.placement, "crs": self.crs}

    def xy(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """``(2, n)`` pixel centres in the CRS, or in pixels from the corner if there is none."""
        if self.placement is None or not len(rows):
            return np.array([cols + 0.5, rows + 0.5])
        return np.array(transform.xy(self.placement, rows, cols), dtype=np.float64)

    def rowcol(self, xy: np.ndarray) -> np.ndarray:
        """``(2, n)`` rows and columns from the raster's corner, as fractions."""
        if self.placement is None or not xy.shape[1]:
            return xy[::-1]
        return np.array(transform.rowcol(self.placement, *xy, op=np.positive), dtype=np.float64)

    def lonlat(self, xy: np.ndarray) -> np.ndarray:
        """WGS84 ``(2, n)``, NaN for a point that has no place on Earth."""
        lonlat = self._projected(xy, _LONLAT)[:2]
        beyond = np.abs(lonlat[0]) > 180
        lonlat[0, beyond] = (lonlat[0, beyond] + 180) % 360 - 180
        return np.where(np.abs(lonlat[1]) <= 90, lonlat, np.nan)

    def pixel_metres(self, shape: Shape) -> tuple[float, float] | None:
        """The ground distance between rows, and between columns, in the middle of the raster."""
        steps = self.ground_steps(np.array([shape[0] // 2]), np.array([shape[1] // 2]))
        down, across = np.linalg.norm(steps[0], axis=1).tolist()
        return (down, across) if down > 0 and across > 0 else None

    def ground_steps(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """``(n, 2, 3)``: a step down and a step across from each pixel, in metres, or NaN."""
        if not self.crs:
            return np.full((len(rows), 2, 3), np.nan)
        xy = self.xy(np.r_[rows, rows + 1, rows], np.r_[cols, cols, cols + 1])
        if self.is_on_earth:
            points = self._projected(xy, _GEOCENTRIC)
        else:
            points = np.vstack([xy * self.crs.units_factor[1], np.zeros(xy.shape[1])])
        points = points.reshape(3, 3, len(rows)).T
        return np.asarray(points[:, 1:] - points[:, :1])

    def _projected(self, xy: np.ndarray, crs: str) -> np.ndarray:
        return (
            reprojected(xy, self.crs, crs)
            if self.is_on_earth
            else np.full((3, xy.shape[1]), np.nan)
        )


def _unwrapped(points: list[Any], crs: CRS | None) -> list[Any]:
    """Longitudes on both sides of the antimeridian, counted on past 180 so that they fit."""
    longitudes = np.array([point.x for point in points])
    if not (crs and crs.is_geographic and np.ptp(longitudes % 360) < 180 < np.ptp(longitudes)):
        return points
    return [GroundControlPoint(**point.asdict() | {"x": point.x % 360}) for point in points]


def reprojected(xy: np.ndarray, source: CRS | str | None, target: CRS | str | None) -> np.ndarray:
    """``(3, n)`` points in another CRS, NaN for those that have no place in it."""
    count = xy.shape[1]
    try:
        points = np.array(warp.transform(source, target, *xy, np.zeros(count))).reshape(3, count)
        return np.where(np.isfinite(points), points, np.nan)
    except GDAL_ERRORS:
        if count == 1:
            return np.full((3, 1), np.nan)
    # One such point fails them all.
    return np.hstack([reprojected(half, source, target) for half in np.array_split(xy, 2, axis=1)])
