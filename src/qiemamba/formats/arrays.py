"""Rasters from bare arrays: NumPy, xarray, .npy, MATLAB and HDF5, NEON's included."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from qiemamba.cache import stamp
from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.formats.stores import Axes, Hdf5Store, MemoryStore, RawStore
from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster, in_nanometres
from qiemamba.geo.store import Store
from qiemamba.progress import note

Role = Literal["cube", "LiDAR", "labels", "mask", "map"]
BANDS_FIRST, BANDS_LAST = (0, 1, 2), (2, 0, 1)


@dataclass(frozen=True)
class Expected:
    """What an input is for, and what the other inputs say about its shape."""

    role: Role
    shapes: Collection[tuple[int, int]] = ()
    bands: int | None = None


def _order(name: str, shape: tuple[int, ...], source: Source, expected: Expected) -> Axes | None:
    """Which axes are bands, rows and columns. None if nothing decides it."""
    if len(shape) == 2:
        return (0, 1)
    if len(shape) != 3:
        raise InputError(f"{name} has shape {shape}. An image needs two or three axes.")
    if source.band_axis is not None:
        return (source.band_axis % 3, *(axis for axis in range(3) if axis != source.band_axis % 3))
    orders = (BANDS_LAST, BANDS_FIRST)
    fitting = [o for o in orders if (shape[o[1]], shape[o[2]]) in expected.shapes]
    fitting = fitting or [o for o in orders if shape[o[0]] == expected.bands]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has shape {shape}, so its bands could be first or last. "
            "Add #band-axis=0 or #band-axis=2 to its name (in Python, use Source)."
        )
    if not fitting and expected.role != "cube":  # these have few bands
        return BANDS_FIRST if shape[0] < shape[2] else BANDS_LAST
    return fitting[0] if fitting else None


def _raster(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    store: Callable[[Axes], Store],
    source: Source,
    expected: Expected,
    reverse: bool = False,
) -> Raster:
    """`reverse` says that the store holds the axes in the opposite order to the user's."""
    shape = shape[::-1] if reverse else shape
    order = _order(name, shape, source, expected)
    axes = order or BANDS_LAST
    *count, rows, cols = (shape[axis] for axis in axes)
    stored = tuple(len(shape) - 1 - axis for axis in axes) if reverse else axes
    return Raster(
        name,
        Grid(rows, cols),
        store(stored),
        count[0] if count else 1,
        dtype.name,
        band_axis_guessed=order is None,
    )


def open_memory(source: Source, expected: Expected) -> Raster:
    array = source.data
    if hasattr(array, "dims") and {"x", "y"} <= set(array.dims):
        return _open_data_array(source, expected)
    if np.ma.is_masked(array):
        array = array.astype("float32").filled(np.nan)
    array = np.asarray(array)
    store = partial(MemoryStore, array)
    return _raster(str(source), array.shape, array.dtype, store, source, expected)


def _open_data_array(source: Source, expected: Expected) -> Raster:
    """An xarray DataArray, placed by its x and y coordinates and its CF grid mapping."""
    array, attrs = source.data.transpose(..., "y", "x"), source.data.attrs
    store = partial(MemoryStore, array.variable)
    source = replace(source, band_axis=0)
    raster = _raster(str(source), array.shape, array.dtype, store, source, expected)
    grid, coords = raster.stored, array.coords
    if "x" in coords and "y" in coords and min(grid.shape) > 1:
        x, y = coords["x"].values, coords["y"].values
        dx, dy = (x[-1] - x[0]) / (len(x) - 1), (y[-1] - y[0]) / (len(y) - 1)
        crs = next((c.attrs["crs_wkt"] for c in coords.values() if "crs_wkt" in c.attrs), None)
        transform = Affine(dx, 0, x[0] - dx / 2, 0, dy, y[0] - dy / 2)
        grid = Grid(*grid.shape, transform, crs, placed=True)
    return replace(
        raster,
        stored=grid,
        nodata=attrs.get("_FillValue"),
        scale=float(attrs.get("scale_factor", 1)),
        shift=float(attrs.get("add_offset", 0)),
        wavelength_nm=in_nanometres(coords["wavelength"]) if "wavelength" in coords else None,
    )


def open_npy(path: Path, source: Source, expected: Expected) -> Raster:
    array = np.load(path, mmap_mode="r")
    reverse = not array.flags.c_contiguous
    shape = array.shape[::-1] if reverse else array.shape
    store = partial(RawStore, stamp(path), array.dtype.str, array.offset, shape)
    return _raster(str(path), shape, array.dtype, store, source, expected, reverse)


def open_container(path: Path, source: Source, expected: Expected) -> Raster:
    """The one fitting variable of a MATLAB or HDF5 file."""
    import h5py

    from qiemamba.formats.variables import hdf5_variables, mat_variables

    def chosen(variables: dict[str, Any], reverse: bool) -> tuple[Any, Raster]:
        array = variables[_choose(path, variables, source.name, expected, reverse)]
        store: Callable[[Axes], Store] = partial(MemoryStore, array)
        if isinstance(array, h5py.Dataset):
            store = partial(Hdf5Store, stamp(path), array.name)
        raster = _raster(str(path), array.shape, array.dtype, store, source, expected, reverse)
        for name, values in variables.items():
            if name.split(".")[-1].lower().startswith("wav") and values.size == raster.count > 1:
                raster = replace(raster, wavelength_nm=in_nanometres(values[()]))
        return array, raster

    if not h5py.is_hdf5(path):
        return chosen(mat_variables(path), reverse=False)[1]
    with h5py.File(path, "r") as file:
        variables = hdf5_variables(file)
        neon = [name for name in variables if name.endswith("Reflectance.Reflectance_Data")]
        if not neon or expected.role != "cube" or not neon[0].endswith(source.name or ""):
            return chosen(variables, reverse=path.suffix.lower() == ".mat")[1]
        source = replace(source, name=neon[0], band_axis=2)
        return _with_neon_metadata(*chosen(variables, reverse=False))


def _choose(
    path: Path, variables: dict[str, Any], name: str | None, expected: Expected, reverse: bool
) -> str:
    shapes = {key: tuple(a.shape[:: -1 if reverse else 1]) for key, a in variables.items()}
    if name:
        name = name.strip("/").replace("/", ".")
        fitting = [name] if name in shapes else [k for k in shapes if k.endswith(f".{name}")]
    else:
        fitting = [key for key, shape in shapes.items() if sum(side > 1 for side in shape) > 1]
        clues: list[Callable[[str], bool]] = [
            lambda key: shapes[key][:2] in expected.shapes or shapes[key][-2:] in expected.shapes,
            lambda key: _suits(expected.role, variables[key]),
        ]
        for clue in clues:
            fitting = list(filter(clue, fitting)) or fitting
    if len(fitting) != 1:
        listing = ", ".join(f"{key} {shapes[key]}" for key in (fitting or list(shapes))[:30])
        cause = "several arrays that could be" if fitting else f"no array {name or 'that fits'} for"
        raise InputError(
            f"{path} holds {cause} the {expected.role}: {listing or 'nothing'}. "
            f"Name one, as in {path.name}#NAME."
        )
    if len(shapes) > 1 and not name:
        note(f"Took the variable {fitting[0]} as the {expected.role}.")
    return fitting[0]


def _suits(role: Role, array: Any) -> bool:
    if role == "cube":
        return array.ndim == 3 and min(array.shape) > 4
    if role == "LiDAR":
        return array.ndim == 2 or min(array.shape) <= 4
    return array.ndim == 2 and not (np.nan_to_num(array[:256, :256]) % 1).any()


def _with_neon_metadata(data: Any, raster: Raster) -> Raster:
    def text(name: str) -> str:
        return np.ravel(data.parent[f"Metadata/Coordinate_System/{name}"][()]).astype(str)[0]

    col, row, x, y, dx, dy = map(float, text("Map_Info").split(",")[1:7])
    transform = Affine(dx, 0, x - (col - 1) * dx, 0, -dy, y + (row - 1) * dy)
    crs = CRS.from_epsg(int(float(text("EPSG Code")))).to_wkt()
    water = [span for key, span in data.parent.attrs.items() if key.startswith("Band_Window")]
    return replace(
        raster,
        stored=Grid(*raster.stored.shape, transform, crs, placed=True),
        nodata=float(np.ravel(data.attrs["Data_Ignore_Value"])[0]),
        scale=1 / float(np.ravel(data.attrs["Scale_Factor"])[0]),
        block=data.chunks[:2] if data.compression else (1, 1),
        bad_bands=frozenset(
            band
            for band, wavelength in enumerate(raster.wavelength_nm or ())
            if any(low <= wavelength <= high for low, high in water)
        ),
    )
