"""Whether rasters are one class map, and which values are its classes. Many leave that unsaid."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.labels.class_matching import NO_CLASS, folded
from qiemamba.labels.classes import LOWEST_CODE, Classes
from qiemamba.limits import check_limit
from qiemamba.mapping.writing.targets import TARGET_TAG
from qiemamba.progress import track
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible

READ_SIDE = 1024
FINEST_METRES = 0.005  # of a pixel from the air; as many degrees are 500 m
USUAL_FILLS = (-1, 0)  # which are just as often classes
TOP_VALUES = (255, 65_535)


def read_codes(raster: Raster, window: Window) -> Pixels:
    """A window of a class map as (rows, cols), and where it holds a class."""
    values, valid = raster.pixels(window)
    return values[0], valid


def count_codes(raster: Raster) -> Counter[int]:
    _refuse_amounts(raster)
    _require_one_band(raster)
    counts = Counter[int]()
    windows = list(raster.grid.window.pieces(READ_SIDE, READ_SIDE))
    for window in track(windows, "Counting classes") if len(windows) > 1 else windows:
        values, has_class = read_codes(raster, window)
        found, pixels = np.unique_counts(values[has_class])
        if found.dtype.kind == "f" and (found % 1).any():
            raise InputError(
                f"{raster.name} holds fractions, such as {found[found % 1 != 0][0]:g}. Give a map "
                "of class codes. If it was resampled, do that again by nearest neighbour."
            )
        counts.update(dict(zip(map(int, found), pixels.tolist(), strict=True)))
        check_limit(raster.name, "classes", len(counts), "Give a map of class codes.")
    return counts


def tagged_target(raster: Raster) -> str | None:
    """What a map of ours holds, if not classes. A layer of flags beside one has its tag too."""
    holds_amounts = np.dtype(raster.dtype).kind == "f" or raster.scale != 1
    return raster.tags.get(TARGET_TAG) if holds_amounts else None


def _refuse_amounts(raster: Raster) -> None:
    if target := tagged_target(raster):
        name = raster.name if raster.files else "This"
        raise InputError(
            f"{name} is a map of {'a number' if target == 'number' else 'fractions'}. Its "
            "pixels have no one class, so there are no patches to finish, classes to sample by, or "
            "changes of class. Give a map of classes, or use `qiemamba evaluate` for this one's "
            "means by zone and its errors."
        )


def _require_one_band(raster: Raster) -> None:
    if len(raster.bands) == 1:
        return
    remedy = "Choose the band of class codes, as in #bands=1."
    if len(raster.bands) in (3, 4) and raster.dtype == "uint8":
        remedy += " If it is a picture in colour, export the map's raw values instead."
    raise InputError(
        f"{raster.name} has {len(raster.bands)} bands, and a class map has one. {remedy}"
    )


def one_legend(rasters: Sequence[Raster], tallies: Sequence[Counter[int]]) -> dict[int, str]:
    """The names of all the files' codes. A file may list only the classes that it holds."""
    namers: dict[int, Raster] = {}
    for raster in rasters:
        for code in raster.names.keys() - {raster.nodata}:
            namers.setdefault(code, raster)
    for raster, tally in zip(rasters, tallies, strict=True):
        for code in sorted({*tally, *raster.names} & namers.keys()):
            name, other = raster.names.get(code), namers[code]
            if name != other.names[code]:
                own = repr(name) if name else "without a name"
                raise InputError(
                    f"{raster.name} names other classes than {other.name}: code {code} is {own} in "
                    f"one and {other.names[code]!r} in the other. Give maps with one legend."
                )
    return {code: raster.names[code] for code, raster in namers.items()}


def background_codes(
    rasters: Sequence[Raster], held: Collection[int], names: Mapping[int, str]
) -> set[int]:
    """Those of the codes `held` that stand for no class, though they are not declared as nodata.

    A bare 0 or -1 is not among them, since it is as often a class as the background.
    """
    bare = set(held) - names.keys()
    found = {code for code, name in names.items() if folded(name) in NO_CLASS}
    found |= {code for code in (*held, *names) if code < LOWEST_CODE}
    if names and bare - found <= {*USUAL_FILLS, *TOP_VALUES}:  # the legend names every other code
        found |= bare
    elif all(map(_declares_no_fill, rasters)) and len(held) > 2:  # a mask's 255 is its class
        top = max(held)
        if top in TOP_VALUES and top in bare and top - 1 not in held:
            found.add(top)
    leave_out("codes of the map that stand for no class", sorted(found.intersection(held)))
    return found


def codes_in_doubt(rasters: Sequence[Raster], classes: Classes) -> list[int]:
    """The codes that are taken for classes, but that may be the map's undeclared background."""
    if not all(map(_declares_no_fill, rasters)):
        return []
    named = {code for raster in rasters for code in raster.names}
    return [code for code in classes.codes if code in USUAL_FILLS and code not in named]


def _declares_no_fill(raster: Raster) -> bool:
    """Whether neither the file nor a hint says which of its pixels have no class."""
    return raster.nodata is None and not raster.masks and not raster.unlabelled


def refuse_degrees_without_crs(raster: Raster) -> None:
    """Coordinates without a CRS are taken as metres, which a world file in degrees is not."""
    grid = raster.grid
    if not grid.placed or grid.crs:
        return
    x, y = grid.centre
    if abs(x) <= 360 and abs(y) <= 90 and (grid.pixel_m or 0) < FINEST_METRES:
        raise implausible(
            f"{raster.name} has no CRS, and pixels of {grid.pixel_m:.2g} at {x:.5g}, {y:.5g}.",
            "these are degrees, and its areas would be wrong",
            "Add its CRS to its name, as in #crs=EPSG:4326.",
        )


def refuse_rival_maps(rasters: Sequence[Raster]) -> None:
    """Stop at a file that another on its very grid would hide, though the two disagree."""
    firsts: dict[Grid, Raster] = {}
    for raster in rasters:
        first = firsts.setdefault(raster.grid, raster)
        if first is not raster and _is_hidden_rival(raster, first):
            raise implausible(
                f"{first.name} and {raster.name} give the same pixels different classes.",
                "they are two maps, such as of two years, and not tiles of one",
                "Give one of them.",
            )


def _is_hidden_rival(raster: Raster, first: Raster) -> bool:
    differs = False
    for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
        (own, has_own), (theirs, has_theirs) = read_codes(raster, window), read_codes(first, window)
        if (has_own & ~has_theirs).any():
            return False
        differs |= bool((own != theirs)[has_own].any())
    return differs
