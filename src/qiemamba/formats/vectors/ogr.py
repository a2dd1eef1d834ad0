"""Layers that GDAL reads as they are: GeoPackage, Shapefile, GeoJSON, geodatabases and others."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from pyogrio.errors import DataSourceError

from qiemamba.errors import InputError
from qiemamba.formats.columns import (
    DERIVED_FROM,
    GEOPACKAGE,
    layer_metadata,
    list_layers,
    read_layer,
)
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.text import decode_text
from qiemamba.formats.vectors.features import Features, NoFeatures
from qiemamba.formats.zipped import checked_path
from qiemamba.rules.declared import leave_out
from qiemamba.wording import listed

COMPANIONS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".gml": (".xsd",),
    ".tab": (".dat", ".id", ".map"),
    ".mif": (".mid",),
}
HEAD_BYTES = 4096
# GDAL would follow these to other files and to servers, past the guard and the limits.
REFERENCES = re.compile(rb"<OGR\w+DataSource|WFS_Capabilities|gdal_streamed_alg", re.IGNORECASE)
CODE_PAGE_BYTE, NO_CODE_PAGE = 29, (b"\x00", b"\x57")  # in a .dbf; 0x57 is "the computer's own"
BYTES_AS_TEXT = "ISO-8859-1"  # each byte becomes one letter, so that it can be had back


def read(file: File, source: Source) -> list[Features]:
    if _refers_to_others(file):
        raise NoFeatures(f"{file.name} only refers to other data. Give that data's own file.")
    path = _with_companions(file)
    if file.suffix == ".shp" and not _states_encoding(file):
        return list(map(_decoded, read_path(file, path, source, encoding=BYTES_AS_TEXT)))
    return read_path(file, path, source)


def has_layers(file: File) -> bool:
    """Whether GDAL finds features in a file, whatever its name."""
    if _refers_to_others(file):
        return False
    try:
        return any(list_layers(_with_companions(file)).values())
    except DataSourceError:
        return False


def read_gpx(file: File, source: Source) -> list[Features]:
    """A GPS unit's waypoints, unless it has none or `#NAME` asks for its tracks or routes."""
    layers = [layer for layer in read(file, source) if len(layer)]
    waypoints = [layer for layer in layers if layer.title == "waypoints"]
    lines = [layer for layer in layers if layer.title in ("tracks", "routes")]
    if waypoints:
        leave_out(f"layers of {file.basename}", [layer.title for layer in lines])
    chosen = waypoints or lines or layers
    return [replace(chosen[0], title=file.stem)] if len(chosen) == 1 else chosen


def read_scp(file: File, source: Source) -> list[Features]:
    """The Semi-Automatic Classification Plugin's training input, a zip around one layer."""
    path = checked_path(file)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith((".gpkg", ".shp"))]
    if not members:
        raise NoFeatures(f"{file.name} holds no polygons. Give a file that has some.")
    return read_path(file, f"/vsizip/{{{path}}}/{members[0]}", source)


def read_path(
    file: File,
    path: Path | str,
    source: Source,
    stand_alone: bool = True,
    encoding: str | None = None,
) -> list[Features]:
    """The layers of `file`, which GDAL finds at `path`. It makes curves into short lines."""
    names = [name for name, kind in list_layers(path).items() if kind]
    if not names:
        raise NoFeatures(f"{file.name} holds no polygons or points. Give a file that has some.")
    if len(names) > 1 and file.suffix == GEOPACKAGE and source.name is None:
        names = [n for n in names if layer_metadata(path, n).get(DERIVED_FROM) not in names]
    layers = []
    for name in chosen_layers(file, names, source):
        layer = read_layer(path, layer=name, force_2d=True, encoding=encoding)
        geometries = shapely.from_wkb(layer.wkb, on_invalid="fix")
        title = name if len(names) > 1 else file.stem
        alone = stand_alone and source.name is None
        layers.append(Features(file.name, geometries, layer.fields, layer.crs, title, alone))
    return layers


def chosen_layers(file: File, names: list[str], source: Source) -> list[str]:
    """All of a file's layers, or the one that `#NAME` asks for."""
    name = source.use("name")
    if name is None:
        return names
    if name not in names:
        raise InputError(
            f"{file.name} has the layers {listed(names, 30)}. Name one, as in {file.basename}#NAME."
        )
    return [name]


def _with_companions(file: File) -> Path:
    return file.local(*COMPANIONS.get(file.suffix, ()))


def _refers_to_others(file: File) -> bool:
    return file.suffix != ".gdb" and bool(REFERENCES.search(file.head(HEAD_BYTES)))


def _states_encoding(shapefile: File) -> bool:
    table = shapefile.companion(".dbf")
    if table is None or shapefile.companion(".cpg"):
        return True
    return table.head(CODE_PAGE_BYTE + 1)[CODE_PAGE_BYTE:] not in NO_CODE_PAGE


def _decoded(layer: Features) -> Features:
    """A layer that was read byte by byte, with its text decoded as a table's is."""

    def text(cell: object) -> object:
        return decode_text(cell.encode(BYTES_AS_TEXT)) if isinstance(cell, str) else cell

    fields = {}
    for name, values in layer.fields.items():
        if values.dtype == object:
            values = np.array(list(map(text, values)), values.dtype)
        fields[str(text(name))] = values
    return replace(layer, fields=fields)
