"""A variable as a raster, with all that it declares by the CF conventions or by custom."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiemamba.formats.cf.axes import axes_by_shape, axes_by_values, check_hint, named_axes
from qiemamba.formats.cf.coordinates import grid_of, has_positions
from qiemamba.formats.cf.packing import with_packing
from qiemamba.formats.cf.variables import Variable, Variables, attribute
from qiemamba.formats.expected import Expected
from qiemamba.formats.legends import tagged_names, with_names
from qiemamba.formats.source import Source
from qiemamba.formats.stack import stack
from qiemamba.formats.stores import Axes
from qiemamba.formats.wavelengths import BAD_BAND_LISTS, flagged_bad, in_nanometres
from qiemamba.geo.band_names import known_band
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster
from qiemamba.limits import LIMITS, check_limit
from qiemamba.rules.declared import leave_out

WAVELENGTHS = re.compile(r"wav.*|wv?ls?|lambda|(cent(er|re|ral)|band|radiation)_wavelengths?", re.I)
LENGTH_UNIT = re.compile(r"nm|[uµμ]m|(nano|micro)met(er|re)s?|microns?", re.IGNORECASE)
GOOD_BANDS = re.compile("|".join(BAD_BAND_LISTS), re.IGNORECASE)
GDAL_BAND = re.compile(r"Band([0-9]+)")  # GDAL writes each band as a variable of its own
NAME_KEYS = ("band_names", "long_name")  # rioxarray lists the descriptions in the second
COLOUR = re.compile("#[0-9a-fA-F]{6}")
MOST_BLOCK_BYTES = 2**29


def open_variables(variables: Variables, source: Source, expected: Expected) -> Raster:
    """The one variable that is meant, in a file of no known product."""
    bands = [] if source.name else _one_variable_a_band(variables, expected)
    if len(bands) > 1:
        parts = [raster_of(variables, band, source, expected) for band in bands]
        named = zip(parts, bands, strict=True)
        return stack([_named(part, band) for part, band in named], variables.name)
    return raster_of(variables, variables.choose(source.use("name"), expected), source, expected)


def _one_variable_a_band(variables: Variables, expected: Expected) -> list[Variable]:
    """The variables that are a band each, as from GDAL, odc-stac, xee or SNAP. It may be empty."""
    numbers = {int(found[1]): found[0] for found in map(GDAL_BAND.fullmatch, variables) if found}
    if len(numbers) > 1:
        return [variables[numbers[number]] for number in sorted(numbers)]
    sides = {name: sum(side > 1 for side in v.shape) for name, v in variables.items()}
    images = [variables[name] for name in variables if sides[name] == 2]
    bands = [image for image in images if known_band(image.leaf)]
    are_alike = len({band.shape for band in bands}) == 1
    if not expected.is_image or len(bands) < 3 or not are_alike or max(sides.values()) > 2:
        return []
    others = [image.name for image in images if image not in bands]
    leave_out(f"variables of {variables.name} that are no band", others)
    return bands


def _named(part: Raster, band: Variable) -> Raster:
    """The band, named after its variable, unless that is only GDAL's Band1, Band2 and so on."""
    return part if GDAL_BAND.fullmatch(band.leaf) else replace(part, band_names=(band.leaf,))


def raster_of(
    variables: Variables,
    variable: Variable,
    source: Source,
    expected: Expected,
    axes: Axes | None = None,
) -> Raster:
    """`axes` are those of a product whose layout is known."""
    name, shape = variables.name, variable.array.shape
    check_limit(name, "pixels a side", max(shape, default=0), "Cut it into tiles.")
    wavelengths = _band_lists(variables, variable, WAVELENGTHS)
    named = axes or named_axes(variables, variable)
    lengths = {len(listed.values) for listed in wavelengths}
    band_axis = source.use("band_axis") if len(named or shape) == 3 else None
    if named:
        check_hint(name, variable, named, band_axis)
    order = named or axes_by_shape(name, variable.shape, band_axis, expected, lengths)
    axes = order or axes_by_values(variable)
    guessed = None if order else axes[0]
    if variable.reverse and not named:
        axes = tuple(len(shape) - 1 - axis for axis in axes)
    count = shape[axes[0]] if len(axes) == 3 else 1
    grid = Grid(shape[axes[-2]], shape[axes[-1]])
    if named or "grid_mapping" in variable.attrs:
        grid = grid_of(variables, variable, axes, source.crs)
    unit = variable.attribute("units", "unit")
    raster = Raster(
        name,
        grid,
        variable.store(axes),
        count,
        variable.array.dtype.name,
        block=_block(name, variable, axes, count),
        units=(unit,) * count if isinstance(unit, str) else (),
        guessed_band_axis=guessed,
        is_swath=not grid.placed and has_positions(variables, grid),
        files=variables.files,
    )
    if count > 1:
        wavelengths = [*_band_coordinate(variables, variable, axes[0]), *wavelengths]
    else:
        wavelengths = [listed for listed in wavelengths if listed.is_own]
    centres = _of_length(wavelengths, count)
    good = _of_length(_band_lists(variables, variable, GOOD_BANDS), count)
    raster = replace(
        raster,
        wavelength_nm=in_nanometres(centres.values, centres.unit) if centres else None,
        band_names=_band_names(variable, count),
        bad_bands=flagged_bad(good.values) if good else frozenset(),
    )
    raster = with_packing(raster, variables, variable)
    return _with_legend(raster, variable) if expected.is_classes else raster


@dataclass(frozen=True)
class _BandList:
    values: np.ndarray
    unit: object
    is_own: bool = False  # an attribute of the variable itself


def _band_lists(
    variables: Variables, variable: Variable, names: re.Pattern[str]
) -> list[_BandList]:
    """Lists of numbers under these names, nearest first: in attributes, or as variables."""

    def in_attributes(attrs: Any, is_own: bool) -> list[_BandList]:
        unit = attribute(attrs, "wavelength_units", "wavelengths_units")
        found = [np.ravel(attrs[key]) for key in attrs if names.fullmatch(str(key))]
        return [_BandList(values, unit, is_own) for values in found if values.dtype.kind in "buif"]

    as_variables = [
        _BandList(other.values.ravel(), other.attribute("units", "unit"))
        for other in variables.around(variable)
        if names.fullmatch(other.leaf) and math.prod(other.shape) <= LIMITS["bands"]
    ]
    return (
        in_attributes(variable.attrs, True) + as_variables + in_attributes(variables.attrs, False)
    )


def _band_coordinate(variables: Variables, variable: Variable, axis: int) -> list[_BandList]:
    """The coordinate of the band axis, if it holds wavelengths."""
    coordinate = variables.nearest(variable, variable.dims[axis]) if variable.dims else None
    if coordinate is None or len(coordinate.shape) != 1:
        return []
    unit = coordinate.attribute("units", "unit")
    names = (coordinate.leaf, str(coordinate.attribute("standard_name")))
    is_length = LENGTH_UNIT.fullmatch(str(unit)) or any(map(WAVELENGTHS.fullmatch, names))
    return [_BandList(coordinate.values, unit)] if is_length else []


def _band_names(variable: Variable, count: int) -> tuple[str, ...]:
    for key in filter(variable.attrs.__contains__, NAME_KEYS):
        names = np.ravel(variable.attrs[key]).tolist()
        texts = [
            name.decode(errors="replace") if isinstance(name, bytes) else name for name in names
        ]
        if len(texts) == count and all(isinstance(text, str) for text in texts):
            return tuple(texts)
    return ()


def _of_length(lists: list[_BandList], count: int) -> _BandList | None:
    return next((listed for listed in lists if len(listed.values) == count), None)


def _block(name: str, variable: Variable, axes: Axes, count: int) -> tuple[int, int]:
    """A chunk's rows and columns; fewer rows where its bands together would fill the memory."""
    if variable.chunks is None:
        return 1, 1
    size = variable.array.dtype.itemsize
    check_limit(name, "bytes to load at once", math.prod(variable.chunks) * size, "Rechunk it.")
    rows, cols = (min(variable.chunks[axis], variable.array.shape[axis]) for axis in axes[-2:])
    return max(min(rows, MOST_BLOCK_BYTES // max(cols * count * size, 1)), 1), max(cols, 1)


def _with_legend(raster: Raster, variable: Variable) -> Raster:
    """From CF's flags, or from a GeoTIFF's tags, which rioxarray and `Map.to_xarray` keep."""
    values = {key: variable.attribute(key) for key in variable.attrs if str(key).isupper()}
    texts = {key: str(value) for key, value in values.items() if np.isscalar(value)}
    tags = {key: text for key, text in texts.items() if not tagged_names({key: text})}
    flagged = _flags(variable, "flag_colors").items()
    colours = {code: colour for code, colour in flagged if COLOUR.fullmatch(colour)}
    raster = replace(raster, tags=tags, colours=colours)
    return with_names(raster, tagged_names(texts) or _flags(variable, "flag_meanings"))


def _flags(variable: Variable, key: str) -> dict[int, str]:
    """The word that an attribute has for each of `flag_values`."""
    codes, words = variable.attribute("flag_values"), variable.attribute(key)
    if codes is None or not isinstance(words, str) or np.size(codes) != len(words.split()):
        return {}
    return dict(zip(map(int, np.ravel(codes)), words.split(), strict=True))
