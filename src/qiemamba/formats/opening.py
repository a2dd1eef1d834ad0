"""The one way in for rasters: open any format, apply the user's hints, pair with the scene."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import rasterio

from qiemamba.errors import InputError, reading
from qiemamba.formats.arrays import Expected, open_container, open_memory, open_npy
from qiemamba.formats.gdal import data_file, open_gdal
from qiemamba.formats.source import Source
from qiemamba.formats.stores import GDAL_OPTIONS
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.limits import LIMITS
from qiemamba.progress import note

CONTAINERS = {".mat", ".h5", ".hdf5", ".he5"}
RASTERS = {".tif", ".tiff", ".hdr", ".img", ".vrt", ".jp2", ".asc", ".npy", *CONTAINERS}
PICTURES = {".png", ".bmp", ".gif"}


def open_rasters(source: Source, expected: Expected) -> list[Raster]:
    if source.in_memory:
        return [_hinted(open_memory(source, expected), source)]
    suffixes = RASTERS | PICTURES if expected.role in ("labels", "mask") else RASTERS
    paths = sorted({data_file(path) for path in source.files(suffixes)})
    with rasterio.Env(**GDAL_OPTIONS):
        return [_hinted(_open_file(path, source, expected), source) for path in paths]


def _open_file(path: Path, source: Source, expected: Expected) -> Raster:
    with reading(path, f"the {expected.role}"):
        if path.suffix.lower() == ".npy":
            return open_npy(path, source, expected)
        if path.suffix.lower() in CONTAINERS:
            return open_container(path, source, expected)
        return open_gdal(path)


def _hinted(raster: Raster, source: Source) -> Raster:
    if source.crs:
        raster = replace(raster, stored=replace(raster.stored, crs=source.crs))
    if source.nodata is not None:
        raster = replace(raster, nodata=source.nodata)
    if source.scale is not None:
        raster = replace(raster, scale=source.scale)
    if source.bands is not None:
        if not source.bands or not 1 <= min(source.bands) <= max(source.bands) <= raster.count:
            raise InputError(f"{raster.name} has bands 1 to {raster.count}. Correct #bands=.")
        raster = replace(raster, selection=tuple(band - 1 for band in source.bands))
    return raster


def paired(rasters: Sequence[Raster], tiles: Sequence[Tile]) -> list[Raster]:
    """Place rasters on the scene. Where either lacks georeferencing, equal shapes decide."""
    if tiles[0].grid.placed and all(raster.grid.placed for raster in rasters):
        if any((raster.grid.crs is None) != (tiles[0].grid.crs is None) for raster in rasters):
            note("One input has coordinates but no CRS; took it to share the other's.")
        return with_crs(rasters, tiles[0].grid.crs)
    placed = []
    for raster in rasters:
        partners = [tile for tile in tiles if tile.stored.shape == raster.stored.shape]
        twins = [other for other in rasters if other.stored.shape == raster.stored.shape]
        if len(partners) != 1 or len(twins) != 1:
            raise InputError(
                f"{raster.name} has shape {raster.stored.shape} and {tiles[0].name} has "
                f"{tiles[0].stored.shape}. Without georeferencing, inputs pair by shape, and "
                "exactly one of each must match. Give matching arrays, or georeference both."
            )
        placed.append(replace(raster, stored=partners[0].stored))
    return placed


def with_crs(rasters: Sequence[Raster], crs: str | None) -> list[Raster]:
    """Give `crs` to the rasters that have none."""
    return [r if r.stored.crs else replace(r, stored=replace(r.stored, crs=crs)) for r in rasters]


def apart(rasters: Sequence[Raster]) -> list[Raster]:
    """Keep arrays without georeferencing from seeming to cover each other."""
    if all(raster.stored.placed for raster in rasters):
        return list(rasters)
    if any(raster.stored.placed for raster in rasters):
        stray = next(raster for raster in rasters if not raster.stored.placed)
        raise InputError(f"{stray.name} has no georeferencing, unlike the files beside it. Add it.")
    step = 2 * LIMITS["pixels a side"]
    return [
        replace(raster, stored=raster.stored.part(raster.stored.window.moved(0, index * step)))
        for index, raster in enumerate(rasters)
    ]
