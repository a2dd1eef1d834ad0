"""EMIT swaths in NetCDF, placed on the map by their geometric lookup table."""

import re
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats import hdf5
from qiemamba.formats.cf.axes import BANDS_LAST
from qiemamba.formats.cf.coordinates import geotransform
from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.cf.variables import Variables, attribute
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors.quality import Flag, without
from qiemamba.formats.source import Source
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store
from qiemamba.progress import note

SIDE_LAYERS = r"^EMIT_L[12][AB]_(RFLUNCERT|MASK|OBS)_"
FILL = -9999
MIRRORED_BUILD = "010613"
CLOUD_BAND = 0  # of the mask file; the next is cirrus


def is_emit(file: File) -> bool:
    return hdf5.holds(file, "location/glt_x")


def open_emit(file: File, source: Source, expected: Expected) -> Raster:
    with hdf5.opened(file) as root:
        variables = hdf5.variables_of(root, file)
        swath = _swath(variables, source, expected)
        table = variables["location.glt_y"], variables["location.glt_x"]
        grid = _map_grid(variables, table[0].shape)
        rows, cols = (index.store((0, 1)) for index in table)
        if str(attribute(variables.attrs, "software_build_version")) == MIRRORED_BUILD:
            note(
                f"{file.basename} is of software build {MIRRORED_BUILD}, whose lookup tables were "
                "reported as mirrored. Check the map's place, or download the granule again."
            )
    if grid is None:
        return swath
    fill = _fill_of(swath)
    on_map = Lookup(swath, rows, cols, fill)
    raster = replace(swath, stored=grid, store=on_map, nodata=fill, block=(1, 1), is_swath=False)
    mask_name = re.sub("_RFL(UNCERT)?_", "_MASK_", file.basename)
    has_mask = expected.is_image and source.clouds == "mask" and mask_name != file.basename
    mask = file.beside(mask_name) if has_mask else None
    if mask is None:
        return raster
    with hdf5.opened(mask) as root:
        flags = _swath(hdf5.variables_of(root, mask), Source(mask.name, "mask"), expected)
    if flags.stored.shape == swath.stored.shape:
        flags = replace(flags, stored=grid, store=Lookup(flags, rows, cols, 0))
    return without(raster, flags, Flag(flags.store, bands=(CLOUD_BAND,)), "cloud")


@dataclass(frozen=True, eq=False)
class Lookup:
    """A swath on the map grid. The tables count its rows and columns from 1; 0 is outside."""

    swath: Raster
    rows: Store
    cols: Store
    fill: float

    def read(self, window: Window) -> np.ndarray:
        rows, cols = (table.read(window)[0].astype(int) - 1 for table in (self.rows, self.cols))
        inside = (rows >= 0) & (cols >= 0)
        shape = (window.rows, window.cols, self.swath.count)
        values = np.full(shape, self.fill, self.swath.dtype)
        if inside.any():
            rows, cols = rows[inside], cols[inside]
            needed = Window.around(rows + 0.5, cols + 0.5)
            if needed.overlap(self.swath.stored.window) != needed:
                raise InputError(
                    f"{self.swath.name} has a lookup table that points outside its swath, as if it "
                    "had been cropped. Give the granule as it was delivered."
                )
            spectra = self.swath.read(needed).transpose(1, 2, 0)
            values[inside] = spectra[rows - needed.row, cols - needed.col]
        return values.transpose(2, 0, 1)


def _swath(variables: Variables, source: Source, expected: Expected) -> Raster:
    usual = "radiance" if "radiance" in variables else "reflectance"
    variable = variables.choose(source.use("name"), expected, usual)
    if variable.leaf in ("glt_x", "glt_y"):
        raise InputError(f"{variables.name}: {variable.name} is the lookup table. Name a layer.")
    axes = BANDS_LAST if len(variable.shape) == 3 else None
    swath = raster_of(variables, variable, source, expected, axes)
    return replace(swath, stored=Grid(*swath.stored.shape))


def _map_grid(variables: Variables, shape: tuple[int, ...]) -> Grid | None:
    transform = geotransform(variables, "geotransform")
    crs = usable_crs(str(attribute(variables.attrs, "spatial_ref"))) or usable_crs("EPSG:4326")
    return Grid(shape[0], shape[1], transform, crs, placed=True) if transform else None


def _fill_of(swath: Raster) -> float:
    if swath.nodata is not None:
        return swath.nodata
    dtype = np.dtype(swath.dtype)
    return FILL if np.can_cast(np.int16, dtype) else np.iinfo(dtype).max
