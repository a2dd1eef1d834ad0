"""Planet's Tanager in HDF-EOS5: ortho products on a grid, and basic ones as a swath."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine

from qiemamba.errors import InputError
from qiemamba.formats import hdf5
from qiemamba.formats.cf.axes import BANDS_FIRST
from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.cf.variables import attribute
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors.quality import Flag, without
from qiemamba.formats.source import Source
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster
from qiemamba.limits import check_limit

SIDE_LAYERS = r"_(ortho|basic)_(visual|beta_udm|ql_\w+)\.|_geolocation_array\."
ORTHO, BASIC = "HDFEOS/GRIDS/HYP", "HDFEOS/SWATHS/HYP"
STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"
FLAGS = {"nodata_pixels": "fill", "beta_cloud_mask": "cloud"}


def is_tanager(file: File) -> bool:
    return hdf5.holds(file, ORTHO, BASIC)


def open_tanager(file: File, source: Source, expected: Expected) -> Raster:
    with hdf5.opened(file) as root:
        variables = hdf5.variables_of(root, file)
        fields = (ORTHO if ORTHO in root else BASIC).replace("/", ".") + ".Data Fields"
        cubes = [f"{fields}.{name}" for name in ("surface_reflectance", "toa_radiance")]
        usual = next(filter(variables.__contains__, cubes), "")
        variable = variables.choose(source.use("name"), expected, usual)
        axes = BANDS_FIRST if len(variable.shape) == 3 else None
        raster = raster_of(variables, variable, source, expected, axes)
        if ORTHO in root:
            raster = replace(raster, stored=_grid(root, file, raster.stored), is_swath=False)
        if source.use("clouds") == "keep" or raster.count == 1:
            return raster
        for name, what in FLAGS.items():
            if f"{fields}.{name}" in variables:
                layer = raster_of(variables, variables[f"{fields}.{name}"], source, expected)
                raster = without(raster, layer, Flag(layer.store), what)
        return raster


def _grid(root: Any, file: File, swath: Grid) -> Grid:
    check_limit(file, "bytes of metadata", root[STRUCTURE].nbytes)
    text = np.ravel(root[STRUCTURE][()]).astype(bytes)[0].decode(errors="replace")
    return structure_grid(text, attribute(root[ORTHO].attrs, "epsg_code"), file.name, swath)


def structure_grid(text: str, epsg: Any, name: str, swath: Grid) -> Grid:
    """The grid that HDF-EOS's structure text gives, whose points are the outer corners."""

    def numbers(key: str, count: int) -> list[float]:
        found = re.search(rf"\b{key}\s*=\s*\(?([-+.,0-9eE ]+)", text)
        try:
            values = [float(word) for word in found[1].split(",")] if found else []
        except ValueError:
            values = []
        if len(values) != count or not np.isfinite(values).all():
            raise InputError(f"{name} has no usable {key} in {STRUCTURE}. Give it as delivered.")
        return values

    left, top = numbers("UpperLeftPointMtrs", 2)
    right, bottom = numbers("LowerRightMtrs", 2)
    shape = (*numbers("YDim", 1), *numbers("XDim", 1))
    if shape != swath.shape:
        raise InputError(
            f"{name} describes a grid of {shape[0]:g} x {shape[1]:g} pixels, but holds "
            f"{swath.rows} x {swath.cols}. Give it as delivered."
        )
    if epsg is None:
        (zone,) = numbers("ZoneCode", 1)
        epsg = (32600 if zone > 0 else 32700) + abs(zone)
    transform = Affine((right - left) / swath.cols, 0, left, 0, (bottom - top) / swath.rows, top)
    return Grid(*swath.shape, transform, usable_crs(f"EPSG:{int(epsg)}"), placed=True)
