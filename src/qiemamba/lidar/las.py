"""LAS, LAZ and COPC files: where they lie, and their points in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pyproj
from affine import Affine

from qiemamba.errors import InputError, reading
from qiemamba.formats.source import Source
from qiemamba.formats.units import height_factor
from qiemamba.geo.grid import Grid, Tile
from qiemamba.progress import note

GROUND, WATER, LOW_NOISE, HIGH_NOISE = 2, 9, 7, 18
VERTICAL_CRS_KEY, VERTICAL_UNIT_KEY = 4096, 4099
EPSG_UNITS = {9001: "m", 9002: "ft", 9003: "us-ft"}
CHUNK_POINTS = 1_000_000
MOST_POINTS_A_BYTE = 100  # far beyond what LAZ achieves


@dataclass(frozen=True)
class Cloud(Tile):
    """A point cloud. Its grid is one pixel that spans its bounds."""

    z_factor: float
    starts_at_zero: bool

    def points(self) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield x, y, z in metres, and which points are ground, without noise."""
        with reading(self.name, "a point cloud"), laspy.open(self.name) as reader:
            for chunk in reader.chunk_iterator(CHUNK_POINTS):
                kind = np.asarray(chunk.classification)
                keep = (
                    (kind != LOW_NOISE) & (kind != HIGH_NOISE) & (np.asarray(chunk.withheld) == 0)
                )
                z = np.asarray(chunk.z) * self.z_factor
                ground = (kind == GROUND) | (kind == WATER)
                if self.starts_at_zero:  # heights that are already above ground stay so
                    ground |= (kind <= 1) & (np.abs(z) < 0.1)
                columns = np.asarray(chunk.x), np.asarray(chunk.y), z, ground
                yield columns if keep.all() else tuple(column[keep] for column in columns)


def open_cloud(path: Path, source: Source, scene_crs: str | None) -> Cloud:
    with reading(path, "a point cloud"), laspy.open(path, read_evlrs=True) as reader:
        header = reader.header
        _check_size(path, header)
        declared = header.parse_crs()
        if not source.crs and declared is None:
            note("A point cloud has no CRS; took it to share the cube's.")
        crs = source.crs or (declared.to_wkt() if declared else scene_crs)
        factor = height_factor(str(path), crs, source.z_unit or _unit_from_geokeys(header))
        (left, bottom, low), (right, top, _) = header.mins, header.maxs
        bounds = Affine(max(right - left, 1e-9), 0, left, 0, min(bottom - top, -1e-9), top)
        return Cloud(str(path), Grid(1, 1, bounds, crs, placed=True), factor, bool(abs(low) < 1))


def _check_size(path: Path, header: Any) -> None:
    found = path.stat().st_size
    each = 1 / MOST_POINTS_A_BYTE if header.are_points_compressed else header.point_format.size
    expected = header.offset_to_point_data + int(header.point_count * each)
    if found < expected:
        raise InputError(
            f"{path} is cut short: {header.point_count} points need at least {expected} bytes, "
            f"and it has {found}. Copy the file again."
        )


def _unit_from_geokeys(header: Any) -> str | float | None:
    records = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for record in records for key in record.geo_keys}
    if keys.get(VERTICAL_UNIT_KEY) in EPSG_UNITS:
        return EPSG_UNITS[keys[VERTICAL_UNIT_KEY]]
    if str(keys.get(VERTICAL_CRS_KEY)) in pyproj.get_codes("EPSG", "VERTICAL_CRS"):
        return pyproj.CRS.from_epsg(keys[VERTICAL_CRS_KEY]).axis_info[0].unit_conversion_factor
    return None
