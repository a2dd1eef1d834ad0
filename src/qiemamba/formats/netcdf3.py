"""Classic NetCDF files. Those of version 4 are HDF5."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qiemamba.formats.cf.rasters import open_variables
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.source import Source
from qiemamba.formats.stores import RawStore
from qiemamba.geo.raster import Raster


def is_netcdf3(file: File) -> bool:
    return file.head(4) in (b"CDF\x01", b"CDF\x02")


def open_netcdf3(file: File, source: Source, expected: Expected) -> Raster:
    from scipy.io import netcdf_file

    copy = file if isinstance(file, LocalFile) else LocalFile.of(file.local(), file.name, file)
    content = np.memmap(copy.location, "uint8", "r")
    with netcdf_file(copy.location, mmap=True) as dataset:
        found = {name: _variable(dataset, name, copy, content) for name in dataset.variables}
        variables = Variables(file.name, found, dict(dataset._attributes), (copy,))
    return replace(open_variables(variables, source, expected), name=file.name)


def _variable(dataset: Any, name: str, file: File, content: np.ndarray) -> Variable:
    """SciPy finds where the values lie. They are read from there, since its file must close."""
    stored = dataset.variables[name]
    values = stored.data
    offset = values.ctypes.data - dataset._mm_buf.ctypes.data if values.size else 0
    array = np.ndarray(values.shape, values.dtype, content, offset, values.strides)
    store = partial(RawStore, file, values.dtype.str, offset, values.shape, values.strides)
    return Variable(name, array, store, stored.dimensions, dict(stored._attributes))
