"""Rasters from bare arrays: NumPy's, in memory or as .npy, and xarray's."""

import os
from functools import partial
from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.cf.rasters import open_variables, raster_of
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.source import Source
from qiemamba.formats.stores import MemoryStore, RawStore, plain_strides
from qiemamba.geo.raster import Raster


def open_memory(source: Source, expected: Expected) -> Raster:
    array: Any = source.data
    if hasattr(array, "coords"):
        return _open_xarray(source, expected)
    if np.ma.is_masked(array):
        array = array.astype("float32").filled(np.nan)
    array = np.asarray(array)
    variable = Variable("array", array, partial(MemoryStore, array))
    return raster_of(Variables(str(source), {}), variable, source, expected)


def open_npy(file: File, source: Source, expected: Expected) -> Raster:
    formats = np.lib.format
    with file.open() as stream:
        is_old = formats.read_magic(stream) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0
        shape, reverse, dtype = read_header(stream)
        offset = stream.tell()
    shape = shape[::-1] if reverse else shape
    store = partial(RawStore, file, dtype.str, offset, shape, plain_strides(shape, dtype))
    outline = np.broadcast_to(np.zeros((), dtype), shape)
    if file.size < offset + outline.nbytes:
        raise InputError(
            f"{file} is cut short: its header describes {offset + outline.nbytes} bytes, and it "
            f"has {file.size}. Copy the file again."
        )
    variable = Variable("array", outline, store, reverse=reverse)
    return raster_of(Variables(file.name, {}, files=(file,)), variable, source, expected)


def _open_xarray(source: Source, expected: Expected) -> Raster:
    """A DataArray, or the one fitting variable of a Dataset. A lazy one stays lazy."""
    data: Any = source.data
    is_dataset = hasattr(data, "data_vars")
    arrays = data.variables if is_dataset else data.coords.variables
    found = {str(name): _variable(str(name), array, data.coords) for name, array in arrays.items()}
    usable = {name: v for name, v in found.items() if v.array.dtype.kind in "buif" or not v.shape}
    path = data.encoding.get("source")
    parts = arrays.values() if is_dataset else [data.variable]
    reads_file = path and os.path.exists(path) and any(map(_is_lazy_image, parts))
    files = (LocalFile.of(path),) if reads_file else ()
    variables = Variables(str(source), usable, data.attrs, files)
    if is_dataset:
        return open_variables(variables, source, expected)
    return raster_of(variables, _variable("array", data.variable, data.coords), source, expected)


def _is_lazy_image(array: Any) -> bool:
    """Whether its pixels are still in their file: two reads of loaded ones share their memory."""
    if array.ndim < 2:
        return False
    corner = (slice(1),) * array.ndim
    return bool(array.chunks) or not np.shares_memory(array[corner].values, array[corner].values)


def _variable(name: str, array: Any, coords: Any) -> Variable:
    attrs = dict(array.attrs)
    for dim in array.dims:
        if dim in coords and coords[dim].dtype.kind in "OSUT":
            attrs["band_names"] = coords[dim].values.tolist()
    if "grid_mapping" in array.encoding:
        attrs["grid_mapping"] = array.encoding["grid_mapping"]
    if {"scale_factor", "add_offset"} & set(array.encoding):
        # xarray has unpacked the values, but not their limits.
        attrs = {key: value for key, value in attrs.items() if not key.startswith("valid_")}
    return Variable(name, array, partial(MemoryStore, array), tuple(map(str, array.dims)), attrs)
