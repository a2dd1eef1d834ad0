"""Labels from rasters of class codes, and from pictures with one colour a class."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.arrays import Expected
from qiemamba.formats.opening import open_rasters, paired
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.labels.classes import Classes, positions_among
from qiemamba.labels.pixels import Labels
from qiemamba.limits import check_limit
from qiemamba.progress import note

BLACK, WHITE = 0x000000, 0xFFFFFF
NODATA = -1  # stands for declared nodata, negatives and NaN alike
READ_SIDE = 1024


def raster_labels(source: Source, tiles: Sequence[Tile]) -> Labels:
    expected = Expected("labels", {tile.stored.shape for tile in tiles})
    rasters = paired(open_rasters(source, expected), tiles)
    first = rasters[0]
    picture = len(first.bands) > 1
    if picture and (len(first.bands) not in (3, 4) or first.dtype != "uint8"):
        raise InputError(
            f"{first.name} has {first.count} bands of {first.dtype}. Labels need one band of "
            "class codes, or the three of a colour picture. Choose a band with #bands=N."
        )
    Layer(rasters).require_overlap(tiles)
    counts = Counter[int]()
    for raster in rasters:
        for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
            values = _codes(raster, raster.read(window))
            counts.update(dict(zip(*(a.tolist() for a in np.unique_counts(values)), strict=True)))
            if not source.colours:
                check_limit(source, "classes", len(counts), _REMEDY[picture])
    classes, codes = (_picture_classes if picture else _code_classes)(source, first, counts)
    if not codes:
        raise InputError(f"{source} has no labelled pixel. Give classes codes of 1 or more.")
    found = list(_labelled(rasters, tiles, codes))
    if not found:
        raise InputError(
            f"No label of {source} lies on the scene: it covers {first.grid}, and "
            f"{tiles[0].name} covers {tiles[0].grid}. Give labels of the same ground."
        )
    columns = np.concatenate(found, axis=1)
    return Labels(str(source), classes, tiles, *columns[:, np.lexsort(columns[2::-1])])


_REMEDY = {
    False: "Give a raster of class codes.",
    True: "If its colours are blended, list the classes' own, as in #colours=ff0000,00ff00.",
}


def _codes(raster: Raster, values: np.ndarray) -> np.ndarray:
    """One whole number a pixel: its code, or its colour as 0xRRGGBB."""
    if len(values) > 1:
        red, green, blue = values[:3].astype("int64")
        return np.where(values[3:].all(axis=0), red << 16 | green << 8 | blue, NODATA)
    absent = raster.missing(values[0]) | (values[0] < 0) | (values[0] == raster.nodata)
    codes = np.where(absent, 0, values[0])
    if codes.dtype.kind == "f" and (codes % 1).any():
        raise InputError(
            f"{raster.name} holds fractions, such as {codes[codes % 1 != 0][0]:g}. "
            "Labels are whole numbers; if they were resampled, do it again by nearest neighbour."
        )
    return np.where(absent, NODATA, codes.astype("int64"))


def _labelled(
    rasters: list[Raster], tiles: Sequence[Tile], known: list[int]
) -> Iterator[np.ndarray]:
    """Yield columns of (tile, row, col, target). The first file that labels a pixel decides."""
    everything = Layer(rasters)
    for index, tile in enumerate(tiles):
        extent = everything.extent_on(tile.grid)
        for window in extent.pieces(READ_SIDE, READ_SIDE) if extent else ():
            grid = tile.grid.part(window)
            targets = np.full(grid.shape, -1)
            for raster in (rasters[i] for i in everything.touching(grid)):
                values, valid = Layer([replace(raster, scale=1.0, shift=0.0)]).read(grid)
                codes = _codes(raster, np.where(valid, values, 0))
                targets = np.where(valid & (targets < 0), positions_among(codes, known), targets)
            rows, cols = np.nonzero(targets >= 0)
            if len(rows):
                columns = index, rows + window.row, cols + window.col, targets[rows, cols]
                yield np.stack(np.broadcast_arrays(*columns)).astype("int32")


def _code_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    ignored = source.ignore if source.ignore is not None else _background(raster, counts)
    codes = sorted(set(counts) - {NODATA, *ignored})
    colours = {code: c for code, c in raster.colours.items() if c != "#000000"}
    return Classes.from_codes(codes, raster.names, colours), codes


def _background(raster: Raster, counts: Counter[int]) -> tuple[int, ...]:
    black = tuple(code for code in counts if raster.colours.get(code) == "#000000")
    if black and raster.colours.get(0) not in ("#000000", "#ffffff") and 0 in counts:
        return black  # a palette whose first entry is a class
    if 0 in raster.names and raster.nodata and 0 in counts:
        return ()  # a map that names its class 0
    suspects = [code for code in (0, 255, NODATA) if code in counts]
    if 0 in suspects and len(suspects) > 1:
        listing = ", ".join(f"{counts[c]} pixels of {'nodata' if c < 0 else c}" for c in suspects)
        others = ",255" * (255 in suspects)
        raise InputError(
            f"{raster.name} has {listing}, so 0 may be a class or may mean unlabelled. Add "
            f"#ignore=0{others} to its name if unlabelled, "
            f"or #ignore={others[1:] or -1} if a class."
        )
    if suspects in ([0], [255]):
        note(f"Took {suspects[0]} to mean unlabelled.")
        return (suspects[0],)
    return ()


def _picture_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    if source.colours:
        try:
            codes = sorted({int(colour, 16) for colour in source.colours})
        except ValueError:
            raise InputError(f"{source}: write colours as in #colours=ff0000,00ff00.") from None
    else:
        backgrounds = [colour for colour in (NODATA, BLACK, WHITE) if colour in counts]
        codes = sorted(set(counts) - set(backgrounds[:1]))
        if _blended(raster):
            raise InputError(
                f"{source} has {len(codes)} colours, many only at edges. {_REMEDY[True]}"
            )
    names = [f"#{code:06x}" for code in codes]
    return Classes.from_names(names, names), codes


def _blended(raster: Raster) -> bool:
    """Whether most colours never fill a 2x2 square, while some class's colour does."""
    every, solid = set[int](), set[int]()
    for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
        codes = _codes(raster, raster.read(window))
        corner = codes[1:, 1:]
        same = (corner == codes[:-1, 1:]) & (corner == codes[1:, :-1]) & (corner == codes[:-1, :-1])
        every.update(np.unique(codes).tolist())
        solid.update(np.unique(corner[same]).tolist())
    return len(solid) > 1 and len(every) > 2 * len(solid)
