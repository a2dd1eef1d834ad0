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
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.sensors.quality import Flag, masks_clouds, without
from qiemamba.formats.source import Source
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store
from qiemamba.progress import note

SIDE_LAYERS = r"^EMIT_L[12][AB]_(RFLUNCERT|MASK|OBS)_"
GRANULE = re.compile(r"EMIT_L[12][AB]_(RFL|RFLUNCERT|RAD)_\d{3}_(?P<time>\d{8}T\d{6})(?P<rest>.*)")
MASK_VERSIONS = ("004", "003", "002", "001")  # a mask's version need not be its granule's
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
    granule = GRANULE.search(file.basename)
    if not (granule and masks_clouds(source, expected)):
        return raster
    mask = _mask_of(file, granule, source)
    if mask is None:
        note(
            f"{file.basename} has no mask, so its clouds are taken for ground. Put the file "
            f"EMIT_L2A_MASK_*_{granule['time']}*.nc beside it, or give both."
        )
        return raster
    with hdf5.opened(mask) as root:
        flags = _swath(hdf5.variables_of(root, mask), Source(mask.name, "mask"), expected)
    if flags.stored.shape == swath.stored.shape:
        flags = replace(flags, stored=grid, store=Lookup(flags, rows, cols, 0))
    return without(raster, flags, Flag(flags.store, bands=(CLOUD_BAND,)), "cloud")


def _mask_of(file: File, granule: re.Match[str], source: Source) -> File | None:
    """The newest mask with the granule's time stamp: beside it, or among the files given."""
    time, start = granule["time"], file.basename[: granule.start()]
    for version in MASK_VERSIONS:
        for ending in dict.fromkeys((granule["rest"], ".nc")):
            if mask := file.beside(f"{start}EMIT_L2A_MASK_{version}_{time}{ending}"):
                return mask
    others = source.entries({".nc", file.suffix})
    if isinstance(file, LocalFile):
        others += filter(
            None, (file.beside(p.name) for p in file.location.parent.glob(f"*{time}*.nc"))
        )
    masks = [other for other in others if re.search(rf"_MASK_\d{{3}}_{time}", other.basename)]
    return max(masks, key=lambda mask: mask.basename, default=None)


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
