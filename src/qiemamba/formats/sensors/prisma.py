"""PRISMA in HDF-EOS5: two detectors, on a UTM grid at level 2D and as a swath below it."""

from dataclasses import replace

import numpy as np
from affine import Affine

from qiemamba.errors import InputError
from qiemamba.formats import hdf5
from qiemamba.formats.cf.axes import BANDS_BETWEEN
from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors.quality import Flag, without
from qiemamba.formats.source import Source
from qiemamba.formats.stack import stack
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster

SWATHS = [f"HDFEOS/SWATHS/PRS_{level}_HCO" for level in ("L2D", "L2C", "L2B", "L1")]
DETECTORS = {"VNIR_Cube": "Vnir", "SWIR_Cube": "Swir"}
FULL_SCALE = 65535
INVALID = (1,)  # in an error matrix; 2 and 4 mark negative and saturated values


def is_prisma(file: File) -> bool:
    return hdf5.holds(file, *SWATHS)


def open_prisma(file: File, source: Source, expected: Expected) -> Raster:
    with hdf5.opened(file) as root:
        variables = hdf5.variables_of(root, file)
        fields = next(path for path in SWATHS if path in root).replace("/", ".") + ".Data Fields"
        if source.name or not expected.is_image:
            variable = variables.choose(source.use("name"), expected, f"{fields}.{source.name}")
            return _layer(variables, variable, source, expected)
        cubes = [variables[f"{fields}.{name}"] for name in DETECTORS]
        return stack([_layer(variables, cube, source, expected) for cube in cubes], file.name)


def _layer(variables: Variables, variable: Variable, source: Source, expected: Expected) -> Raster:
    axes = BANDS_BETWEEN if len(variable.shape) == 3 else None
    raster = raster_of(variables, variable, source, expected, axes)
    if "PRS_L2D_HCO" in variable.name:
        raster = replace(raster, stored=_grid(variables, raster.stored), is_swath=False)
    if variable.leaf not in DETECTORS:
        return raster
    raster = _calibrated(raster, variables, DETECTORS[variable.leaf])
    errors = variable.name.replace("_Cube", "_PIXEL_L2_ERR_MATRIX")
    if errors not in variables or source.use("clouds") == "keep":
        return raster
    # A dead detector element spoils one band of a column, which is no reason to lose the pixel.
    layer = raster_of(variables, variables[errors], source, expected, axes)
    return without(raster, layer, Flag(layer.store, INVALID, raster.bands, every=True), "invalid")


def _calibrated(raster: Raster, variables: Variables, detector: str) -> Raster:
    """A detector's cube with its scale, and its bands by rising wavelength. Unused ones have 0."""
    centres = variables.numbers(f"List_Cw_{detector}", raster.count).round(4)
    if not (np.isfinite(centres).all() and centres.max() > 0):
        raise InputError(f"{raster.name} lists no {detector} wavelengths. Give it as delivered.")
    if f"ScaleFactor_{detector}" in variables.attrs:  # radiance at level 1
        scale = 1 / (variables.number(f"ScaleFactor_{detector}") or 1)
        shift = -variables.number(f"Offset_{detector}")
    else:
        shift = variables.number(f"L2Scale{detector}Min")
        scale = (variables.number(f"L2Scale{detector}Max") - shift) / FULL_SCALE
    used = tuple(int(band) for band in np.argsort(centres) if centres[band] > 0)
    wavelengths = tuple(centres.tolist())
    return replace(
        raster, wavelength_nm=wavelengths, selection=used, scale=scale, shift=shift, nodata=0
    )


def _grid(variables: Variables, swath: Grid) -> Grid:
    """The corners that the product states are the centres of its corner pixels."""
    left, top, right, bottom = (
        variables.number(f"Product_{corner}corner_{axis}")
        for corner in ("UL", "LR")
        for axis in ("easting", "northing")
    )
    width, height = (right - left) / (swath.cols - 1), (bottom - top) / (swath.rows - 1)
    # float32 holds a northing only to half a metre, which must not show in the pixel size.
    transform = Affine(round(width, 1), 0, left, 0, round(height, 1), top)
    if abs(transform.a - width) * swath.cols > 1 or abs(transform.e - height) * swath.rows > 1:
        transform = Affine(width, 0, left, 0, height, top)
    crs = usable_crs(f"EPSG:{variables.number('Epsg_Code'):.0f}")
    return Grid(*swath.shape, transform @ Affine.translation(-0.5, -0.5), crs, placed=True)
