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
        found = {
            name: _variable(name, dataset.variables[name], copy, content)
            for name in dataset.variables
        }
        variables = Variables(file.name, found, _attributes(dataset), (copy,))
    return replace(open_variables(variables, source, expected), name=file.name)


def _variable(name: str, stored: Any, file: File, content: np.ndarray) -> Variable:
    """A variable that reads from our own map of the file, since SciPy's must be closed."""
    values = stored.data
    offset = values.ctypes.data - _whole_file(values).ctypes.data if values.size else 0
    array = np.ndarray(values.shape, values.dtype, content, offset, values.strides)
    store = partial(RawStore, file, values.dtype.str, offset, values.shape, values.strides)
    return Variable(name, array, store, stored.dimensions, _attributes(stored))


def _whole_file(view: np.ndarray) -> np.ndarray:
    return _whole_file(view.base) if isinstance(view.base, np.ndarray) else view


def _attributes(holder: Any) -> dict[str, Any]:
    """The NetCDF attributes of a file or variable, which SciPy mixes with its own attributes."""
    return {
        key: value
        for key, value in vars(holder).items()
        if isinstance(value, bytes | np.generic)
        or (isinstance(value, np.ndarray) and value.flags.owndata and key != "data")
    }
