"""Writing polygons in batches, since each write to a GeoPackage opens it anew."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import shapely

from qiemamba.formats.columns import has_spatial_index, write_layer
from qiemamba.guard import writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.styles import add_polygon_style

POINTS_AT_ONCE = 1_000_000  # in the polygons of one write


class HasPolygons(Protocol):
    @property
    def polygons(self) -> np.ndarray: ...


Part = TypeVar("Part", bound=HasPolygons)


def write_in_batches(
    partial: Path,
    path: Path,
    parts: Iterable[Part],
    columns_of: Callable[[list[Part]], Mapping[str, np.ndarray]],
    crs: str | None,
    classes: Classes | None,
    metadata: Mapping[str, str] | None = None,
) -> int:
    """Write one layer to `partial`, which is to take the name `path`, and count its polygons.

    `columns_of` is called once for each batch. With `classes`, QGIS colours by `class_code`.
    """
    count = 0
    for index, batch in enumerate(_in_batches(parts)):
        polygons = np.concatenate([np.empty(0, object), *(part.polygons for part in batch)])
        columns = columns_of(batch)
        with writing(path, RuntimeError):
            write_layer(partial, path.stem, polygons, columns, crs, "Polygon", index > 0, metadata)
        count += len(polygons)
    with writing(path, RuntimeError):
        if classes:
            add_polygon_style(partial, path.stem, classes)
        # GDAL builds the spatial index as the file closes, and only logs a disk that fills then.
        if not has_spatial_index(partial, path.stem):
            raise OSError("its spatial index is missing")
    return count


def _in_batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Lists of parts with about POINTS_AT_ONCE points. The last one may be empty."""
    held: list[Part] = []
    points = 0
    for part in parts:
        held.append(part)
        points += shapely.get_num_coordinates(part.polygons).sum()
        if points >= POINTS_AT_ONCE:
            yield held
            held, points = [], 0
    yield held
