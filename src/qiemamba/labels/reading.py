"""The one way in for labels."""

from collections.abc import Sequence
from typing import Any

from qiemamba.errors import InputError
from qiemamba.formats.opening import PICTURES, RASTERS
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import is_vector, read_features
from qiemamba.geo.grid import Tile
from qiemamba.labels.from_rasters import raster_labels
from qiemamba.labels.from_vectors import vector_labels
from qiemamba.labels.pixels import Labels


def read_labels(
    given: Any, tiles: Sequence[Tile], field: str | None = None, group_field: str | None = None
) -> Labels:
    if isinstance(given, Labels):
        return given
    source = Source.of(given)
    if is_vector(source, RASTERS | PICTURES):
        return vector_labels(read_features(source, tiles), tiles, field, group_field)
    if group_field:
        raise InputError(f"{source} is a raster, which has no columns. Leave out --group-field.")
    return raster_labels(source, tiles)
