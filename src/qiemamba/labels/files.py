"""Sorting what was given as labels into layers of features and rasters."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import PICTURES, RASTERS, open_rasters
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import VECTORS, Features, read_layers
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.labels.pixels import Labels
from qiemamba.progress import note

SUFFIXES = {*VECTORS, *RASTERS, *PICTURES}


def label_paths(*given: Any) -> list[Path]:
    """The user's own files among some labels, which no output may replace."""
    unread = [labels for labels in given if not (labels is None or isinstance(labels, Labels))]
    items = [item for labels in unread for item in _items(Source.of(labels))]
    tables = [Path(item.join) for item in items if item.join]
    return [*tables, *(path for item in items for path in item.files(SUFFIXES))]


def open_files(
    source: Source, tiles: Sequence[Tile]
) -> tuple[list[Features], list[tuple[Source, Raster]]]:
    """The layers of features, and the rasters, each with the hints that it was given."""
    expected = Expected("labels", {tile.stored.shape for tile in tiles})
    layers, rasters = [], []
    for item in _items(source):
        files = item.entries(SUFFIXES)
        vectors = [file for file in files if file.suffix in VECTORS]
        has_rasters = item.in_memory or len(vectors) < len(files)
        own_layers = read_layers(item, vectors, optional=has_rasters)
        own_rasters = open_rasters(item, expected) if has_rasters else []
        if own_layers:
            own_rasters = [raster for raster in own_rasters if _may_be_labels(raster, tiles)]
        layers += own_layers
        rasters += [(item, raster) for raster in own_rasters]
    return layers, rasters


def _items(source: Source) -> list[Source]:
    """The items of a list, each with its own hints as well as the list's."""
    if not isinstance(source.data, list | tuple):
        return [source]
    items = []
    for item in map(Source.of, source.data):
        hints = {
            hint.name: getattr(item, hint.name)
            for hint in fields(item)[1:]
            if getattr(item, hint.name) != hint.default
        }
        items += _items(replace(source, data=item.data, **hints))
    return items


def _may_be_labels(raster: Raster, tiles: Sequence[Tile]) -> bool:
    """A folder of polygons may also hold the scene, or a picture of it."""
    own = any(raster.name == tile.name for tile in tiles)
    if own or len(raster.bands) > 1 or not raster.grid.placed:
        note(f"Passed over {raster.name}, which is not a placed raster of class codes.")
        return False
    return True
