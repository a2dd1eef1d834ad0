"""What a LAS header says of its CRS and of the unit of its heights."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import laspy
import numpy as np
import pyproj
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj.exceptions import CRSError
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from qiemamba.errors import InputError
from qiemamba.geo.crs import usable_crs

LINEAR_UNIT_KEY, VERTICAL_CRS_KEY, VERTICAL_UNIT_KEY = 3076, 4096, 4099
METRE = 9001
DIRECTORY_TAG, NUMBERS_TAG, TEXTS_TAG = 34735, 34736, 34737  # in LAS as in TIFF
PIXEL_TAGS = (256, 257, 262, 273, 279)  # its size, its colour model, and where its value lies
TRANSFORM_TAG = 34264
SHORT, DOUBLE, ASCII = (3, 2), (12, 8), (2, 1)  # TIFF types, and their bytes
TAG_TYPES = {TRANSFORM_TAG: DOUBLE, NUMBERS_TAG: DOUBLE, TEXTS_TAG: ASCII}
UNSTATED = (0, 32767)  # GeoTIFF's codes for "undefined" and "user-defined"


@dataclass(frozen=True)
class Georeference:
    """The systems that a file states and that can be parsed, best first, and its GeoKeys."""

    name: str
    stated: list[pyproj.CRS]
    keys: dict[int, int]
    largest_coordinate: float

    @classmethod
    def of(cls, name: str, header: laspy.LasHeader) -> "Georeference":
        records = [*header.vlrs, *(header.evlrs or ())]
        directories = [record for record in records if isinstance(record, GeoKeyDirectoryVlr)]
        keys = {key.id: key.value_offset for record in directories for key in record.geo_keys}
        texts = [record.string for record in records if isinstance(record, WktCoordinateSystemVlr)]
        stated = [*_parsed(texts), *_from_geokeys(records)]
        return cls(name, stated, keys, np.abs([header.mins[:2], header.maxs[:2]]).max())

    def with_text(self, wkt: str) -> "Georeference":
        return replace(self, stated=[*self.stated, *_parsed([wkt])])

    @cached_property
    def crs(self) -> str | None:
        """The first system that could place the points."""
        could_be_degrees = self.largest_coordinate <= 360
        possible = [
            crs.to_wkt() for crs in self.stated if could_be_degrees or not crs.is_geographic
        ]
        return next(filter(None, map(usable_crs, possible)), None)

    @property
    def may_be_in_metres(self) -> bool:
        return self.keys.get(LINEAR_UNIT_KEY, METRE) in (METRE, *UNSTATED)

    @property
    def metres_per_z(self) -> float | None:
        code = self.keys.get(VERTICAL_UNIT_KEY, 0)
        if code in UNSTATED:
            vertical = _parsed([f"EPSG:{self.keys.get(VERTICAL_CRS_KEY, 0)}"])
            units = map(_vertical_unit, [*vertical, *self.stated])
            return next(filter(None, units), None)
        if code not in _linear_units():
            raise InputError(
                f"{self.name} gives the unit of its heights as code {code}, which is no unit of "
                "length. Add #z-unit=m, #z-unit=ft or #z-unit=us-ft to its name."
            )
        return _linear_units()[code]


def _vertical_unit(crs: pyproj.CRS) -> float | None:
    upward = [axis for axis in crs.axis_info if axis.direction == "up"]
    return upward[0].unit_conversion_factor if upward else None


def _parsed(texts: list[str]) -> Iterator[pyproj.CRS]:
    for text in texts:
        with suppress(CRSError):
            yield pyproj.CRS(text.strip("\0 \r\n"))


def _from_geokeys(records: Sequence[Any]) -> Iterator[pyproj.CRS]:
    """As GDAL reads them, from a GeoTIFF of one pixel that has the same keys."""
    tags = {r.record_id: r for r in records if r.user_id == "LASF_Projection"}
    directory = tags.get(DIRECTORY_TAG)
    if not isinstance(directory, GeoKeyDirectoryVlr):
        return
    keys = sorted((key for key in directory.geo_keys if key.id), key=lambda key: key.id)
    values = {DIRECTORY_TAG: struct.pack("<4H", 1, 1, 0, len(keys)) + b"".join(map(bytes, keys))}
    for tag in tags.keys() & {NUMBERS_TAG, TEXTS_TAG}:
        values[tag] = tags[tag].record_data_bytes()
    yield from _parsed([_read_by_gdal(_geotiff(values))])


def _geotiff(geo_tags: dict[int, bytes]) -> bytes:
    one = struct.pack("<H", 1)
    tags = dict.fromkeys(PIXEL_TAGS, one) | geo_tags
    tags[TRANSFORM_TAG] = np.diag([2, -2, 0, 1]).astype("<f8").tobytes()  # or rasterio warns
    entries, data, start = b"", b"", 8 + 2 + 12 * len(tags) + 4
    for tag, value in sorted(tags.items()):
        kind, size = TAG_TYPES.get(tag, SHORT)
        place = value if len(value) <= 4 else struct.pack("<I", start + len(data))
        entries += struct.pack("<HHI4s", tag, kind, len(value) // size, place)
        data += value
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + data


@lru_cache(16)  # the tiles of a delivery share their keys
def _read_by_gdal(geotiff: bytes) -> str:
    with suppress(RasterioError), MemoryFile(geotiff) as file, file.open() as dataset:
        return dataset.crs.to_wkt() if dataset.crs else ""
    return ""


@cache
def _linear_units() -> dict[int, float]:
    units = pyproj.get_units_map("EPSG", "linear").values()
    return {int(unit.code): unit.conv_factor for unit in units}
