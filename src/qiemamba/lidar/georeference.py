"""What a LAS header says of its CRS and of the unit of its heights."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import laspy
import numpy as np
import pyproj
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj.exceptions import CRSError

from qiemamba.errors import InputError
from qiemamba.geo.crs import usable_crs

MODEL_KEY, PROJECTED_KEY, VERTICAL_CRS_KEY, VERTICAL_UNIT_KEY = 1024, 3072, 4096, 4099
PROJECTED_MODEL = 1
UNSTATED = (0, 32767)  # GeoTIFF's codes for "undefined" and "user-defined"


@dataclass(frozen=True)
class Reference:
    """The systems that a file states and that can be parsed, best first, and its GeoKeys."""

    name: str
    stated: list[pyproj.CRS]
    keys: dict[int, int]
    largest_coordinate: float

    @classmethod
    def of(cls, name: str, header: laspy.LasHeader) -> "Reference":
        records = [*header.vlrs, *(header.evlrs or ())]
        directories = [record for record in records if isinstance(record, GeoKeyDirectoryVlr)]
        keys = {key.id: key.value_offset for record in directories for key in record.geo_keys}
        texts = [record.string for record in records if isinstance(record, WktCoordinateSystemVlr)]
        stated = [*_parsed(texts), *_from_geokeys(directories, keys)]
        return cls(name, stated, keys, np.abs([header.mins[:2], header.maxs[:2]]).max())

    def with_text(self, wkt: str) -> "Reference":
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


def _from_geokeys(records: list[GeoKeyDirectoryVlr], keys: dict[int, int]) -> Iterator[pyproj.CRS]:
    """For a projection without an EPSG code laspy gives its geographic base, which is no use."""
    is_projected = keys.get(MODEL_KEY) == PROJECTED_MODEL or keys.get(PROJECTED_KEY)
    for record in records:
        with suppress(CRSError):
            crs = record.parse_crs()
            if crs and (crs.is_projected or not is_projected):
                yield crs


@cache
def _linear_units() -> dict[int, float]:
    units = pyproj.get_units_map("EPSG", "linear").values()
    return {int(unit.code): unit.conv_factor for unit in units}
