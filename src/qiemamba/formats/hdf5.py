"""HDF5 files, and so NetCDF-4 and MATLAB 7.3."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from qiemamba.formats.cf.rasters import open_variables
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.chunks import quickest
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.source import Source
from qiemamba.formats.stores import Axes, cut
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.limits import LIMITS, check_limit

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SIGNATURE_PLACES = (0, 512, 1024, 2048, 4096)
BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
REMEDY = "Save the array at the top level of a file of its own."


@lru_cache(maxsize=16)  # several readers ask in turn
def is_hdf5(file: File) -> bool:
    head = file.head(SIGNATURE_PLACES[-1] + len(SIGNATURE))
    return any(head.startswith(SIGNATURE, place) for place in SIGNATURE_PLACES)


def holds(file: File, *paths: str) -> bool:
    """Whether this is an HDF5 file with one of these groups or datasets."""
    if not is_hdf5(file):
        return False
    with opened(file) as root:
        return any(path in root for path in paths)


def open_hdf5(file: File, source: Source, expected: Expected) -> Raster:
    with opened(file) as root:
        return open_variables(variables_of(root, file), source, expected)


@contextmanager
def opened(file: File) -> Iterator[Any]:
    import h5py

    with ExitStack() as stack:
        place = file.location if isinstance(file, LocalFile) else stack.enter_context(file.open())
        yield stack.enter_context(h5py.File(place, "r"))


@dataclass(frozen=True)
class Hdf5Store:
    file: File
    dataset: str
    axes: Axes
    contiguous: bool = False  # it is not cut into chunks

    def read(self, window: Window) -> np.ndarray:
        if self.contiguous and len(self.axes) == 3:
            self.file.prefetch()
        with opened(self.file) as root:
            return cut(quickest(root[self.dataset]), self.axes, window)


def variables_of(root: Any, file: File) -> Variables:
    """The datasets, with MATLAB's structs and cells followed."""
    import h5py

    nodes = list(islice(_walk(root, (), file), LIMITS["entries"] + 1))
    check_limit(file, "entries", len(nodes), REMEDY)
    is_matlab = file.suffix == ".mat" or file.head(6) == b"MATLAB"
    found = {
        name: Variable(
            name,
            node,
            partial(Hdf5Store, file, node.name, contiguous=node.chunks is None),
            _dims(node),
            ChainMap(_band_names(node), node.attrs),
            node.chunks if node.id.get_create_plist().get_nfilters() else None,
            reverse=is_matlab,
        )
        for name, node in nodes
        if isinstance(node, h5py.Dataset) and _is_variable(node)
    }
    return Variables(file.name, found, root.attrs, (file,))


def _is_variable(dataset: Any) -> bool:
    """Numbers, or a grid mapping, which may be of any type. A bare dimension holds no values."""
    name = dataset.attrs.get("NAME")
    if dataset.shape is None or (isinstance(name, bytes) and name.startswith(BARE_DIMENSION)):
        return False
    return dataset.dtype.kind in "buif" or (dataset.size == 1 and len(dataset.attrs) > 0)


def _band_names(dataset: Any) -> dict[str, Any]:
    """As an attribute, the coordinate of an axis that holds text."""
    scales = [dim[0] for dim in dataset.dims if len(dim)] if _dims(dataset) else []
    texts = [s for s in scales if s.dtype.kind in "OS" and s.size <= LIMITS["bands"]]
    return {"band_names": texts[-1][()]} if texts else {}


def _dims(dataset: Any) -> tuple[str, ...]:
    if "DIMENSION_LIST" not in dataset.attrs and "DIMENSION_LABELS" not in dataset.attrs:
        return ()
    return tuple(dim[0].name.rpartition("/")[2] if len(dim) else dim.label for dim in dataset.dims)


def _walk(node: Any, trail: tuple[str, ...], file: File) -> Iterator[tuple[str, Any]]:
    import h5py

    check_limit(file, "levels of nesting", len(trail), REMEDY)
    yield ".".join(trail), node
    children: Any = ()
    if isinstance(node, h5py.Group):  # links to other files are not followed
        own = (key for key in node if isinstance(node.get(key, getlink=True), h5py.HardLink))
        children = ((key, node[key]) for key in own if not key.startswith(("_", "#")))
    elif isinstance(node, h5py.Dataset) and h5py.check_ref_dtype(node.dtype):
        check_limit(file, "entries", node.size, REMEDY)
        children = enumerate(node.file[reference] for reference in np.ravel(node[()]))
    for key, child in children:
        yield from _walk(child, (*trail, str(key)), file)
