"""A vector layer's attributes, read and written without a change to any value.

NumPy has no null for whole numbers or booleans, and no time zones. Columns that need them are
object arrays, with None for null.
"""

import json
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

from qiemamba.formats.literal_paths import on_path

EXACT_AS_FLOAT = 2**53
UTC_FLAG, NO_ZONE_FLAG = 100, 0  # GDAL counts a zone in quarters of an hour from the first
QUARTER_HOUR = timedelta(minutes=15)
NO_CRS = 'LOCAL_CS["Undefined SRS"]'  # as GDAL writes None, but without a warning
GEOPACKAGE = ".gpkg"
GEOPACKAGE_COLUMNS = ("fid", "geom")
GEOPACKAGE_VERSION = "1.3"  # a GIS from before 2024 warns of any later one
DERIVED_FROM = "DERIVED_FROM"  # in the metadata of a layer that only sums up another


@dataclass(frozen=True, eq=False)
class VectorLayer:
    wkb: np.ndarray | None  # None for a table without geometries
    fields: dict[str, np.ndarray]
    crs: str | None


def read_layer(path: Path | str, **options: Any) -> VectorLayer:
    """`options` are those of `pyogrio.raw.read`, such as `layer` and `force_2d`."""
    meta, fids, wkb, columns = on_path(
        pyogrio.raw.read, path, datetime_as_string=True, return_fids=True, **options
    )
    fields = {}
    for name, declared, values in zip(meta["fields"], meta["dtypes"], columns, strict=True):
        if declared == "datetime64[D]":
            values = values.astype(declared)
        elif declared.startswith("datetime64"):
            values = _objects([text and datetime.fromisoformat(text) for text in values], declared)
        elif declared.startswith(("int", "bool")) and values.dtype.kind == "f":
            if (np.abs(values) >= EXACT_AS_FLOAT).any():
                exact = _whole_numbers(path, name, options)
                items = [exact.get(fid) for fid in fids]
            else:
                kind = bool if declared == "bool" else int
                items = [None if np.isnan(value) else kind(value) for value in values]
            values = _objects(items, declared)
        fields[name] = values
    return VectorLayer(wkb, fields, meta["crs"])


def list_layers(path: Path | str) -> dict[str, str | None]:
    """Each layer's type of geometry, by its name. A plain table has None."""
    return dict(on_path(pyogrio.list_layers, path))


def has_spatial_index(path: Path, layer: str) -> bool:
    return on_path(pyogrio.read_info, path, layer)["capabilities"]["fast_spatial_filter"]


def layer_metadata(path: Path | str, layer: str | int) -> dict[str, str]:
    return on_path(pyogrio.read_info, path, layer)["layer_metadata"] or {}


def without_curves(written: Sequence[str]) -> np.ndarray:
    """Geometries from WKT or hexadecimal WKB. GDAL straightens the curves that Shapely lacks."""
    table = "".join(f'"{" ".join(text.split())}",\n' for text in written)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "curves.csv")
        path.write_text(f"shape,empty\n{table}", encoding="utf-8")
        wkb = pyogrio.raw.read(path, force_2d=True, GEOM_POSSIBLE_NAMES="shape")[2]
    return shapely.from_wkb(wkb, on_invalid="fix")


def _objects(items: list[Any], declared: str) -> np.ndarray:
    """An object array that remembers its column's type, which its values may not show."""
    return np.array(items, np.dtype(object, metadata={"declared": declared}))


def _whole_numbers(path: Path | str, name: str, options: Mapping[str, Any]) -> dict[int, int]:
    """A column's whole numbers by feature id. Nulls are skipped, or it would be read as floats."""
    quoted = name.replace('"', '""')
    only = {"columns": [name], "where": f'"{quoted}" IS NOT NULL', "read_geometry": False}
    _, fids, _, (values,) = on_path(pyogrio.raw.read, path, return_fids=True, **{**options, **only})
    return dict(zip(fids.tolist(), values.tolist(), strict=True))


def beside(fields: Mapping[str, np.ndarray], added: Collection[str]) -> dict[str, np.ndarray]:
    """A user's columns, with "input_" before any name that the `added` ones or a GeoPackage need.

    SQLite ignores letter case.
    """
    taken, own, renamed = {*added, *GEOPACKAGE_COLUMNS}, {name.lower() for name in fields}, {}
    for name, values in fields.items():
        if name.lower() in taken:
            while name.lower() in taken | own:
                name = f"input_{name}"
        taken.add(name.lower())
        renamed[name] = values
    return renamed


def write_layer(
    path: Path,
    layer: str,
    geometries: np.ndarray | None,
    fields: Mapping[str, np.ndarray],
    crs: str | None,
    geometry_type: str = "Unknown",
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Add a layer to a GeoPackage. Fails with RuntimeError.

    A GeoPackage has no lists or times of day, so those become text, as do bytes.
    """
    columns = {name: _Column.of(values) for name, values in fields.items()}
    on_path(
        pyogrio.raw.write,
        path,
        None if geometries is None else shapely.to_wkb(geometries),
        [column.values for column in columns.values()],
        list(columns),
        field_mask=[column.null for column in columns.values()],
        gdal_tz_offsets={name: c.zones for name, c in columns.items() if c.zones is not None},
        geometry_type=None if geometries is None else geometry_type,
        promote_to_multi=geometry_type.startswith("Multi"),
        **layer_options(layer, crs, metadata),
    )


def layer_options(
    layer: str, crs: str | None, metadata: Mapping[str, str] | None
) -> dict[str, Any]:
    """What pyogrio's writers are told of every layer."""
    return {
        "layer": layer,
        "driver": "GPKG",
        "crs": crs or NO_CRS,
        "layer_metadata": dict(metadata) if metadata else None,
        "dataset_options": {"VERSION": GEOPACKAGE_VERSION},
    }


@dataclass(frozen=True, eq=False)
class _Column:
    """A column in the arrays that pyogrio writes."""

    values: np.ndarray
    null: np.ndarray | None = None
    zones: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray) -> "_Column":
        if isinstance(values, np.ma.MaskedArray):
            return cls(values.data, np.ma.getmaskarray(values))
        if values.dtype != object or set(map(type, values)) == {str}:
            return cls(values)
        null = np.array([value is None for value in values], bool)
        dtype = _column_type(values[~null])
        if dtype == "object":
            return cls(np.array([_text(value) for value in values], object))
        if dtype == "datetime64[ms]":
            local = [value and value.replace(tzinfo=None) for value in values]
            return cls(np.array(local, dtype), zones=np.array([_zone(value) for value in values]))
        filled = np.zeros(len(values), dtype)
        filled[~null] = values[~null]
        return cls(filled, null)


def _column_type(values: np.ndarray) -> str:
    """The type that was read, unless values of another have been added since."""
    declared = dict(values.dtype.metadata or {}).get("declared", "object")
    if not len(values):
        return declared
    common = _common_type(values)
    if common == "int64" and declared.startswith("int"):
        return declared if np.abs(values).max() <= np.iinfo(declared).max else common
    return common


def _common_type(values: np.ndarray) -> str:
    kinds = {type(value).__name__ for value in values}
    for allowed, dtype in (
        ({"bool"}, "bool"),
        ({"int"}, "int64"),
        ({"int", "float"}, "float64"),
        ({"date"}, "datetime64[D]"),
        ({"datetime", "Timestamp"}, "datetime64[ms]"),
    ):
        if kinds <= allowed:
            return dtype
    return "object"


def _zone(moment: datetime | None) -> int:
    offset = moment.utcoffset() if moment else None
    return NO_ZONE_FLAG if offset is None else UTC_FLAG + offset // QUARTER_HOUR


def _text(value: object) -> str | None:
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), ensure_ascii=False)
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else str(value)
