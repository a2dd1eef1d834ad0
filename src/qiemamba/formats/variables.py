"""The named arrays inside MATLAB and HDF5 files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from qiemamba.limits import check_limit


def mat_variables(path: Path) -> dict[str, Any]:
    """Numeric arrays of a version 5 file, by dotted name. The format has no windowed reads."""
    values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path))
    check_limit(path, "bytes to load at once", 2 * values, "Save it as -v7.3 or GeoTIFF.")
    return dict(_walk(scipy.io.loadmat(path, simplify_cells=True), (), path))


def hdf5_variables(file: h5py.File) -> dict[str, Any]:
    """Numeric datasets by dotted name, with MATLAB's structs and cells followed."""
    return dict(_walk(file, (), Path(file.filename)))


def _walk(node: Any, trail: tuple[str, ...], path: Path) -> Iterator[tuple[str, Any]]:
    check_limit(path, "levels of nesting", len(trail), "Save the array at the top level.")
    children: Any = []
    if isinstance(node, h5py.Group):  # links to other files are not followed
        own = [key for key in node if isinstance(node.get(key, getlink=True), h5py.HardLink)]
        children = [(key, node[key]) for key in own]
    elif isinstance(node, dict):
        children = node.items()
    elif isinstance(node, scipy.io.matlab.mat_struct):
        children = vars(node).items()
    elif isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype):
        children = enumerate(node.file[reference] for reference in node[()].ravel())
    elif isinstance(node, list) or (isinstance(node, np.ndarray) and node.dtype == object):
        children = enumerate(node)
    elif isinstance(node, np.ndarray | h5py.Dataset) and node.dtype.kind in "buif":
        yield ".".join(trail), node
    for key, child in children:
        if not str(key).startswith(("_", "#")):
            yield from _walk(child, (*trail, str(key)), path)
