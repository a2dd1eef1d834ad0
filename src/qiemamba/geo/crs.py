"""Coordinate systems: which are usable, converting between them, and their size on the ground."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS

METRES_PER_DEGREE = 111_320.0
NEGLIGIBLE = 0.005  # UTM and national grids distort less than this, and keep their round figures
PLACEHOLDERS = ("Undefined geographic SRS", "Undefined Cartesian SRS", "Undefined SRS")


def usable_crs(given: Any) -> str | None:
    """The WKT of a CRS that says where on Earth coordinates lie. A local or undefined one is None.

    `given` is text, an EPSG code, or a CRS of rasterio or pyproj.
    """
    return _usable(given.to_wkt() if hasattr(given, "to_wkt") else str(given))


@lru_cache(maxsize=64)
def _usable(text: str) -> str | None:
    try:
        with rasterio.Env():  # or GDAL prints its complaints
            crs = CRS.from_user_input(f"EPSG:{text}" if text.isdecimal() else text)
            wkt = crs.to_wkt()
    except ValueError:
        return None
    if not (crs.is_geographic or crs.is_projected):
        return None
    if any(f'"{name}"' in wkt[:60] for name in PLACEHOLDERS):
        return None
    return None if crs.is_projected and "PROJECTION" not in wkt and "METHOD" not in wkt else wkt


def crs_name(crs: str | None) -> str:
    return CRS.from_user_input(crs).to_string()[:60] if crs else "no CRS"


@cache
def is_geographic(crs: str | None) -> bool:
    return crs is not None and CRS.from_user_input(crs).is_geographic


@cache
def metres_per_unit(crs: str | None) -> float:
    """The nominal length of the CRS's unit. `ground_steps` gives its length at a place."""
    if crs is None:
        return 1.0
    if is_geographic(crs):
        return METRES_PER_DEGREE
    return float(CRS.from_user_input(crs).units_factor[1])


@cache
def _transformer(source: str, target: str) -> Any:
    import pyproj

    first, second = (pyproj.CRS(crs).to_2d() for crs in (source, target))
    return None if first == second else pyproj.Transformer.from_crs(first, second, always_xy=True)


def same_crs(source: str | None, target: str | None) -> bool:
    """Whether coordinates need no conversion. A missing CRS is taken to be the other one."""
    return not source or not target or source == target or not _transformer(source, target)


def convert(x: Any, y: Any, source: str | None, target: str | None) -> tuple[Any, Any]:
    return (x, y) if same_crs(source, target) else _transformer(source, target).transform(x, y)


def area_factor(crs: str | None, x: Any, y: Any) -> np.ndarray:
    """Square metres of ground in one square unit of the CRS, at each point."""
    nominal = metres_per_unit(crs)
    along_x, along_y = _ground_step(crs, x, y, 1, 0), _ground_step(crs, x, y, 0, 1)
    return _rounded(np.linalg.norm(np.cross(along_x, along_y), axis=-1), nominal**2, crs)


def ground_length(crs: str | None, x: Any, y: Any, dx: float, dy: float) -> np.ndarray:
    """Metres of ground that a short step of (dx, dy) covers, at each point."""
    nominal = metres_per_unit(crs) * float(np.hypot(dx, dy))
    return _rounded(np.linalg.norm(_ground_step(crs, x, y, dx, dy), axis=-1), nominal, crs)


def ground_steps(crs: str | None, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Metres of ground in one unit of x and in one of y, at each point."""
    return ground_length(crs, x, y, 1, 0), ground_length(crs, x, y, 0, 1)


def _rounded(measured: np.ndarray, nominal: float, crs: str | None) -> np.ndarray:
    """The nominal size where it is as good as true, and where a point is not on Earth."""
    tolerance = 0 if is_geographic(crs) else NEGLIGIBLE
    differs = np.abs(measured / nominal - 1) > tolerance
    return np.where(differs & (measured > 0), measured, nominal)


def _ground_step(crs: str | None, x: Any, y: Any, dx: float, dy: float) -> np.ndarray:
    """A step of (dx, dy) as a vector in space, in metres: (..., 3). NaN where it is unknown."""
    x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    if crs is None:
        return np.full((*x.shape, 3), np.nan)
    share = 1 / (metres_per_unit(crs) * np.hypot(dx, dy))  # measured over a metre either way
    ends = np.add.outer([share * dx, -share * dx], x), np.add.outer([share * dy, -share * dy], y)
    ahead, behind = _in_space(crs, *ends)
    return (ahead - behind) / (2 * share)


def _in_space(crs: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    transformer = _to_geocentric(crs)
    if transformer is None:
        return np.full((*x.shape, 3), np.nan)
    points = np.stack(transformer.transform(x, y, np.zeros_like(x)), axis=-1)
    return np.where(np.isfinite(points), points, np.nan)


@cache
def _to_geocentric(crs: str) -> Any:
    """To metres from the centre of the CRS's own ellipsoid, or None if PROJ knows no way."""
    import pyproj

    flat = pyproj.CRS(crs).to_2d()
    if flat.geodetic_crs is None:
        return None
    try:
        space = pyproj.crs.GeocentricCRS(datum=flat.geodetic_crs.datum)
        return pyproj.Transformer.from_crs(flat, space, always_xy=True)
    except pyproj.exceptions.ProjError:
        return None
