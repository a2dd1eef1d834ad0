"""ENVI files: raw values that a header describes, or a TIFF with such a header beside it."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import rasterio
from rasterio.io import MemoryFile

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.gdal import described, open_gdal
from qiemamba.formats.gdal_opening import open_dataset
from qiemamba.formats.header import Header
from qiemamba.formats.legends import with_legend
from qiemamba.formats.listing import ENVI_DATA
from qiemamba.formats.source import Source
from qiemamba.formats.stores import GdalStore, RawStore
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store
from qiemamba.limits import check_limit
from qiemamba.rules.declared import leave_out

SIDE_LAYERS = r"^(dark|white)ref_"  # Specim's calibration frames
A_LIBRARY = (
    "a spectral library: a list of spectra, with no place on the ground. "
    "Give it alone, as the --labels of `qiemamba train`."
)
IMAGES = (".tif", ".tiff", ".geotiff", ".jp2")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (2, 0, 1)}
TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
FOR_GDAL = (
    *("samples", "lines", "bands", "data_type", "band_names", "class_lookup"),
    *("map_info", "coordinate_system_string", "projection_info", "geo_points", "rpc_info"),
)


def data_file(file: File) -> File:
    """The data that a header describes. Any other file stands for itself."""
    if file.suffix != ".hdr":
        return file
    data = file.companion(*ENVI_DATA, *IMAGES, ".flt")
    if data is None:
        _refuse_library(file, Header.read(file))
        raise InputError(f"{file} is a header with no data file beside it. Name the data file.")
    return data


def is_envi(file: File) -> bool:
    """Whether an ENVI header describes this file."""
    # A preview `a.png` does not own the header `a.hdr` if `a.bsq` lies beside both.
    header = Header.beside(file)
    if header is None:
        return False
    is_usual = file.suffix in (*ENVI_DATA, *IMAGES) or header.file.stem == file.basename
    return is_usual or header.file.companion(*ENVI_DATA, *IMAGES) is None


def open_envi(file: File, source: Source, expected: Expected) -> Raster:
    """The file with its header applied. Without a header, it is whatever GDAL makes of it."""
    header = Header.beside(file)
    if header is None:
        return open_gdal(file, source, expected)
    _refuse_library(file, header)
    if file.suffix in IMAGES or file.head(4) in TIFF_STARTS:
        return _with_header(open_gdal(file, source, expected), file, header)
    check_limit(file, "bands", header.count("bands"))
    check_limit(file, "pixels a side", max(header.count("lines"), header.count("samples")))
    store, sidecar = raw_store(file, header), file.beside(f"{file.basename}.aux.xml")
    with _stand_in(header, sidecar) as dataset:
        raster = described(dataset, file, store, dataset.indexes)
        if expected.is_classes and raster.count == 1:
            raster = with_legend(raster, dataset, file, source)
        deleted = {key.lower() for key in dataset.tags(ns="ENVI")} - set(header.fields)
    # GDAL's sidecar keeps a copy of the header as it once was.
    if "data_ignore_value" in deleted:
        raster = replace(raster, nodata=None, band_nodata=None)
    if "wavelength" in deleted:
        raster = replace(raster, wavelength_nm=None)
    mask = file.beside(f"{file.basename}.msk")
    files = tuple(filter(None, (file, sidecar, mask, *raster.files)))
    masks = (GdalStore(mask, (1,), "uint8"),) if mask else ()
    return header.applied(replace(raster, files=files, masks=masks))


def _refuse_library(file: File, header: Header) -> None:
    if header.is_library:
        raise InputError(f"{file} is {A_LIBRARY}")


def _with_header(image: Raster, file: File, header: Header) -> Raster:
    if header.file.stem != file.basename and header.file.companion(*ENVI_DATA):
        return image  # the header is that of a raw file of the same name
    if header.count("bands", image.count) != image.count:
        leave_out(f"a header of other bands than {file.basename} has", [header.file.basename])
        return image
    same_size = image.stored.shape == (header.count("lines", 0), header.count("samples", 0))
    if not image.stored.placed and same_size and "map_info" in header.fields:
        with _stand_in(header, None) as dataset:
            image = replace(image, stored=described(dataset, file, image.store, (1,)).stored)
    return header.applied(image)


@contextmanager
def _stand_in(header: Header, sidecar: File | None) -> Iterator[Any]:
    """A dataset without pixels, from which GDAL gives the grid, the CRS and the sidecar's items."""
    _check_map_info(header)
    folder = uuid.uuid4().hex
    contents = {"a.img": bytes(2), "a.hdr": header.for_gdal(*FOR_GDAL)}
    if sidecar and sidecar.size:
        contents["a.img.aux.xml"] = sidecar.read_metadata()
    with ExitStack() as stack:
        files = [
            stack.enter_context(MemoryFile(content, dirname=folder, filename=name))
            for name, content in contents.items()
        ]
        stack.enter_context(rasterio.Env(RAW_CHECK_FILE_SIZE="NO"))
        yield stack.enter_context(open_dataset(files[0].name, driver="ENVI"))


def _check_map_info(header: Header) -> None:
    """GDAL would read a word as 0, and pass over a list that is too short."""
    items = header.items("map_info")
    try:
        numbers = [float(item) for item in items[1:7]]
    except ValueError:
        numbers = []
    if items and len(numbers) != 6:
        raise header.refusal("map_info", "which lacks the six numbers that place the image")


def raw_store(file: File, header: Header) -> Store:
    dtype = _dtype(header)
    if header.count("file_compression", 0):
        indexes = tuple(range(1, header.count("bands") + 1))
        return GdalStore(file, indexes, dtype.name, keep_open=isinstance(file, LocalFile))
    by_suffix = file.suffix[1:] if file.suffix[1:] in AXES else "bsq"
    interleave = header.fields.get("interleave", by_suffix).lower()
    if interleave not in AXES:
        raise header.refusal("interleave", f"which is none of {', '.join(AXES)}")
    sizes = [header.count(key) for key in ("bands", "lines", "samples")]
    shape = tuple(sizes[axis] for axis in np.argsort(AXES[interleave]))
    major, minor = (_padding(header, f"{frame}_frame_offsets") for frame in ("major", "minor"))
    offset = header.count("header_offset", 0)
    if interleave == "bsq" and not any(minor):  # GDAL takes a line for the major frame here too
        padded_line = shape[2] * dtype.itemsize + sum(major)
        if file.size >= offset + shape[0] * shape[1] * padded_line:
            major, minor = minor, major
    line = shape[2] * dtype.itemsize + sum(minor)
    strides = (shape[1] * line + sum(major), line, dtype.itemsize)
    first = offset + major[0] + minor[0]
    store = RawStore(file, dtype.str, first, shape, strides, AXES[interleave])
    if file.size < store.end:
        raise InputError(
            f"{file} is cut short: its header describes {store.end} bytes, and it has "
            f"{file.size}. Copy the file again, or correct the header."
        )
    _check_surplus(file, file.size - store.end, sizes, dtype)
    return store


def _check_surplus(file: File, surplus: int, sizes: list[int], dtype: np.dtype) -> None:
    """Stop if the extra bytes make whole bands or lines. Any others may be a trailer."""
    bands, lines, samples = sizes
    parts = (lines * samples * dtype.itemsize, bands * samples * dtype.itemsize)
    if surplus and all(parts) and any(surplus % part == 0 for part in parts):
        raise InputError(
            f"{file} has {surplus:,} bytes more than its header describes, which make whole bands "
            "or lines. Correct the header's `bands`, `lines`, `header offset` or `data type`."
        )


def _dtype(header: Header) -> np.dtype:
    code, order = header.count("data_type"), header.count("byte_order", 0)
    if code not in TYPES:
        raise header.refusal("data_type", "which is no type of real numbers")
    if order > 1:
        raise header.refusal("byte_order", "which is neither 0 nor 1")
    return np.dtype("<>"[order] + TYPES[code])


def _padding(header: Header, key: str) -> tuple[int, ...]:
    """The bytes before each frame, and after it."""
    padding = header.numbers(key, 2)
    if padding is None:
        return 0, 0
    if not all(0 <= side < 2**31 and side % 1 == 0 for side in padding):
        raise header.refusal(key, "which are no counts of bytes")
    return tuple(map(int, padding))
