"""Zarr stores of versions 2 and 3, as xarray, GDAL or Zarr itself writes them."""

import base64
import struct
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.cf.rasters import open_variables
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.listing import ZARR_INDEXES
from qiemamba.formats.remote import RemoteFile
from qiemamba.formats.source import Source
from qiemamba.formats.stores import Axes, cut
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.limits import LIMITS, check_limit


def is_zarr(file: File) -> bool:
    return file.basename in ZARR_INDEXES or (isinstance(file, LocalFile) and file.location.is_dir())


def store_of(file: File) -> File:
    """A local store's folder, given its index file. A server has no folders, so the index stays."""
    if isinstance(file, LocalFile) and file.basename in ZARR_INDEXES:
        return LocalFile.of(file.location.parent, _name(file), file.archive)
    return file


def open_zarr(file: File, source: Source, expected: Expected) -> Raster:
    import zarr

    root = _root(file)
    nodes: list[tuple[str, Any]] = [("", root)]
    if isinstance(root, zarr.Group):
        nodes = list(islice(root.members(LIMITS["levels of nesting"]), LIMITS["entries"] + 1))
        check_limit(file, "entries", len(nodes), "Name the array's own folder.")
    if not nodes:
        raise InputError(
            f"{_name(file)} lists no array. A store on a server needs consolidated metadata, "
            "which zarr.consolidate_metadata writes."
        )
    arrays = [_variable(file, path, node) for path, node in nodes if isinstance(node, zarr.Array)]
    found = {variable.name: variable for variable in arrays}
    attrs = {"crs_wkt": _crs_beside(file), **root.attrs}
    return open_variables(Variables(_name(file), found, attrs, (file,)), source, expected)


def _crs_beside(file: File) -> str | None:
    """GDAL keeps the CRS of an array of several bands in a file of its own inside the store."""
    folder = f"{file.location.name}/" if isinstance(file, LocalFile) else ""
    sidecar = file.beside(f"{folder}pam.aux.xml")
    return ElementTree.fromstring(sidecar.read_metadata()).findtext(".//SRS") if sidecar else None


@dataclass(frozen=True)
class ZarrStore:
    file: File
    path: str
    array: Any = field(repr=False, compare=False)  # only metadata: it holds no file open
    axes: Axes

    def read(self, window: Window) -> np.ndarray:
        return cut(self.array, self.axes, window)


def _name(file: File) -> str:
    return file.name[: -len(file.basename) - 1] if file.basename in ZARR_INDEXES else file.name


def _root(file: File) -> Any:
    import zarr

    if isinstance(file, RemoteFile):
        from qiemamba.formats.remote_zarr import StoreFiles

        store = zarr.storage.FsspecStore(StoreFiles(file), read_only=True, path="")
        return zarr.open(store, mode="r")
    return zarr.open(file.local(), mode="r")


def _variable(file: File, path: str, array: Any) -> Variable:
    attrs = dict(array.attrs)
    dims = attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None) or ()
    fill = attrs.get("_FillValue")
    if isinstance(fill, str) and fill.endswith("="):  # as xarray writes a float in version 3
        attrs["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    # Version 3 always has a fill value, and so has a bare array: a zero there declares nothing.
    stored_fill = array.metadata.fill_value
    is_declared = stored_fill or (dims and array.metadata.zarr_format == 2)
    if fill is None and stored_fill is not None and is_declared:
        attrs["_FillValue"] = stored_fill
    name = path.replace("/", ".") or "array"
    store = partial(ZarrStore, file, path, array)
    return Variable(name, array, store, tuple(map(str, dims)), attrs, array.chunks)
