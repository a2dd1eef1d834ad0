"""The files of a delivery that are no part of its cube: masks, previews, indices and copies."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePath

import numpy as np

from qiemamba.formats.files import File
from qiemamba.formats.footprints import Footprints
from qiemamba.formats.grouping import SHARED_GROUND
from qiemamba.formats.readers import READERS
from qiemamba.geo.band_names import known_band
from qiemamba.geo.raster import Raster
from qiemamba.rules.declared import leave_out

OF_PRODUCTS = re.compile("|".join(filter(None, (r.side_layers for r in READERS))), re.IGNORECASE)
OF_ANY = re.compile(
    r"(^|[-_. ])((cloud|f)?mask|qa|quality|udm2?(_clip)?|unc|uncert(ainty)?|quicklook|preview"
    r"|thumb(nail)?|browse)(\.\w+){0,2}$|\.original\.tif$",
    re.IGNORECASE,
)
FEWEST_BAND_FILES = 3
PREVIEW_BANDS = 4
MUCH_COARSER = 1.4  # times a pixel's side


def without_side_files(files: Sequence[File], named: Collection[str]) -> list[File]:
    """Leave out the files whose names mark them as side layers, unless there are no others.

    `named` are the paths that the user gave one by one.
    """
    sides = {
        file
        for file in files
        if OF_PRODUCTS.search(file.basename)
        or (OF_ANY.search(file.basename) and file.name not in named)
    }
    main = [file for file in files if file not in sides]
    if main:
        leave_out("side layers, such as masks and previews", sorted(f.basename for f in sides))
    return main or list(files)


def without_side_rasters(rasters: list[Raster], named: Collection[str]) -> list[Raster]:
    """Leave out the rasters that the others show to be no part of the cube."""
    rules: dict[str, Callable[[Sequence[Raster]], np.ndarray]] = {
        "files that are read through a VRT beside them": _behind_another,
        "files without wavelengths, beside those that have them": _lacking_wavelengths,
        "files that are no band, beside those named for their bands": _beside_band_files,
        "coarser copies of bands": _coarser_copies,
    }
    for what, rule in rules.items():
        if len(rasters) < 2:
            break
        is_side = rule(rasters) & [raster.name not in named for raster in rasters]
        leave_out(what, [os.path.basename(rasters[i].name) for i in np.flatnonzero(is_side)])
        rasters = [rasters[index] for index in np.flatnonzero(~is_side)]
    return rasters


def _behind_another(rasters: Sequence[Raster]) -> np.ndarray:
    virtual = [raster for raster in rasters if raster.name.lower().endswith(".vrt")]
    behind = {str(file) for vrt in virtual for file in vrt.files if str(file) != vrt.name}
    return np.array([raster.name in behind for raster in rasters])


def _lacking_wavelengths(rasters: Sequence[Raster]) -> np.ndarray:
    """Which rasters lack wavelengths, and lie on the ground of cubes that have them."""
    # One with as many bands as the cubes, or named for a band, has only lost its wavelengths.
    are_main = np.array([bool(raster.wavelength_nm) for raster in rasters])
    most_bands = max((raster.count for raster in rasters if raster.wavelength_nm), default=0)
    if most_bands == 1:  # files of one band each
        are_suspect = [raster.count <= PREVIEW_BANDS and not _band_of(raster) for raster in rasters]
    else:
        are_suspect = [raster.count < most_bands for raster in rasters]
    return _on_ground_of(rasters, ~are_main & are_suspect, are_main)


def _beside_band_files(rasters: Sequence[Raster]) -> np.ndarray:
    """Which rasters lie beside files that are named for bands, and are no band themselves."""
    # A file with more bands than they have together is a cube in its own right.
    bands = list(map(_band_of, rasters))
    are_main = np.array([band is not None for band in bands])
    count = len(set(filter(None, bands)))
    if count < FEWEST_BAND_FILES:
        return np.zeros(len(rasters), bool)
    are_suspect = [r.count <= max(count, PREVIEW_BANDS) and not r.wavelength_nm for r in rasters]
    return _on_ground_of(rasters, ~are_main & are_suspect, are_main)


def _coarser_copies(rasters: Sequence[Raster]) -> np.ndarray:
    """Which rasters are coarser copies of a band, as Sentinel-2 has at 20 and 60 m."""
    bands = list(map(_band_of, rasters))
    is_copy = np.zeros(len(rasters), bool)
    for band in set(filter(None, bands)):
        are_it = np.array([other == band for other in bands])
        sizes = np.array([(rasters[i].grid.pixel_m or 1) for i in np.flatnonzero(are_it).tolist()])
        are_coarse = are_it.copy()
        are_coarse[are_it] = sizes > MUCH_COARSER * sizes.min()
        is_copy |= _on_ground_of(rasters, are_coarse, are_it & ~are_coarse)
    return is_copy


def _band_of(raster: Raster) -> str | None:
    """The well-known band that a file of one band is named for."""
    return known_band(PurePath(raster.name).stem) if raster.count == 1 else None


def _on_ground_of(
    rasters: Sequence[Raster], are_suspect: np.ndarray, are_main: np.ndarray
) -> np.ndarray:
    """Which of the suspects lie on the ground of a main raster, or have no place at all."""
    found = np.zeros(len(rasters), bool)
    main = [rasters[index] for index in np.flatnonzero(are_main).tolist()]
    for index in np.flatnonzero(are_suspect).tolist() if main else ():
        suspect = rasters[index]
        if main[0].stored.placed and not suspect.stored.placed:
            found[index] = True
        else:
            found[index] = Footprints([suspect, *main]).of_smaller(0)[1:].max() >= SHARED_GROUND
    return found
