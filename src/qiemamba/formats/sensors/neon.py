"""NEON's reflectance tiles and flight lines, in HDF5."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine

from qiemamba.formats import hdf5
from qiemamba.formats.cf.axes import BANDS_LAST
from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster

CUBE = "Reflectance/Reflectance_Data"


def is_neon(file: File) -> bool:
    if not hdf5.is_hdf5(file):
        return False
    with hdf5.opened(file) as root:
        return _cube(root) is not None


def open_neon(file: File, source: Source, expected: Expected) -> Raster:
    with hdf5.opened(file) as root:
        data, variables = _cube(root), hdf5.variables_of(root, file)
        usual = data.name.strip("/").replace("/", ".")
        variable = variables.choose(source.use("name"), expected, usual)
        axes = BANDS_LAST if len(variable.shape) == 3 else None
        raster = raster_of(variables, variable, source, expected, axes)
        if raster.stored.shape == data.shape[:2]:
            raster = replace(raster, stored=_grid(data))
        water = [span for key, span in data.parent.attrs.items() if key.startswith("Band_Window")]
    in_water = (
        band
        for band, wavelength in enumerate(raster.wavelength_nm or ())
        if any(low <= wavelength <= high for low, high in water)
    )
    return replace(raster, bad_bands=frozenset(in_water))


def _cube(root: Any) -> Any:
    paths = [CUBE, *(f"{site}/{CUBE}" for site in root)]
    return next((root[path] for path in paths if path in root), None)


def _grid(data: Any) -> Grid:
    def text(name: str) -> str:
        return np.ravel(data.parent[f"Metadata/Coordinate_System/{name}"][()]).astype(str)[0]

    info = text("Map_Info")
    col, row, x, y, width, height = map(float, info.split(",")[1:7])
    rotation = re.search(r"rotation\s*=\s*([-+.0-9eE]+)", info)
    transform = (
        Affine.translation(x, y)
        @ Affine.rotation(float(rotation[1]) if rotation else 0)
        @ Affine.scale(width, -height)
        @ Affine.translation(1 - col, 1 - row)
    )
    crs = usable_crs(int(float(text("EPSG Code"))))
    return Grid(data.shape[0], data.shape[1], transform, crs, placed=True)
