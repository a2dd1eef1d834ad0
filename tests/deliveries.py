"""One simulated ground and its labels, written in the many ways that users receive them."""

import shutil
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pyproj
import rasterio
import shapely
import xarray
from affine import Affine
from helpers import CRS, TRANSFORM, box, simulated, write_tif, write_vector
from rasterio.features import rasterize

from qiemamba import Scene
from qiemamba.geo.grid import Window

ROWS, COLS = 48, 72
CUBE, _, TRUTH = simulated(ROWS, COLS, bands=12)
WAVELENGTHS_NM = 420.0 + 45 * np.arange(len(CUBE))
NAMES = ["Grass", "Oak", "Road"]
CORNERS = list(product(range(2, ROWS, 12), range(2, COLS, 12)))
SHAPES = [box(row + 1, col + 1, 7, 7) for row, col in CORNERS]
CLASSES = [NAMES[TRUTH[corner] - 1] for corner in CORNERS]
ZONES = {"north": box(0, 0, 21, COLS), "south-west": box(21, 0, 27, 40)}

# In quarters of a metre, which single precision adds and subtracts exactly.
_FROM_TOP = np.hypot(*(np.indices(TRUTH.shape) % 12 - 6.2))
HEIGHTS = np.where((TRUTH == 2) & (_FROM_TOP < 4.5), np.round(56 - _FROM_TOP**2) / 4, 0)
GROUND = 300 + np.indices(TRUTH.shape)[1] / 4
PER_METRE = {"m": 1, "cm": 100, "ft": 1 / 0.3048}
UTM_IN_FEET = "+proj=utm +zone=17 +datum=WGS84 +units=ft"
OTHER_CRSS = ["EPSG:4326", "EPSG:3857", "EPSG:2264"]

CHOICES = {
    "cube_format": ["GeoTIFF", "ENVI", "NetCDF", "Zarr", "named bands", "a file a band"],
    "cube_cut": [None, (20, 31), (9, 50), (37, 7)],
    "longest_first": [False, True],
    "micrometres": [False, True],
    "scale": [1, 0.25],
    "south_up": [False, True],
    "zipped": [False, True],
    "heights_cut": [None, (17, 44)],
    "height_unit": ["m", "m", "m", "m", "cm", "ft"],
    "heights_crs": [CRS, UTM_IN_FEET],
    "with_ground": [False, True],
    "labels_format": [".gpkg", ".shp", ".geojson", ".fgb", ".csv", ".tif"],
    "labels_crs": [CRS, *OTHER_CRSS],
    "labels_reversed": [False, True],
    "labels_joined": [False, False, True],
    "column": ["class", "Species", "LC_TYPE"],
    "zones_crs": [CRS, *OTHER_CRSS],
}


@dataclass(frozen=True)
class Delivery:
    """The defaults are the plain delivery. A cut is the row and column that make four files."""

    cube_format: str = "GeoTIFF"
    cube_cut: tuple[int, int] | None = None
    longest_first: bool = False  # the order of the bands
    micrometres: bool = False
    scale: float = 1  # that the cube declares
    south_up: bool = False
    zipped: bool = False
    heights_cut: tuple[int, int] | None = None
    height_unit: str = "m"
    heights_crs: str = CRS
    with_ground: bool = False  # a surface model and its ground model, in place of heights
    labels_format: str = ".gpkg"
    labels_crs: str = CRS
    labels_reversed: bool = False
    labels_joined: bool = False  # the shapes have only ids, and a table has their classes
    column: str = "class"
    zones_crs: str = CRS  # the zones are the mask too

    @classmethod
    def mixtures(cls, count, seed):
        """Random mixtures, among which each of the `CHOICES` is made about equally often."""
        random = np.random.default_rng(seed)
        dealt = [
            [values[turn % len(values)] for turn in random.permutation(count)]
            for values in CHOICES.values()
        ]
        return [cls(**dict(zip(CHOICES, one, strict=True))) for one in zip(*dealt, strict=True)]

    def scene(self, folder):
        hsi, lidar = folder / "hsi", folder / "lidar"
        hsi.mkdir()
        for number, window in enumerate(_pieces(self.cube_cut)):
            self._write_cube(hsi / f"part{'DACB'[number]}", window)
        models = {"dsm": GROUND + HEIGHTS, "dtm": GROUND} if self.with_ground else {"chm": HEIGHTS}
        for name, (number, window) in product(models, enumerate(_pieces(self.heights_cut))):
            self._write_heights(lidar / f"{name}_{number}.tif", models[name], window)
        return Scene.open(shutil.make_archive(hsi, "zip", hsi) if self.zipped else hsi, lidar)

    def _write_cube(self, stem, window):
        order = slice(None, None, -1 if self.longest_first else 1)
        values = (CUBE[order][window.slices] / self.scale).astype("int16")
        transform = TRANSFORM @ Affine.translation(window.col, window.row)
        if self.south_up and self.cube_format != "ENVI":
            values, transform = values[:, ::-1], transform @ Affine(1, 0, 0, 0, -1, window.rows)
        unit, per_unit = ("um", 1000) if self.micrometres else ("nm", 1)
        wavelengths = WAVELENGTHS_NM[order] / per_unit
        if self.cube_format in ("NetCDF", "Zarr"):
            self._write_variable(
                stem, values, transform, ("wavelength", wavelengths, {"units": unit})
            )
        elif self.cube_format == "a file a band":
            for band, nm in zip(values, WAVELENGTHS_NM[order], strict=True):
                self._write_image(stem.with_name(f"{stem.name}_{nm:g}nm.tif"), band, transform)
        elif self.cube_format == "named bands":
            names = [f"{wavelength:g} {unit}" for wavelength in wavelengths]
            self._write_image(stem.with_suffix(".tif"), values, transform, names)
        elif self.cube_format == "ENVI":
            write_tif(stem.with_suffix(".img"), values, transform, driver="ENVI")
            with stem.with_suffix(".hdr").open("a") as header:
                header.write(f"wavelength = {{{', '.join(map(str, wavelengths))}}}\n")
                header.write(f"reflectance scale factor = {1 / self.scale}\n")
        else:
            self._write_image(stem.with_suffix(".tif"), values, transform, wavelengths=wavelengths)

    def _write_image(self, path, values, transform, names=None, wavelengths=None):
        with rasterio.open(write_tif(path, values, transform, CRS, wavelengths), "r+") as dataset:
            dataset.scales = [self.scale] * dataset.count
            dataset.descriptions = names or dataset.descriptions

    def _write_variable(self, stem, values, transform, wavelengths):
        _, rows, cols = values.shape
        x, y = transform @ (np.arange(cols) + 0.5, 0), transform @ (0, np.arange(rows) + 0.5)
        attributes = {"scale_factor": float(self.scale), "crs": CRS}
        cube = ("y", "x", "wavelength"), values.transpose(1, 2, 0), attributes
        dataset = xarray.Dataset({"cube": cube}, {"x": x[0], "y": y[1], "wavelength": wavelengths})
        if self.cube_format == "Zarr":
            dataset.to_zarr(stem.with_suffix(".zarr"), zarr_format=2)
        else:
            dataset.to_netcdf(stem.with_suffix(".nc"), engine="scipy")

    def _write_heights(self, path, metres, window):
        values = (metres[window.slices] * PER_METRE[self.height_unit]).astype("float32")
        transform = TRANSFORM @ Affine.translation(window.col, window.row)
        if self.heights_crs == UTM_IN_FEET:
            transform = Affine.scale(PER_METRE["ft"]) @ transform
        with rasterio.open(write_tif(path, values, transform, self.heights_crs), "r+") as dataset:
            dataset.units = [self.height_unit]

    def labels(self, folder):
        path = folder / f"labels{self.labels_format}"
        if self.labels_format == ".tif":
            return _write_class_raster(path)
        order = slice(None, None, -1 if self.labels_reversed else 1)
        shapes, column, values = _in(self.labels_crs, SHAPES)[order], self.column, CLASSES[order]
        if self.labels_joined:
            ids = [f"T{number}" for number in range(len(shapes))]
            _write_table(folder / "field.csv", tree_id=ids, **{column: values})
            column, values = "tree_id", ids
        if self.labels_format == ".csv":
            crss = [self.labels_crs] * len(shapes)
            _write_table(path, WKT=[shape.wkt for shape in shapes], **{column: values}, crs=crss)
        else:
            write_vector(path, shapes, self.labels_crs, **{column: values})
        return f"{path}#join=field.csv" if self.labels_joined else path

    def zones(self, folder):
        shapes = _in(self.zones_crs, list(ZONES.values()))
        return write_vector(folder / "zones.gpkg", shapes, self.zones_crs, name=list(ZONES))


def _pieces(cut):
    rows, cols = ([0, cut[0], ROWS], [0, cut[1], COLS]) if cut else ([0, ROWS], [0, COLS])
    return [
        Window(top, left, bottom - top, right - left)
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(cols))
    ]


def _in(crs, shapes):
    convert = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform
    return shapely.transform(shapes, convert, interleaved=False)


def _write_table(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(";".join(row) for row in rows))


def _write_class_raster(path):
    codes = [NAMES.index(name) + 1 for name in CLASSES]
    image = rasterize(zip(SHAPES, codes, strict=True), TRUTH.shape, transform=TRANSFORM)
    with rasterio.open(write_tif(path, image.astype("uint8"), nodata=0), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(NAMES, 1)})
    return path
