"""TIFF files that hold a cube as several pages."""

import json
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.gdal_opening import open_dataset
from qiemamba.formats.source import Source
from qiemamba.formats.stores import MemoryStore
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.limits import check_limit


@dataclass(frozen=True)
class PageStore:
    file: File
    page: int  # counted from 1

    def open(self) -> Any:
        return open_dataset(f"GTIFF_DIR:{self.page}:{self.file.local()}")

    def read(self, window: Window) -> np.ndarray:
        with self.open() as dataset:
            return dataset.read(window=window.ranges)


def pages_of(dataset: Any, file: File) -> list[PageStore]:
    """The pages of a TIFF that has several. Overviews and masks are no pages."""
    if dataset.driver != "GTiff":
        return []
    numbers = sorted(int(name.split(":")[1]) for name in dataset.subdatasets)
    return [PageStore(file, number) for number in numbers]


def is_bare_array(dataset: Any, pages: list[PageStore]) -> bool:
    """tifffile cuts an array into pages along its first axis, which may be the rows."""
    try:
        shape = json.loads(dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", ""))["shape"]
    except (ValueError, TypeError, KeyError):
        return False
    is_placed = not dataset.transform.is_identity
    return shape == [len(pages), *dataset.shape] and dataset.count == 1 and not is_placed


def open_bare_array(
    dataset: Any, pages: list[PageStore], source: Source, expected: Expected
) -> Raster:
    file, shape, dtype = pages[0].file, (len(pages), *dataset.shape), np.dtype(dataset.dtypes[0])
    size = math.prod(shape) * dtype.itemsize
    check_limit(file, "bytes to load at once", size, "Save it as a GeoTIFF or with numpy.save.")
    array = np.empty(shape, dtype)
    for page, values in zip(pages, array, strict=True):
        values[:] = page.read(Window(0, 0, *dataset.shape))[0]
    variable = Variable("array", array, partial(MemoryStore, array))
    raster = raster_of(Variables(file.name, {}, files=(file,)), variable, source, expected)
    return replace(raster, nodata=dataset.nodata)
