"""GeoDataFrames, GeoSeries and DataFrames, and Parquet files, which are read into one."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from qiemamba.errors import import_extra, reading
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import frame_columns, frame_table
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.sheets import table_features


def read(source: Source) -> Features:
    with reading(source, "polygons or points"):
        return _features(source.data, str(source), source)


def read_parquet(file: File, source: Source) -> list[Features]:
    """GeoParquet, or a plain table with coordinates. The GDAL of pyogrio has no driver for them."""
    parquet = import_extra("pyarrow.parquet", "geopandas")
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
