"""Collecting a tile's windows into an array, or into a Cloud-Optimized GeoTIFF."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from qiemamba.errors import OutputError
from qiemamba.formats.gdal import CLASS_TAG
from qiemamba.formats.stores import GDAL_OPTIONS, PIXELS_ONLY, MemoryStore
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.raster import Raster
from qiemamba.guard import finished, write_text
from qiemamba.labels.classes import Classes
from qiemamba.mapping.products import PRODUCTS, Product

JOB_TAG = "QIEMAMBA_JOB"
MOST_BYTES_IN_MEMORY = 16 * 2**20


@dataclass(frozen=True)
class Output:
    """One layer of one tile: the class map under the name "map", or one of PRODUCTS."""

    name: str
    tile: Tile
    classes: Classes

    @property
    def product(self) -> Product:
        return PRODUCTS.get(self.name) or Product(self.classes.dtype, "class")

    @property
    def nodata(self) -> int:
        return self.classes.nodata if self.name == "map" else self.product.nodata

    @property
    def count(self) -> int:
        return len(self.classes) if self.product.per_class else 1


class Sink(Protocol):
    def write(self, window: Window, values: np.ndarray) -> None: ...


class ArraySink:
    def __init__(self, output: Output) -> None:
        tile, product = output.tile, output.product
        self.values = np.full((output.count, *tile.stored.shape), output.nodata, product.dtype)
        store = MemoryStore(self.values, (0, 1, 2))
        described = output.count, product.dtype, output.nodata, product.scale
        self.raster = Raster(tile.name, tile.stored, store, *described)

    def write(self, window: Window, values: np.ndarray) -> None:
        self.raster.upright(self.values)[window.slices] = values


class _DatasetSink:
    def __init__(self, dataset: Any, tile: Tile) -> None:
        self.dataset, self.tile = dataset, tile
        self.checksums: dict[Any, int] = {}

    def write(self, window: Window, values: np.ndarray) -> None:
        row, col, rows, cols = self.tile.stored_window(window)
        place = (row, row + rows), (col, col + cols)
        values = np.ascontiguousarray(self.tile.as_stored(values))
        self.dataset.write(values, window=place)
        self.checksums[place] = zlib.crc32(values.data)


@contextmanager
def file_sink(output: Output, path: Path, tags: Mapping[str, str]) -> Iterator[Sink]:
    """The file takes its name only once it is complete, and has read back as it was written."""
    grid = output.tile.stored
    size = grid.rows * grid.cols * output.count * np.dtype(output.product.dtype).itemsize
    small = size <= MOST_BYTES_IN_MEMORY
    profile = {
        **(
            {"driver": "MEM"}
            if small
            else {"driver": "GTiff", "tiled": True, "bigtiff": "IF_SAFER"}
        ),
        **({"crs": grid.crs, "transform": grid.transform} if grid.placed else {}),
        "height": grid.rows,
        "width": grid.cols,
        "count": output.count,
        "dtype": output.product.dtype,
        "nodata": output.nodata,
    }
    try:
        with finished(path) as partial, rasterio.Env(**GDAL_OPTIONS):
            with rasterio.open(partial.with_name("draft"), "w+", **profile) as draft:
                _describe(draft, output, tags)
                yield (sink := _DatasetSink(draft, output.tile))
                options = {"compress": "DEFLATE", "level": 1, "overview_resampling": "NEAREST"}
                options["blocksize"] = 128 if max(grid.shape) <= 128 else 512
                rasterio.shutil.copy(draft, partial, "COG", bigtiff="IF_SAFER", **options)
            # GDAL only logs some failures to write, such as a disk that fills as a file closes.
            with rasterio.open(partial, **PIXELS_ONLY) as written:
                for place, checksum in sink.checksums.items():
                    if zlib.crc32(written.read(window=place).data) != checksum:
                        raise OSError("it does not read back as written")
    except (OSError, RasterioError, CPLE_BaseError) as error:
        raise OutputError(
            f"{path} could not be written: {error.__cause__ or error}. "
            "Check the folder's permissions and the free disk space, then run again."
        ) from error


def _describe(dataset: Any, output: Output, tags: Mapping[str, str]) -> None:
    classes, product = output.classes, output.product
    dataset.update_tags(**tags)
    if product.scale != 1:
        dataset.scales = [product.scale] * output.count
    names = [f"{name}: " for name in classes.names] if product.per_class else [""]
    dataset.descriptions = [name + product.description for name in names]
    if output.name == "map":
        dataset.update_tags(1, **{f"{CLASS_TAG}{code}": name for code, name, _ in classes.legend})
        if classes.dtype != "uint32":
            colours = {
                code: (*bytes.fromhex(colour[1:]), 255) for code, _, colour in classes.legend
            }
            dataset.write_colormap(1, colours | {classes.nodata: (0, 0, 0, 0)})


def job_of(path: Path) -> str | None:
    """The key of the job that wrote a file, if one did."""
    try:
        with rasterio.open(path) as dataset:
            return dataset.tags().get(JOB_TAG)
    except RasterioError:
        return None


def write_legend(path: Path, classes: Classes) -> None:
    """Class names where QGIS's legend looks for them, which is beside the GeoTIFF."""
    names = dict(zip(classes.codes, classes.names, strict=True))
    if classes.dtype == "uint8" and any(name != str(code) for code, name in names.items()):
        root = ElementTree.Element("PAMDataset")
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        categories = ElementTree.SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            ElementTree.SubElement(categories, "Category").text = names.get(code, "")
        write_text(Path(f"{path}.aux.xml"), ElementTree.tostring(root, "unicode"))
