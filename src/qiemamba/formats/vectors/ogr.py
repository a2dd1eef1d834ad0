"""Layers that GDAL reads as they are: GeoPackage, Shapefile, GeoJSON, geodatabases and others."""

from pathlib import Path

import pyogrio
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.columns import read_layer
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.vectors.features import Features, NoFeatures
from qiemamba.wording import listed

COMPANIONS = {".shp": (".shx", ".dbf", ".prj", ".cpg"), ".gml": (".xsd",)}


def read(file: File, source: Source) -> list[Features]:
    return read_path(file, file.local(*COMPANIONS.get(file.suffix, ())), source, stand_alone=True)


def read_path(file: File, path: Path, source: Source, stand_alone: bool) -> list[Features]:
    names = [name for name, kind in pyogrio.list_layers(path) if kind]
    if not names:
        raise NoFeatures(f"{file.name} holds no polygons or points. Give a file that has some.")
    layers = []
    for name in chosen_layers(file, names, source):
        layer = read_layer(path, layer=name, force_2d=True)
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
