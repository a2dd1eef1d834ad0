"""Collecting a tile's windows into an array, or into a Cloud-Optimized GeoTIFF."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from qiemamba.formats.gdal_opening import open_dataset, quietly
from qiemamba.formats.legends import CLASS_TAG
from qiemamba.formats.stores import GDAL_OPTIONS, PIXELS_ONLY, MemoryStore
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.raster import Raster
from qiemamba.guard import finished, writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.products import PRODUCTS

MOST_BYTES_IN_MEMORY = 16 * 2**20
GDAL_ERRORS = (RasterioError,)
BLOCK_SIDE, SMALL_BLOCK_SIDE = 512, 128


@dataclass(frozen=True)
class Layout:
    """What a raster's bands hold. True values are the stored ones times `scale`."""

    dtype: str
    nodata: float
    descriptions: tuple[str, ...]  # one for each band
    scale: float = 1.0
    unit: str | None = None
    classes: Classes | None = None  # the legend of a class map

    @classmethod
    def of(cls, layer: str, classes: Classes) -> "Layout":
        """The class map under the name "map", or one of PRODUCTS."""
        if layer == "map":
            return cls(classes.dtype, classes.nodata, ("class",), classes=classes)
        product = PRODUCTS[layer]
        prefixes = [f"{name}: " for name in classes.names] if product.per_class else [""]
        descriptions = tuple(prefix + product.description for prefix in prefixes)
        return cls(product.dtype, product.nodata, descriptions, product.scale)

    @property
    def count(self) -> int:
        return len(self.descriptions)


class ArraySink:
    """Windows of (bands, rows, cols), north up, go into `raster`. The rest is nodata."""

    def __init__(self, tile: Tile, layout: Layout) -> None:
        self.tags: dict[str, str] = {}
        self.values = np.full((layout.count, *tile.stored.shape), layout.nodata, layout.dtype)
        self.raster = Raster(
            tile.name,
            tile.stored,
            MemoryStore(self.values, (0, 1, 2)),
            layout.count,
            layout.dtype,
            nodata=layout.nodata,
            scale=layout.scale,
            tags=self.tags,
        )

    def write(self, window: Window, values: np.ndarray) -> None:
        self.raster.upright(self.values)[window.slices] = values

    def tag(self, tags: Mapping[str, str]) -> None:
        self.tags.update(tags)


class FileSink:
    """Windows of (bands, rows, cols), north up, go into a file, each once. The rest is nodata."""

    def __init__(self, draft: Any, tile: Tile, layout: Layout) -> None:
        self.draft, self.tile, self.layout = draft, tile, layout
        self.checksum = None if draft.driver == "MEM" else _Checksum(tile, layout)

    def write(self, window: Window, values: np.ndarray) -> None:
        stored = self.tile.stored_window(window)
        values = np.ascontiguousarray(self.tile.as_stored(values), self.layout.dtype)
        self.draft.write(values, window=stored.ranges)
        if self.checksum:
            self.checksum.add(stored, values)

    def tag(self, tags: Mapping[str, str]) -> None:
        self.draft.update_tags(**tags)


@contextmanager
def geotiff(path: Path, tile: Tile, layout: Layout) -> Iterator[FileSink]:
    """The file takes its name only once it is known to be complete."""
    with (
        finished(path) as partial,
        writing(path, *GDAL_ERRORS),
        checked_cog(partial, tile, layout) as sink,
    ):
        yield sink


@contextmanager
def checked_cog(partial: Path, tile: Tile, layout: Layout) -> Iterator[FileSink]:
    """Write a file in a scratch folder, by way of a draft that takes windows in any order.

    GDAL only logs some failures to write, such as a disk that fills as a file closes. So a file
    that is too large to make in memory is read back.
    """
    with rasterio.Env(**GDAL_OPTIONS):
        with _draft(partial.with_name("draft"), tile, layout) as draft:
            _describe(draft, layout)
            sink = FileSink(draft, tile, layout)
            yield sink
            _compress(draft, partial)
        if sink.checksum and _checksum_of(partial, tile, layout) != sink.checksum.value:
            raise OSError("it does not read back as written")


@contextmanager
def _draft(path: Path, tile: Tile, layout: Layout) -> Iterator[Any]:
    grid = tile.stored
    shape = layout.count, grid.rows, grid.cols
    profile: dict[str, Any] = {"count": layout.count, "height": grid.rows, "width": grid.cols}
    if grid.placed:
        profile |= {"crs": grid.crs, "transform": grid.transform}
    in_memory = math.prod(shape) * np.dtype(layout.dtype).itemsize <= MOST_BYTES_IN_MEMORY
    if not in_memory:  # left to itself, GDAL takes three or four bands of bytes for a photograph
        profile |= {"tiled": True, "bigtiff": "IF_SAFER", "photometric": "MINISBLACK"}
    driver = "MEM" if in_memory else "GTiff"
    with open_dataset(
        path, "w+", driver=driver, dtype=layout.dtype, nodata=layout.nodata, **profile
    ) as draft:
        if in_memory:  # this driver starts from zeros, whatever the nodata value
            draft.write(np.full(shape, layout.nodata, layout.dtype))
        yield draft


def _describe(dataset: Any, layout: Layout) -> None:
    dataset.descriptions = layout.descriptions
    if layout.scale != 1:
        dataset.scales = [layout.scale] * layout.count
    if layout.unit:
        dataset.units = [layout.unit] * layout.count
    classes = layout.classes
    if classes is None:
        return
    dataset.update_tags(1, **{f"{CLASS_TAG}{code}": name for code, name, _ in classes.legend})
    if classes.fits_colour_table:
        colours = {code: (*bytes.fromhex(colour[1:]), 255) for code, _, colour in classes.legend}
        dataset.write_colormap(1, colours | {classes.nodata: (0, 0, 0, 0)})


def _compress(draft: Any, path: Path) -> None:
    """Copy the draft to a COG. A small one is made in memory, since GDAL crashes on a full disk.

    A larger one has shown, with its draft, that the disk takes more than that.
    """
    if draft.driver != "MEM":
        return _copy_as_cog(draft, path)
    with MemoryFile() as file:
        _copy_as_cog(draft, file.name)
        path.write_bytes(file.getbuffer())


def _copy_as_cog(draft: Any, path: Path | str) -> None:
    side = SMALL_BLOCK_SIDE if max(draft.shape) <= SMALL_BLOCK_SIDE else BLOCK_SIDE
    options = {"compress": "DEFLATE", "level": 1, "blocksize": side, "bigtiff": "IF_SAFER"}
    try:
        with quietly():
            rasterio.shutil.copy(draft, path, "COG", overview_resampling="NEAREST", **options)
    except Exception as error:  # `copy` raises GDAL's own errors, which have no public class
        raise OSError(error) from error


class _Checksum:
    """A sum of values weighted by their places, so that windows may come in any shape or order.

    Nodata adds nothing, and so stands for every window that was never written.
    """

    def __init__(self, tile: Tile, layout: Layout) -> None:
        random = np.random.default_rng(0)
        self.by_band, self.by_row, self.by_col = (
            random.integers(2**32, size=size, dtype="uint32") | 1  # odd, so no error cancels
            for size in (layout.count, *tile.stored.shape)
        )
        self.nodata_bits = _bits(np.array(layout.nodata, layout.dtype))
        self.value = 0

    def add(self, window: Window, values: np.ndarray) -> None:
        _, rows, cols = window.slices
        lines = np.einsum("brc,c->br", _bits(values) ^ self.nodata_bits, self.by_col[cols])
        self.value = (self.value + int(self.by_band @ lines @ self.by_row[rows])) % 2**32


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def _checksum_of(path: Path, tile: Tile, layout: Layout) -> int:
    checksum = _Checksum(tile, layout)
    with open_dataset(path, "r", **PIXELS_ONLY) as written:
        for window in tile.stored.window.pieces(BLOCK_SIDE, BLOCK_SIDE):
            checksum.add(window, written.read(window=window.ranges))
    return checksum.value
