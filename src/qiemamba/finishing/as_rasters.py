"""Delivering a finished map as rasters: one for each of its files, or one for them all."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from qiemamba.cache import digest
from qiemamba.errors import OutputError
from qiemamba.finishing.finished import Finisher, Sheet
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.mapping.gaps import Gaps, joined_gaps
from qiemamba.mapping.maps import Map, inherited_tags
from qiemamba.mapping.provenance import finished_tags, opened_beside
from qiemamba.mapping.writing.destinations import GEOTIFFS, Destinations
from qiemamba.mapping.writing.writer import ArraySink, FileSink, Layout
from qiemamba.progress import track

MOST_EMPTY_PIXELS = 10**9  # between maps that go into one raster


def in_memory(finisher: Finisher) -> Map:
    tiles = finisher.layer.rasters
    sinks = [ArraySink(tile, Layout.of("map", finisher.classes)) for tile in tiles]
    for sink, tags in zip(sinks, _tags(finisher, [[tile] for tile in tiles]), strict=True):
        sink.tag(tags)
    sheets = finisher.tile_sheets()
    counts = [_fill(sink, finisher, sheet) for sink, sheet in zip(sinks, sheets, strict=True)]
    return _as_map(finisher, [sink.raster for sink in sinks], tiles, counts, finisher.mapped.gaps)


def write_rasters(finisher: Finisher, source: Source | None, out: str, overwrite: bool) -> Map:
    """A folder gets one file for each of the map's. One file gets all of them."""
    rasters = finisher.layer.rasters
    is_joined = len(rasters) > 1 and Path(out).suffix.lower() in GEOTIFFS
    sheets = [_joined(finisher, out)] if is_joined else finisher.tile_sheets()
    tiles: Sequence[Tile] = [Tile(out, sheets[0].grid)] if is_joined else rasters
    successors = finisher.reclassing.successors.tolist()
    key = digest(finisher.layer, finisher.classes, successors, finisher.min_area_m2)
    check = finisher.layer.check_unchanged
    destinations = Destinations(
        {"map": out}, tiles, source, finisher.classes, key, check, overwrite
    )
    with destinations.claimed():
        gaps = finisher.mapped.gaps
        if is_joined:
            gaps = (joined_gaps(finisher.layer, gaps, sheets[0].grid),)
        tags = _tags(finisher, [rasters] if is_joined else [[raster] for raster in rasters])
        counts = [
            _write_tile(finisher, destinations, tile, sheets[tile], gaps[tile], tags[tile])
            for tile in track(range(len(tiles)), "Files")
        ]
        destinations.commit()
    return _as_map(finisher, destinations.paths["map"], tiles, counts, gaps)


def _joined(finisher: Finisher, out: str) -> Sheet:
    rasters, sheet = finisher.layer.rasters, Sheet.over(finisher.layer)
    covered = sum(math.prod(raster.grid.shape) for raster in rasters)
    if not sheet.grid.placed or math.prod(sheet.grid.shape) - covered > MOST_EMPTY_PIXELS:
        raise OutputError(
            f"{out} names one file, but the {len(rasters)} maps lie far apart or have no "
            "georeferencing. Give a folder."
        )
    return sheet


def _tags(finisher: Finisher, files: Sequence[Sequence[Raster]]) -> list[dict[str, str]]:
    """For each new file: what its rasters record of how they were made, and what is done now."""
    others, change, tags = opened_beside([finisher.layer]), finisher.reclassing.change, []
    for rasters in files:
        done = finished_tags(rasters, others, change, finisher.min_area_m2)
        tags.append(inherited_tags(rasters) | done)
    return tags


def _write_tile(
    finisher: Finisher,
    destinations: Destinations,
    tile: int,
    sheet: Sheet,
    gaps: Gaps,
    tags: Mapping[str, str],
) -> np.ndarray:
    """Write a tile and count its classes' pixels. One that is already written is only counted."""
    with ExitStack() as stack:
        sink = None
        if not destinations.existing("map", tile):
            layout = Layout.of("map", finisher.classes)
            sink = stack.enter_context(destinations.sink("map", tile, layout))
            sink.tag({**tags, **gaps.tags})
        return _fill(sink, finisher, sheet)


def _fill(sink: ArraySink | FileSink | None, finisher: Finisher, sheet: Sheet) -> np.ndarray:
    """Write the finished blocks to `sink`, if there is one, and count each class's pixels."""
    classes = finisher.classes
    codes = np.array([*classes.codes, classes.nodata], classes.dtype)
    counts = np.zeros(len(classes), "int64")
    with closing(finisher.blocks(sheet)) as blocks:
        for window, kinds in blocks:
            counts += finisher.count(kinds)
            if sink:
                sink.write(window, codes[kinds][None])
    return counts


def _as_map(
    finisher: Finisher,
    files: Sequence[Raster | Path],
    tiles: Sequence[Tile],
    counts: Sequence[np.ndarray],
    gaps: Sequence[Gaps],
) -> Map:
    finished = Map.of(finisher.classes, {"map": files}, tiles, np.array(counts), gaps)
    earlier = finisher.mapped
    inputs = (*earlier.inputs, *finished.inputs)
    return replace(finished, offset_px=earlier.offset_px, remarks=finisher.remarks(), inputs=inputs)
