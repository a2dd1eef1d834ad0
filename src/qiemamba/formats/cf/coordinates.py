"""A variable's grid, from its coordinates and its CF grid mapping."""

import re
from typing import Any

import numpy as np
from affine import Affine

from qiemamba.errors import InputError
from qiemamba.formats.cf.variables import Variable, Variables, attribute
from qiemamba.formats.stores import Axes
from qiemamba.geo.crs import is_geographic, metres_per_unit, usable_crs
from qiemamba.geo.grid import Grid

CRS_KEYS = ("crs_wkt", "spatial_ref", "crs", "proj:wkt2", "proj:code", "epsg_code", "epsg")
LONGITUDE = re.compile(r"lon|longitude|degrees?_?e(ast)?", re.IGNORECASE)
KILOMETRES = re.compile(r"km|kilomet(er|re)s?", re.IGNORECASE)
EVEN_WITHIN = 0.05  # pixels


def grid_of(variables: Variables, variable: Variable, axes: Axes, crs: str | None) -> Grid:
    """`crs` is the user's, which replaces the file's."""
    rows, cols = (variable.array.shape[axis] for axis in axes[-2:])
    y, x = (_coordinate(variables, variable, axis) for axis in axes[-2:])
    mapping = _grid_mapping(variables, variable)
    crs = crs or _crs(variables, variable, mapping)
    stated = geotransform(variables, "GeoTransform", mapping) if mapping else None
    if x is None or y is None or min(rows, cols) < 2:
        return Grid(rows, cols, stated, crs, placed=True) if stated else Grid(rows, cols)
    if crs is None and _is_longitude(x):
        crs = usable_crs("EPSG:4326")
    if _only_counts(x) and _only_counts(y) and (crs is None or stated):
        return Grid(rows, cols, stated, crs, placed=True) if stated else Grid(rows, cols)
    left, width = _spacing(variables, x, crs)
    top, height = _spacing(variables, y, crs)
    if is_geographic(crs) and 180 < left <= 360:
        left -= 360
    measured = Affine(width, 0, left, 0, height, top) @ Affine.translation(-0.5, -0.5)
    precision = max(_precision(x) / abs(width), _precision(y) / abs(height))
    if stated and not stated.is_degenerate and _agree(stated, measured, rows, cols, precision):
        return Grid(rows, cols, stated, crs, placed=True)
    return Grid(rows, cols, measured, crs, placed=True)


def geotransform(variables: Variables, key: str, of: Variable | None = None) -> Affine | None:
    """From an attribute of six numbers in GDAL's order."""
    numbers = variables.numbers(key, 0, 6, of=of)
    transform = Affine.from_gdal(*numbers) if len(numbers) else Affine.identity()
    return None if transform.is_identity else transform


def has_positions(variables: Variables, grid: Grid) -> bool:
    """Whether the file gives a longitude for each pixel, as it does for a swath."""
    return any(
        LONGITUDE.fullmatch(variable.leaf) and variable.shape == grid.shape
        for variable in variables.values()
    )


def _coordinate(variables: Variables, variable: Variable, axis: int) -> Variable | None:
    found = variables.nearest(variable, variable.dims[axis]) if variable.dims else None
    return found if found and found.shape == (variable.array.shape[axis],) else None


def _grid_mapping(variables: Variables, variable: Variable) -> Variable | None:
    name = variable.attribute("grid_mapping")
    named = variables.nearest(variable, name.partition(":")[0]) if isinstance(name, str) else None
    marks = {"crs_wkt", "spatial_ref", "grid_mapping_name"}
    marked = (other for other in variables.around(variable) if not marks.isdisjoint(other.attrs))
    return named or next(marked, None)


def _crs(variables: Variables, variable: Variable, mapping: Variable | None) -> str | None:
    of_gdal = variable.attrs.get("_CRS", {})  # in a Zarr store
    stated = [of_gdal.get("wkt") or of_gdal.get("url")]
    for attrs in (mapping.attrs if mapping else {}, variable.attrs, variables.attrs):
        stated += [_crs_attribute(attrs, key) for key in CRS_KEYS]
    crs = next(filter(None, map(usable_crs, filter(None, stated))), None)
    if crs or mapping is None or "grid_mapping_name" not in mapping.attrs:
        return crs
    import pyproj

    try:
        return usable_crs(
            pyproj.CRS.from_cf({key: mapping.attribute(key) for key in mapping.attrs})
        )
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{variables.name} has a grid mapping, {mapping.name}, that gives no known CRS. "
            "State the CRS with #crs=EPSG:NNNN."
        ) from None


def _crs_attribute(attrs: Any, key: str) -> Any:
    if hasattr(attrs.get(key), "to_wkt"):
        return attrs[key]
    value = attribute(attrs, key)
    return value if isinstance(value, str | int) else None


def _is_longitude(x: Variable) -> bool:
    words = (x.leaf, x.attribute("units"), x.attribute("standard_name"))
    return any(LONGITUDE.fullmatch(str(word)) for word in words) and np.abs(x.values).max() <= 360


def _only_counts(coordinate: Variable) -> bool:
    values = coordinate.values
    return values[0] in (0, 0.5, 1) and bool((np.diff(values) == 1).all())


def _precision(coordinate: Variable) -> float:
    """How far its values may have been rounded: float32 holds a northing to half a metre."""
    values = coordinate.values
    return float(np.spacing(np.abs(values).max())) if values.dtype.kind == "f" else 0.0


def _spacing(variables: Variables, coordinate: Variable, crs: str | None) -> tuple[float, float]:
    """The first pixel's centre and the step to the next, in the units of the CRS."""
    values = coordinate.values.astype(float)
    step = (values[-1] - values[0]) / (len(values) - 1)
    uneven = np.abs(values - np.linspace(values[0], values[-1], len(values))).max()
    if step == 0 or not uneven <= EVEN_WITHIN * abs(step) + _precision(coordinate):
        raise InputError(
            f"{variables.name} has coordinates, {coordinate.name}, that are not evenly spaced. "
            "Resample it to a regular grid."
        )
    scale = coordinate.attribute("scale_factor") or 1
    first, step = values[0] * scale + (coordinate.attribute("add_offset") or 0), step * scale
    in_km = KILOMETRES.fullmatch(str(coordinate.attribute("units")))
    factor = 1000 / metres_per_unit(crs) if in_km else 1
    return float(first * factor), float(step * factor)


def _agree(stated: Affine, measured: Affine, rows: int, cols: int, precision: float) -> bool:
    """Whether a stated transform fits the coordinates. It goes stale if an array is cut or flipped.

    Some writers give the corners of pixels as their coordinates, in place of the centres.
    """
    corners: Any = np.array([0, cols]), np.array([0, rows])
    apart = np.array(~stated @ (measured @ corners)) - corners
    return any(np.abs(apart + shift).max() <= 1e-3 + 2 * precision for shift in (0, 0.5))
