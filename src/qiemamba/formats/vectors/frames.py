"""GeoDataFrames, GeoSeries and DataFrames, and Parquet files, which are read into one."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from qiemamba.errors import import_extra, reading
from qiemamba.formats.files import File
from qiemamba.formats.literal_paths import on_path
from qiemamba.formats.source import Source
from qiemamba.formats.table import frame_columns, frame_table
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.sheets import table_features
from qiemamba.process import ignoring

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def read(source: Source) -> Features:
    with reading(source, "polygons or points"):
        return _features(source.data, str(source), source)


def read_parquet(file: File, source: Source) -> list[Features]:
    """GeoParquet, or a plain table with coordinates. The GDAL of pyogrio has no driver for them."""
    from pyarrow import parquet  # slow to import

    geopandas = import_extra("geopandas", "geopandas")
    path = file.local()
    if b"geo" in (parquet.read_schema(path).metadata or {}):
        frame = geopandas.read_parquet(path)
    else:
        frame = parquet.read_table(path).to_pandas()
    return [replace(_features(frame, file.name, source), title=file.stem)]


def _features(frame: Any, name: str, source: Source) -> Features:
    if not hasattr(frame, "columns"):  # a GeoSeries
        frame = frame.to_frame("geometry")
    geometry = getattr(frame, "active_geometry_name", None)
    if geometry is None:
        return table_features(frame_table(frame, name), source)
    fields = frame_columns(frame.drop(columns=geometry))
    geometries = shapely.force_2d(np.asarray(frame.geometry))
    return Features(name, geometries, fields, frame.crs and frame.crs.to_wkt(), title=name)


def frame_of(
    geometries: np.ndarray, fields: Mapping[str, np.ndarray], crs: str | None
) -> "GeoDataFrame":
    geopandas = import_extra("geopandas", "geopandas")
    return geopandas.GeoDataFrame(dict(fields), geometry=geometries, crs=crs)


def frame_of_geopackage(file: Path | bytes) -> "GeoDataFrame":
    """The features of a GeoPackage that this program wrote. Its other table holds a style."""
    geopandas = import_extra("geopandas", "geopandas")
    if isinstance(file, bytes):
        with ignoring(RuntimeWarning, "File .* has GPKG application_id"):  # and no name
            return geopandas.read_file(io.BytesIO(file), layer=0)
    with reading(file, "a GeoPackage"):
        return on_path(geopandas.read_file, file, layer=0)
