"""Rasters that GDAL opens: GeoTIFF, ENVI, pictures and others."""

import math
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving
from rasterio.errors import NotGeoreferencedWarning

from qiemamba.cache import stamp
from qiemamba.errors import InputError
from qiemamba.formats.source import ENVI_DATA
from qiemamba.formats.stores import GdalStore, RawStore
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster, in_nanometres

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # such images pair by shape

CLASS_TAG = "CLASS_"  # followed by a class code, it holds the class's name
SMALL_BYTES = 3 * 2**19  # such a file is read whole, and its neighbours find their halos in it
ENVI_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (2, 0, 1)}


def data_file(path: Path) -> Path:
    """The data that an ENVI header describes. Any other path stands for itself."""
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in ENVI_DATA:
        for candidate in (f"{path.stem}{suffix}", f"{path.stem}{suffix.upper()}"):
            if path.with_name(candidate).is_file():
                return path.with_name(candidate)
    raise InputError(f"{path} is an ENVI header with no data file beside it. Name the data file.")


def open_gdal(path: Path) -> Raster:
    # GDAL's own check on the size of raw files gives no numbers; `_with_envi_header` does.
    with rasterio.Env(RAW_CHECK_FILE_SIZE="NO"), rasterio.open(path) as dataset:
        grid = Grid(dataset.height, dataset.width)
        if not dataset.transform.is_identity:
            crs = dataset.crs.to_wkt() if dataset.crs else ""
            crs = None if not crs or crs.startswith("LOCAL_CS") else crs
            grid = Grid(dataset.height, dataset.width, dataset.transform, crs, placed=True)
        scales, shifts = dataset.scales, dataset.offsets
        raster = Raster(
            str(path),
            grid,
            _store(dataset, path),
            dataset.count,
            dataset.dtypes[0],
            dataset.nodata,
            scales[0] if len(set(scales)) == 1 else scales,
            shifts[0] if len(set(shifts)) == 1 else shifts,
            _wavelengths(dataset),
            block=_block(dataset),
            unit=dataset.units[0],
            names={
                int(key.removeprefix(CLASS_TAG)): name
                for key, name in dataset.tags(1).items()
                if re.fullmatch(rf"{CLASS_TAG}\d+", key)
            },
            colours=_palette(dataset),
        )
        if dataset.driver != "ENVI":
            return raster
        header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        return _with_envi_header(raster, path, header)


def _size(dataset: Any) -> int:
    return math.prod(dataset.shape) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize


def _block(dataset: Any) -> tuple[int, int]:
    if _size(dataset) <= SMALL_BYTES:
        return dataset.shape
    return dataset.block_shapes[0] if dataset.compression else (1, 1)


def _store(dataset: Any, path: Path) -> GdalStore:
    direct = dataset.driver == "GTiff" and not dataset.compression
    if direct:  # only if the file has all of its bytes
        row, col = (np.array(dataset.shape) - 1) // dataset.block_shapes[0]
        items = (f"BLOCK_{item}_{col}_{row}" for item in ("OFFSET", "SIZE"))
        end = sum(int(dataset.get_tag_item(item, "TIFF", dataset.count) or 0) for item in items)
        direct = path.stat().st_size >= max(end, _size(dataset))
    interleaved = dataset.interleaving is Interleaving.pixel
    return GdalStore(stamp(path), interleaved, direct, keep_open=_block(dataset) == (1, 1))


def _palette(dataset: Any) -> dict[int, str]:
    """Colours by code. A transparent entry reads as black, the colour of no class."""
    if dataset.count > 1 or dataset.colorinterp[0] is not ColorInterp.palette:
        return {}
    entries = dataset.colormap(1).items()
    return {code: "#" + bytes(rgba[:3] if rgba[3] else 3).hex() for code, rgba in entries}


def _wavelengths(dataset: Any) -> tuple[float, ...] | None:
    values = []
    for band, description in enumerate(dataset.descriptions, 1):
        tags = {key.lower(): value for key, value in dataset.tags(band).items()}
        described = re.search(r"(\d+\.?\d*) ?(nm|nanomet|[uµ]m|micromet)", description or "", re.I)
        text = (
            tags.get("wavelength")
            or (described and described[1])
            or dataset.tags(band, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM")
        )
        if not text:
            return None
        values.append(float(text.split()[0]))
    return in_nanometres(values)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("{} \n").split(",") if item.strip()]


def _with_envi_header(raster: Raster, path: Path, header: dict[str, str]) -> Raster:
    """Apply the header fields that GDAL leaves to its caller."""
    good = _items(header.get("bbl", ""))
    factor = float(header.get("reflectance_scale_factor", 1)) or 1
    raster = replace(
        raster,
        bad_bands=frozenset(band for band, flag in enumerate(good) if not float(flag)),
        scale=1 / factor if raster.scale == 1 else raster.scale,
        names=dict(enumerate(_items(header.get("class_names", "")))),
    )
    if header.get("file_compression", "0") != "0":
        return raster
    axes = ENVI_AXES[header.get("interleave", "bsq").lower()]
    shape = tuple((raster.count, *raster.stored.shape)[axis] for axis in np.argsort(axes))
    dtype = np.dtype(raster.dtype).newbyteorder(">" if header.get("byte_order") == "1" else "<")
    offset = int(header.get("header_offset", 0))
    expected, found = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if found < expected:
        raise InputError(
            f"{path} is cut short: its header describes {expected} bytes, and it has {found}. "
            "Copy the file again, or correct the header."
        )
    return replace(raster, store=RawStore(stamp(path), dtype.str, offset, shape, axes))
