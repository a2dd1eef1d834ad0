"""Sorting a delivery of height rasters into canopy, surface and ground models.

Names say which file may be which. Their values must then bear it out.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import PurePath

import numpy as np

from qiemamba.formats.files import File, LocalFile
from qiemamba.geo.band_names import names_of
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.lidar.height_kind import (
    ABOVE_GROUND,
    MUCH,
    STEP_M,
    SURFACE,
    TALLEST_M,
    HeightSample,
    first_band,
    heights_on,
    sampled_squares,
)
from qiemamba.lidar.terrain import given_ground
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible

GROUND, BY_PRODUCT = "ground", "by-product"
# The first that matches counts. Abbreviations are English, German, French and Spanish.
WORDS = (
    (BY_PRODUCT, r"hill ?shade\w*|slope|aspect|intensity|density|ortho(photo|mosaic)?|gsddsm"),
    (ABOVE_GROUND, r"chm|ndsm|ndom|mnh|vhm|hag|above ?ground|(canopy|vegetation|tree) ?heights?"),
    (SURFACE, r"dsm|b?dom|mns|mds|surface"),
    (GROUND, r"dtm|dem|dgm|mnt|mdt|terrain|ground|bare ?earth"),
    (ABOVE_GROUND, r"canopy"),
)
GROUND_WORDS = {
    "dsm": ("dtm", "dem"),
    "dom": ("dgm",),
    "mns": ("mnt",),
    "mds": ("mdt",),
    "surface": ("terrain", "ground"),
}
SURFACE_WORD = re.compile(rf"(?<![a-z])({'|'.join(GROUND_WORDS)})", re.IGNORECASE)
PIX4D_GROUND_FOLDER = "extras/dtm"
HEIGHT_BAND = re.compile(r"(z ?)?max( ?z)?|heights?|elevation|z", re.IGNORECASE)
MOST_TWINS = 4  # rasters of one extent that are compared by value; more are a series of flights
TOP_BYTE = 255
SMOOTHER = 0.5  # a ground model's roughness, at most, as a share of its surface model's


def kind_in(words: str) -> str | None:
    """What a name says that a raster holds, if anything."""
    words = re.sub(r"[\W\d_]+", " ", words.lower())
    return next((kind for kind, word in WORDS if re.search(rf"\b({word})\b", words)), None)


def named_kind(raster: Raster) -> str | None:
    """What the raster's file name, or else its folder's, says that it holds."""
    path = PurePath(raster.name)
    by_folder = kind_in(path.parent.name)
    return kind_in(path.stem) or (None if by_folder == BY_PRODUCT else by_folder)


def with_heights_first(raster: Raster) -> Raster:
    """The raster with a band that is named as heights first, such as PDAL's `max`."""
    for band, name in zip(raster.bands, names_of(raster), strict=False):
        if HEIGHT_BAND.fullmatch(name) or kind_in(name) in (ABOVE_GROUND, SURFACE):
            others = (other for other in raster.bands if other != band)
            return raster if band == raster.bands[0] else replace(raster, selection=(band, *others))
    return raster


def ground_bands(rasters: Sequence[Raster]) -> list[Raster]:
    """A further band that is named as a ground model, in each raster."""
    kinds = [kind_in(name) for name in names_of(rasters[0])]
    return first_band(rasters, kinds.index(GROUND, 1)).rasters if GROUND in kinds[1:] else []


def sorted_products(
    rasters: Sequence[Raster], in_metres: Callable[[Raster], Raster]
) -> tuple[list[Raster], list[Raster]]:
    """The tiles of heights, and those of the ground model that came with them, in metres.

    A provider's own canopy model is taken before the surface model of the same ground.
    """
    rasters = [_without_byte_fill(in_metres(raster)) for raster in _without_by_products(rasters)]
    by_kind: dict[str | None, list[Raster]] = defaultdict(list)
    for raster, kind in zip(rasters, _kinds(rasters), strict=True):
        by_kind[kind].append(raster)
    ground = by_kind[GROUND]
    kept: list[Raster] = []
    for kind in (ABOVE_GROUND, SURFACE, None, BY_PRODUCT):
        kept += _uncovered(by_kind[kind], kept)
    if not kept:  # "DEM" is also said of surface models
        return list(rasters), []
    if len(kept) == len(by_kind[ABOVE_GROUND]):
        ground = []
    leave_out("other rasters of the same ground", _names(rasters, without=[*kept, *ground]))
    return _by_name(kept), ground


def _without_byte_fill(raster: Raster) -> Raster:
    """Among whole metres that stop far below it, 255 is nodata. A stretched picture reaches it."""
    if raster.dtype != "uint8" or raster.count > 1 or raster.nodata == TOP_BYTE:
        return raster
    filled = replace(raster, more_nodata=(*raster.more_nodata, TOP_BYTE))
    is_fill = raster.scale == 1 and np.all(HeightSample.of([filled]).values <= TALLEST_M)
    return filled if is_fill else raster


def refuse_rival_heights(rasters: Sequence[Raster]) -> None:
    """Stop at a raster that an earlier one on its very grid would hide, though the two differ."""
    firsts: dict[Grid, Raster] = {}
    for raster in rasters:
        first = firsts.setdefault(raster.grid, raster)
        if first is raster:
            continue
        hiding, gaps = first_band([first]), []
        for grid, square in sampled_squares([raster]):
            gaps += np.abs(square - heights_on(hiding, grid))[np.isfinite(square)].tolist()
        if gaps and np.isfinite(gaps).all() and np.mean(np.greater(gaps, STEP_M)) > MUCH:
            raise implausible(
                f"{first.name} and {raster.name} give the same ground different heights.",
                "they are two surveys or two products, and not tiles of one",
                "Give one of them.",
            )


def _without_by_products(rasters: Sequence[Raster]) -> Sequence[Raster]:
    """Drop pictures and by-products. One named like "north_slope" stays if no other covers it."""
    plain = [raster for raster in rasters if not _is_picture(raster)] or rasters
    useful = [raster for raster in plain if named_kind(raster) != BY_PRODUCT]
    useful += _uncovered([raster for raster in plain if named_kind(raster) == BY_PRODUCT], useful)
    leave_out("rasters that hold no heights", _names(rasters, without=useful))
    return _by_name(useful)


def _by_name(rasters: Sequence[Raster]) -> list[Raster]:
    return sorted(rasters, key=lambda raster: raster.name.split("/"))


def _is_picture(raster: Raster) -> bool:
    return raster.dtype == "uint8" and len(raster.bands) in (3, 4)


def _names(rasters: Sequence[Raster], without: Sequence[Raster]) -> list[str]:
    gone = {raster.name for raster in without}
    return [PurePath(raster.name).name for raster in rasters if raster.name not in gone]


def _uncovered(rasters: list[Raster], better: list[Raster]) -> list[Raster]:
    """The rasters whose middle no `better` one covers."""
    if not better or not rasters:
        return rasters
    if not all(raster.grid.placed for raster in (*rasters, *better)):
        return [r for r in rasters if all(r.stored.shape != b.stored.shape for b in better)]
    layer = first_band(better)
    middles = (r.grid.part(Window(r.grid.rows // 2, r.grid.cols // 2, 1, 1)) for r in rasters)
    return [r for r, middle in zip(rasters, middles, strict=True) if not layer.touching(middle)]


def _kinds(rasters: Sequence[Raster]) -> list[str | None]:
    """Each raster's kind by name or, where names leave those of one extent alike, by value."""
    kinds = list(map(named_kind, rasters))
    if len(rasters) == 1 or not all(raster.grid.placed for raster in rasters):
        return kinds
    by_extent = defaultdict(list)
    for index, raster in enumerate(rasters):
        by_extent[rasters[0].grid.footprint(raster.grid)].append(index)
    for twins in by_extent.values():
        named = [kinds[index] for index in twins]
        are_alike = None in named or len(set(named)) < len(named)
        # A younger canopy is lower and smoother too, and is no ground model.
        if 1 < len(twins) <= MOST_TWINS and are_alike and set(named) != {ABOVE_GROUND}:
            found = _kinds_by_value([rasters[index] for index in twins])
            for index, kind in zip(twins, found, strict=True):
                kinds[index] = kind or kinds[index]
    return kinds


def _kinds_by_value(twins: Sequence[Raster]) -> list[str | None]:
    """The kinds of rasters of one extent. All None if they are alike, as two flights are."""
    kinds = [_clear_kind(HeightSample.of([raster])) for raster in twins]
    if not {ABOVE_GROUND, SURFACE} <= set(kinds):
        kinds = [None] * len(twins)
    for upper, lower in permutations(range(len(twins)), 2):
        if _lies_under(twins[lower], twins[upper]):
            kinds[upper], kinds[lower] = SURFACE, GROUND
    return kinds


def _clear_kind(sample: HeightSample) -> str | None:
    """The kind that the values show whatever the raster's name, or None."""
    as_canopy, as_surface = sample.kind(ABOVE_GROUND), sample.kind(SURFACE)
    return as_canopy if as_canopy == as_surface else None


def _lies_under(lower: Raster, upper: Raster) -> bool:
    """Whether one is the smooth ground that things in the other stand on."""
    pairs = [(s, heights_on(first_band([lower]), grid)) for grid, s in sampled_squares([upper])]
    heights = HeightSample([surface - ground for surface, ground in pairs])
    if not np.any(heights.values > STEP_M) or misfit(heights):
        return False
    bends = (HeightSample([np.abs(np.diff(pair[n], 2)) for pair in pairs]).values for n in (0, 1))
    surface_bend, ground_bend = map(np.sum, bends)
    return bool(ground_bend < SMOOTHER * surface_bend)


def misfit(heights: HeightSample) -> str | None:
    """Why a surface less a ground model cannot be heights above ground, if it cannot."""
    values = heights.values
    if not len(values):
        return "they have no data in common"
    below, above = np.mean(values < -STEP_M), np.mean(values > STEP_M)
    if below > max(0.02, above / 2):
        return f"in {below:.0%} of the cells the surface lies over {STEP_M} m below it"
    if heights.kind(named=ABOVE_GROUND) == SURFACE:
        low, high = np.percentile(values, [1, 99])
        return f"the surface lies {low:.0f} to {high:.0f} m above it, open ground included"
    return None


def misfit_of(surfaces: Sequence[Raster], ground: Layer) -> str | None:
    """`misfit`, on a sample of the surface models that the ground model reaches."""
    reached = [surface for surface in surfaces if ground.touching(surface.grid)]
    squares = sampled_squares(reached) if reached else ()
    return misfit(HeightSample([square - given_ground(ground, grid) for grid, square in squares]))


def ground_files_beside(surfaces: Sequence[Raster]) -> list[File]:
    """Files named as these surface models are, but with a word for the ground."""
    files = (file for raster in surfaces for file in raster.files[:1] if isinstance(file, File))
    found = (next(filter(None, map(file.beside, _ground_names(file))), None) for file in files)
    return list(filter(None, found))


def _ground_names(file: File) -> Iterator[str]:
    """Beside the file, in a folder named in the same way, or where Pix4D puts it."""
    path = PurePath(file.name)
    is_on_disk = isinstance(file, LocalFile) and not file.archive
    word = SURFACE_WORD.search(path.name) or SURFACE_WORD.search(path.parent.name)
    if not word:
        return
    for ground in GROUND_WORDS[word[0].lower()]:
        name, folder = (_swapped(text, word[0], ground) for text in (path.name, path.parent.name))
        if name != path.name:
            yield name
        if is_on_disk and folder != path.parent.name:
            yield f"../{folder}/{name}"
            yield f"../{PIX4D_GROUND_FOLDER}/{name}"


def _swapped(text: str, word: str, other: str) -> str:
    """With one word for another, in the same case."""

    def alike(found: re.Match[str]) -> str:
        cases = (str.upper, str.title, str.lower)
        return next((case(other) for case in cases if case(word) == found[0]), other)

    return re.sub(rf"(?<![a-z]){word}", alike, text, flags=re.IGNORECASE)
