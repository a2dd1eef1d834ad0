"""MATLAB files of version 5, which have no windowed reads. Those of 7.3 are HDF5."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.formats.cf.rasters import open_variables
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.stores import MemoryStore
from qiemamba.geo.raster import Raster
from qiemamba.limits import check_limit


def open_matlab(file: File, source: Source, expected: Expected) -> Raster:
    arrays = mat_variables(file.local(), file.name)
    found = {name: Variable(name, a, partial(MemoryStore, a)) for name, a in arrays.items()}
    return open_variables(Variables(file.name, found, files=(file,)), source, expected)


def mat_variables(path: Path, name: str | None = None) -> dict[str, np.ndarray]:
    """Numeric arrays by dotted name, with structs and cells followed."""
    import scipy.io

    name = name or str(path)
    values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path))
    check_limit(name, "bytes to load at once", 2 * values, "Save it as -v7.3 or GeoTIFF.")
    return dict(_walk(scipy.io.loadmat(path, simplify_cells=True), (), name))


def _walk(node: Any, trail: tuple[str, ...], name: str) -> Iterator[tuple[str, np.ndarray]]:
    from scipy.io.matlab import mat_struct

    check_limit(name, "levels of nesting", len(trail), "Save the array at the top level.")
    is_array = isinstance(node, np.ndarray)
    children: Any = ()
    if isinstance(node, dict):
        children = node.items()
    elif isinstance(node, mat_struct):
        children = vars(node).items()
    elif isinstance(node, list) or (is_array and node.dtype == object):
        children = enumerate(node)
    elif is_array and node.dtype.kind in "buif":
        yield ".".join(trail), node
    for key, child in children:
        if not str(key).startswith("_"):
            yield from _walk(child, (*trail, str(key)), name)
