"""The one way in for rasters: open any format, apply the user's hints, pair with the scene."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio

from qiemamba.errors import InputError, QiemambaError, reading
from qiemamba.formats.arrays import open_memory
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.grouping import whole_cubes
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.readers import READERS
from qiemamba.formats.sensors.quality import Flag
from qiemamba.formats.side_layers import without_side_files, without_side_rasters
from qiemamba.formats.source import Source
from qiemamba.formats.stores import GDAL_OPTIONS
from qiemamba.formats.units import vertical_unit
from qiemamba.formats.unsupported import refuse_other_kinds
from qiemamba.formats.wavelengths import in_names
from qiemamba.geo.band_names import is_alpha
from qiemamba.geo.crs import same_crs, usable_crs
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster, one_or_each
from qiemamba.limits import LIMITS
from qiemamba.progress import note, stop_if_cancelled, track

RASTERS = {suffix for reader in READERS for suffix in reader.suffixes.split()}


def open_rasters(source: Source, expected: Expected) -> list[Raster]:
    """One raster for each tile. A cube that comes in several files is one raster."""
    if source.in_memory:
        with reading(source, f"the {expected.role}"):
            rasters = [_hinted(open_memory(source, expected), source, expected)]
    else:
        with rasterio.Env(**GDAL_OPTIONS):
            files, source = _images(source, expected)
            opening = track(files, "Opening files") if len(files) > 1 else files
            rasters = [_hinted(_open_file(f, source, expected), source, expected) for f in opening]
    if expected.is_image:
        rasters = [_as_its_names_say(raster) for raster in rasters]
        rasters = whole_cubes(without_side_rasters(rasters, _named_paths(source)))
    return [_with_chosen_bands(raster, source.use("bands")) for raster in rasters]


def _images(source: Source, expected: Expected) -> tuple[list[File], Source]:
    """The files that hold pixels. A `#NAME` that chose a member of an archive is used up."""
    files = source.entries(RASTERS | PICTURES if expected.role in ("labels", "mask") else RASTERS)
    members = [file for file in files if isinstance(file, LocalFile) and file.archive]
    named = [file for file in members if source.name in (file.basename, file.stem)]
    if named and (len(files) > 1 or source.name == named[0].basename) and source.use("name"):
        files, source = list(named), replace(source, name=None)
    if expected.is_image:
        files = without_side_files(files, _named_paths(source))
    for reader in READERS:
        if reader.image_of:
            files = list(map(reader.image_of, files))
    return sorted(dict.fromkeys(files), key=lambda file: file.name.split("/")), source


def _open_file(file: File, source: Source, expected: Expected) -> Raster:
    stop_if_cancelled()
    with reading(file, f"the {expected.role}"):
        try:
            reader = next(reader for reader in READERS if reader.reads(file))
            return reader.open(file, source, expected)
        except QiemambaError:
            raise
        except Exception as error:
            refuse_other_kinds(file, expected, unrecognised="not recognized" in str(error))
            raise


def _hinted(raster: Raster, source: Source, expected: Expected) -> Raster:
    if raster.stored.placed and source.use("crs"):
        raster = _with_stated_crs(raster, source)
    if source.use("nodata") is not None:
        raster = replace(raster, nodata=source.nodata, band_nodata=None, more_nodata=())
    if not expected.is_classes and (scale := source.use("scale")) is not None:
        raster = _with_stated_scale(raster, float(scale))
    if expected.role in ("map", "mask") and (ignored := source.use("ignore")):
        raster = replace(raster, unlabelled=raster.unlabelled.union(ignored))
    return raster


def _with_stated_scale(raster: Raster, scale: float) -> Raster:
    """The raster with the scale of `#scale=`. A declared offset changes in proportion."""
    with np.errstate(divide="ignore", invalid="ignore"):
        shifts = np.where(raster.shift, np.divide(raster.shift, raster.scale) * scale, 0)
    return replace(raster, scale=scale, shift=one_or_each(np.ravel(shifts)))


def _as_its_names_say(raster: Raster) -> Raster:
    """With the wavelengths in its bands' names, and masked by a band that is named alpha."""
    names = raster.band_names
    alphas = [band for band in raster.bands if len(names) > 1 and is_alpha(names[band])]
    if alphas:
        mask = Flag(raster.store, codes=(0,), bands=tuple(alphas))
        raster = replace(raster, masks=(*raster.masks, mask))
    return raster if raster.wavelength_nm else replace(raster, wavelength_nm=in_names(names))


def _named_paths(source: Source) -> set[str]:
    """The files that the user gave one by one, under the names that they are opened by."""
    paths = (str(item.data) for item in source.items if not item.in_memory)
    return {str(Path(os.path.expanduser(path)).absolute()) for path in paths}


def _with_stated_crs(raster: Raster, source: Source) -> Raster:
    """The raster with the CRS of `#crs=`. Heights keep the unit that the file's CRS gave them."""
    crs, unit = usable_crs(source.crs), vertical_unit(raster.stored.crs)
    if unit and not vertical_unit(crs) and not raster.units:
        heights = source.bands[0] - 1 if source.bands else 0
        units = tuple(unit if band == heights else None for band in range(raster.count))
        raster = replace(raster, units=units)
    return replace(raster, stored=replace(raster.stored, crs=crs))


def _with_chosen_bands(raster: Raster, bands: tuple[int, ...] | None) -> Raster:
    if bands is None:
        return raster
    offered = raster.bands
    if not bands or min(bands) < 1 or max(bands) > len(offered):
        raise InputError(f"{raster.name} has bands 1 to {len(offered)}. Correct #bands=.")
    return replace(raster, selection=tuple(offered[band - 1] for band in bands))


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
        _refuse_swath_on_map(raster, partners[0])
        _refuse_swath_on_map(partners[0], raster)
        placed.append(replace(raster, stored=partners[0].stored))
    return placed


def _refuse_swath_on_map(one: Tile, other: Tile) -> None:
    if isinstance(one, Raster) and one.is_swath and other.stored.crs:
        raise InputError(
            f"{one.name} is a swath on no map grid, so it shares only its shape with {other.name}. "
            "Give the orthorectified product, or warp it with gdalwarp -geoloc or -rpc."
        )


def with_crs(rasters: Sequence[Raster], crs: str | None) -> list[Raster]:
    """Give `crs` to the rasters that have none."""
    return [r if r.stored.crs else replace(r, stored=replace(r.stored, crs=crs)) for r in rasters]


def apart(rasters: Sequence[Raster]) -> list[Raster]:
    """Keep arrays without georeferencing from seeming to cover each other.

    A tile with coordinates but no CRS takes the one that all the others share.
    """
    if all(raster.stored.placed for raster in rasters):
        stated = [raster.stored.crs for raster in rasters if raster.stored.crs]
        if len(stated) in (0, len(rasters)):
            return list(rasters)
        if not all(same_crs(stated[0], crs) for crs in stated):
            stray = next(raster for raster in rasters if not raster.stored.crs)
            raise InputError(f"{stray.name} has no CRS, and the files beside it differ. Add it.")
        note("Some files have coordinates but no CRS; took them to share the others'.")
        return with_crs(rasters, stated[0])
    if any(raster.stored.placed for raster in rasters):
        stray = next(raster for raster in rasters if not raster.stored.placed)
        raise InputError(f"{stray.name} has no georeferencing, unlike the files beside it. Add it.")
    step = 2 * LIMITS["pixels a side"]
    return [
        replace(raster, stored=raster.stored.part(raster.stored.window.moved(0, index * step)))
        for index, raster in enumerate(rasters)
    ]
