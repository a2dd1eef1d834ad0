"""Writing a layer of any size to a GeoPackage, as one Arrow stream of batches.

GDAL then builds the spatial index in bulk. Appending each batch takes three times as long, and no
other thread can run meanwhile.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, starmap
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import pyarrow
import pyogrio
import shapely

from qiemamba.formats.columns import has_spatial_index, layer_options
from qiemamba.formats.literal_paths import on_path
from qiemamba.guard import writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.styles import add_polygon_style

POINTS_AT_ONCE = 250_000  # in the polygons of one batch
GEOMETRY = "geom"

Batch = tuple[np.ndarray, Mapping[str, np.ndarray]]  # geometries, and columns of numbers or text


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
    batches = (
        (np.concatenate([np.empty(0, object), *(part.polygons for part in own)]), columns_of(own))
        for own in _in_batches(parts)
    )
    count = stream_layer(partial, path, path.stem, batches, crs, "Polygon", metadata)
    if classes:
        with writing(path, RuntimeError):
            add_polygon_style(partial, path.stem, classes)
    return count


def stream_layer(
    partial: Path,
    path: Path,
    layer: str,
    batches: Iterable[Batch],
    crs: str | None,
    geometry_type: str,
    metadata: Mapping[str, str] | None,
) -> int:
    """Add a layer of one or more batches to `partial`, and count its features."""
    tables = starmap(_record_batch, batches)
    first, counts = next(tables), list[int]()
    failures: list[BaseException] = []

    def until_failure() -> Iterator[pyarrow.RecordBatch]:
        try:
            for table in chain([first], tables):
                counts.append(len(table))
                yield table
        except BaseException as error:  # of which GDAL would pass on only the text
            failures.append(error)

    stream = pyarrow.RecordBatchReader.from_batches(first.schema, until_failure())
    options = layer_options(layer, crs, metadata)
    with writing(path, RuntimeError):
        on_path(
            lambda file: pyogrio.write_arrow(
                stream, file, geometry_name=GEOMETRY, geometry_type=geometry_type, **options
            ),
            partial,
        )
        # GDAL builds the spatial index as the file closes, and only logs a disk that fills then.
        if not failures and not has_spatial_index(partial, layer):
            raise OSError("its spatial index is missing")
    if failures:
        raise failures[0]
    return sum(counts)


def _record_batch(geometries: np.ndarray, columns: Mapping[str, np.ndarray]) -> pyarrow.RecordBatch:
    """NaN, None and what is masked all become null."""
    arrays = {GEOMETRY: pyarrow.array(shapely.to_wkb(geometries), pyarrow.binary())}
    for name, values in columns.items():
        kind = pyarrow.string() if values.dtype == object else None
        arrays[name] = pyarrow.array(values, kind, from_pandas=True)
    return pyarrow.record_batch(arrays)


def _in_batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Lists of parts with about POINTS_AT_ONCE points. Without any part, one empty list."""
    held: list[Part] = []
    points = 0
    for part in parts:
        if points >= POINTS_AT_ONCE:
            yield held
            held, points = [], 0
        held.append(part)
        points += shapely.get_num_coordinates(part.polygons).sum()
    yield held
