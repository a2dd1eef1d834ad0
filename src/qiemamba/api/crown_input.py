"""Crowns in the place of a map, as `sample` and `evaluate` take them."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from qiemamba.crowns.tally import Trees
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.opening import RASTERS
from qiemamba.formats.source import FrameInput, Source
from qiemamba.formats.vectors import VECTORS, holds_features
from qiemamba.mapping.maps import Map

if TYPE_CHECKING:
    from qiemamba.crowns.crown_layer import CrownLayer

CrownInput = Trees | FrameInput


def are_crowns(given: Any) -> bool:
    return isinstance(given, Trees) or are_features(given)


def are_features(given: Any) -> bool:
    """Whether these are polygons or points, with no raster among them."""
    if isinstance(given, Trees | Map):
        return False
    items, rasters = Source.of(given).items, RASTERS | PICTURES
    if any(item.in_memory for item in items):
        return all(item.is_frame for item in items)
    files = (file for item in items for file in item.entries({*VECTORS, *rasters}))
    return all(holds_features(file, rasters) for file in files)


def open_crowns(given: Any) -> "CrownLayer":
    """The crowns of a file, a frame or a `Trees`. One with no file holds a GeoPackage's bytes."""
    from qiemamba.crowns.crown_layer import CrownLayer  # slow to import

    file = given._file if isinstance(given, Trees) else given
    if not isinstance(file, bytes):
        return CrownLayer.open(file)
    with TemporaryDirectory() as folder:
        Path(folder, "crowns.gpkg").write_bytes(file)
        return CrownLayer.open(Path(folder, "crowns.gpkg"))
