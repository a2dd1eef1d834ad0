"""Heights in metres, whatever unit they were delivered in."""

from functools import cache

from qiemamba.errors import InputError
from qiemamba.formats.source import Z_UNITS
from qiemamba.geo.grid import METRES_PER_DEGREE, metres_per_unit
from qiemamba.progress import note

UNIT_NAMES = {
    **Z_UNITS,
    **dict.fromkeys(("metre", "meter", "metres", "meters"), 1.0),
    **dict.fromkeys(("foot", "feet"), Z_UNITS["ft"]),
    **dict.fromkeys(("us survey foot", "ftus"), Z_UNITS["us-ft"]),
}


@cache
def _vertical_unit(crs: str | None) -> float | None:
    if not crs or ("VERT" not in crs and "+" not in crs and not crs.startswith("EPSG")):
        return None
    import pyproj

    axes = pyproj.CRS(crs).axis_info
    return axes[2].unit_conversion_factor if len(axes) > 2 else None


def height_factor(name: str, crs: str | None, unit: str | float | None) -> float:
    """Metres per unit of height, from the stated `unit` or else from the CRS."""
    factor = UNIT_NAMES.get(unit.lower()) if isinstance(unit, str) else unit
    factor = factor or _vertical_unit(crs)
    if factor is None and metres_per_unit(crs) not in (1, METRES_PER_DEGREE):
        raise InputError(
            f"{name} has a grid that is not in metres, and does not state the unit of its "
            "heights. Add #z-unit=ft, #z-unit=us-ft or #z-unit=m to its name."
        )
    if factor not in (None, 1):
        note(f"Converted heights to metres, at {factor:.6g} m a unit.")
    return factor or 1.0
