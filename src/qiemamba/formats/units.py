"""Heights in metres, whatever unit they were delivered in."""

import re
from dataclasses import replace
from functools import cache

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.source import Z_UNITS
from qiemamba.geo.crs import is_geographic, metres_per_unit
from qiemamba.geo.raster import Raster
from qiemamba.progress import note

METRE = r"met(er|re)s?"
SPELLINGS = {
    f"m|{METRE}": 1.0,
    f"dm|deci{METRE}": Z_UNITS["dm"],
    f"cm|centi{METRE}": Z_UNITS["cm"],
    f"mm|milli{METRE}": Z_UNITS["mm"],
    f"km|kilo{METRE}": 1000.0,
    r"(intl|international)?(ft|foot|feet)(intl|international)?": Z_UNITS["ft"],
    r"(us|survey|ussurvey)(ft|foot|feet)|(ft|foot|feet)(us|survey|ussurvey)": Z_UNITS["us-ft"],
    r"in|inch(es)?": 0.0254,
    r"yd|yards?": 0.9144,
}
REFERENCE = r"(above\w+|agl|asl|amsl|msl)?"  # as in "metres above sea level"
HIGHEST_M = 1e7  # beyond any height, even one in millimetres that is not declared so
FILLS = (-99, -999, 9999, 32767, 65535)  # that programs leave where they lose a declared nodata
UNSTATED = ("", "unknown", "unspecified", "none", "na")


def in_metres(raster: Raster, z_unit: str | None = None, otherwise: str | None = None) -> Raster:
    """Convert the first band, which holds heights, and any other that declares a length.

    The file's own hint, `z_unit`, replaces what it declares. `otherwise` serves if it is silent.
    The result has a `unit` only if one was stated: without any, metres are an assumption.
    """
    name, crs = raster.name, raster.stored.crs
    declared = raster.unit if _letters(raster.unit) not in UNSTATED else None
    unit = z_unit or declared or vertical_unit(crs) or otherwise
    factors = np.ones(raster.count)
    for band, other in enumerate(raster.units):
        factors[band] = _metres_in(other) or 1
    factors[raster.bands[0]] = height_factor(name, crs, unit)
    step_m = factors[0] * np.ravel(raster.scale)[0]
    if raster.count == 1 and raster.valid_range is None and step_m > 0:
        raster = replace(raster, valid_range=(-np.inf, float(HIGHEST_M / step_m)))
    if raster.count == 1 and step_m == 1:
        raster = replace(raster, more_nodata=(*raster.more_nodata, *FILLS))
    if (factors == 1).all():
        return replace(raster, units=("m",) * raster.count if unit else ())
    scale, shift = (tuple((factors * term).tolist()) for term in (raster.scale, raster.shift))
    return replace(raster, scale=scale, shift=shift, units=("m",) * raster.count)


def height_factor(name: str, crs: str | None, unit: str | float | None) -> float:
    """Metres per unit of height, from the stated `unit` or else from the CRS."""
    if isinstance(unit, str) and _letters(unit) in UNSTATED:
        unit = None
    unit = unit or vertical_unit(crs)
    factor = _metres_in(unit) if isinstance(unit, str) else unit
    if unit and factor is None:
        raise InputError(
            f"{name} gives its heights in {unit!r}, which is no known unit of length. "
            f"Add #z-unit= to its name, with one of {', '.join(Z_UNITS)}."
        )
    if factor is None and metres_per_unit(crs) != 1 and not is_geographic(crs):
        raise InputError(
            f"{name} has a grid that is not in metres, and does not state the unit of its "
            "heights. Add #z-unit=ft, #z-unit=us-ft or #z-unit=m to its name."
        )
    if factor not in (None, 1):
        note(f"Converted heights to metres, at {factor:.6g} m a unit.")
    return factor or 1.0


@cache
def vertical_unit(crs: str | None) -> str | None:
    """The name of the unit of a CRS's heights, if it has any."""
    if not crs or not re.search(r"VERT|\+|^EPSG|,3\]", crs):  # spares plain files the import
        return None
    import pyproj

    axes = pyproj.CRS(crs).axis_info
    return axes[2].unit_name if len(axes) > 2 else None


def _letters(unit: str | None) -> str:
    return re.sub(r"[\s_.,/()\[\]-]", "", (unit or "").lower())


def _metres_in(unit: str | None) -> float | None:
    for spelling, metres in SPELLINGS.items():
        if re.fullmatch(f"({spelling}){REFERENCE}", _letters(unit)):
            return metres
    return None
