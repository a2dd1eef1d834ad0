"""Sorting what was given as labels into layers of features and rasters."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected, Role
from qiemamba.formats.files import File
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.opening import RASTERS, open_rasters
from qiemamba.formats.source import AreaInput, Source
from qiemamba.formats.spectral_library import refuse_library
from qiemamba.formats.vectors import VECTORS, Features, holds_features, read_layers
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.labels.pixels import Labels
from qiemamba.rules.declared import leave_out

SUFFIXES = {*VECTORS, *RASTERS, *PICTURES}

LabelInput = AreaInput | Labels  # the last are a benchmark's, which are read already


def open_files(
    source: Source, tiles: Sequence[Tile], role: Role = "labels"
) -> tuple[list[Features], list[tuple[Source, Raster]]]:
    """The layers of features, and the rasters, each with the hints that it was given."""
    expected = Expected(role, {tile.stored.shape for tile in tiles})
    layers, rasters = [], []
    for item in source.items:
        files = item.entries(SUFFIXES)
        vectors = [file for file in files if holds_features(file, RASTERS | PICTURES)]
        has_rasters = (item.in_memory and not item.is_frame) or len(vectors) < len(files)
        try:
            own_layers = read_layers(item, vectors, optional=has_rasters)
        except InputError:
            _refuse_libraries(vectors)
            raise
        if not all(shapely.get_num_coordinates(layer.geometries).any() for layer in own_layers):
            _refuse_libraries(vectors)
        own_rasters = open_rasters(item, expected) if has_rasters else []
        if own_layers:
            others = [raster.name for raster in own_rasters if not _may_be_labels(raster, tiles)]
            leave_out("files that are not placed rasters of class codes", others)
            own_rasters = [raster for raster in own_rasters if raster.name not in others]
        layers += [replace(layer, ignored=item.ignore or ()) for layer in own_layers]
        rasters += [(item, raster) for raster in own_rasters]
    return layers, rasters


def _refuse_libraries(files: Sequence[File]) -> None:
    for file in files:
        refuse_library(file)


def _may_be_labels(raster: Raster, tiles: Sequence[Tile]) -> bool:
    """Whether a raster that lies beside polygons could be labels too."""
    # A folder of polygons may also hold the scene, or a picture of it.
    own = any(raster.name == tile.name for tile in tiles)
    return not own and len(raster.bands) == 1 and raster.grid.placed
