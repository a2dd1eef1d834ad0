"""The one way in for polygons and points. A new format takes one file, and one row of READERS."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from qiemamba.errors import InputError, reading
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import TABLES, table_input
from qiemamba.formats.vectors import envi_regions, frames, kml, ogr, sheets
from qiemamba.formats.vectors.features import SUGGESTED as SUGGESTED
from qiemamba.formats.vectors.features import Features as Features
from qiemamba.formats.vectors.features import NoFeatures
from qiemamba.formats.vectors.join import joined
from qiemamba.formats.vectors.placing import placed as placed
from qiemamba.geo.grid import Tile
from qiemamba.rules.declared import leave_out
from qiemamba.wording import listed

# These are taken from a folder. Any other file that is named is read if GDAL finds layers in it.
READERS: dict[str, Callable[[File, Source], list[Features]]] = {
    **dict.fromkeys((".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".gdb"), ogr.read),
    **dict.fromkeys((".kml", ".kmz"), kml.read),
    **dict.fromkeys((".parquet", ".geoparquet"), frames.read_parquet),
    **dict.fromkeys((".scp", ".scpx"), ogr.read_scp),
    **dict.fromkeys(TABLES, sheets.read),
    ".sqlite": ogr.read,
    ".gpx": ogr.read_gpx,
    ".xml": envi_regions.read,
}
VECTORS = set(READERS)
SIDECARS = {".xml", *TABLES}  # beside a raster, these may only describe it
PLAIN_TEXT = ".txt"  # a table if it is named, but too common to be taken from a folder


def is_vector(source: Source, rasters: Collection[str]) -> bool:
    """Whether to read features, and not files with the suffixes `rasters`."""
    if any(item.is_frame for item in source.items):
        return True
    files = [file for item in source.items for file in item.entries({*VECTORS, *rasters})]
    main = [file for file in files if file.suffix not in SIDECARS]
    return any(holds_features(file, rasters) for file in main or files)


def holds_features(file: File, rasters: Collection[str]) -> bool:
    """Whether a file is of polygons or points. GDAL is asked about a suffix that says nothing."""
    if file.suffix in VECTORS:
        return True
    if file.suffix in rasters or file.companion(".hdr", f"{file.suffix}.hdr"):  # ENVI's raw data
        return False
    if file.suffix == PLAIN_TEXT:
        return sheets.is_table(file)
    return bool(file.suffix) and ogr.has_layers(file)


def read_features(source: Source, tiles: Sequence[Tile]) -> Features:
    """Everything that `source` holds, in the scene's CRS."""
    layers = [layer for item in source.items for layer in read_layers(item, item.entries(VECTORS))]
    require_one_layer(layers)
    features = Features.merged(str(source), [placed(layer, tiles) for layer in layers])
    if not any(len(features.near(tile.grid)) for tile in tiles):
        raise off_scene(features, tiles[0])
    return features


def read_layers(source: Source, files: Sequence[File], optional: bool = False) -> list[Features]:
    """The layers of a data frame or of `files`, each in its own CRS.

    Files that hold other things are passed over. If all do, that is a stop, unless `optional`.
    """
    field_table = _field_table(source, files) if files or source.is_frame else None
    layers = [frames.read(source)] if source.is_frame else []
    refusals = {}
    for file in [file for file in files if file != field_table] or files:  # one file may hold both
        read = sheets.read if file.suffix == PLAIN_TEXT else READERS.get(file.suffix, ogr.read)
        try:
            with reading(file.name, "polygons or points"):
                layers += read(file, source)
        except NoFeatures as refusal:
            refusals[file] = refusal
    layers = [_with_stated_crs(layer, source.use("crs")) for layer in layers if len(layer)]
    if not layers and not optional:
        raise next(iter(refusals.values()), _empty(source))
    tables = [file.basename for file in refusals if file.suffix in TABLES]
    leave_out("tables that have no columns of coordinates", tables)
    return joined(layers, field_table, source.use("on")) if field_table and layers else layers


def _with_stated_crs(layer: Features, crs: str | None) -> Features:
    if crs is None:
        return layer
    return replace(layer, crs=crs, pairs=[pair._replace(crs=crs) for pair in layer.pairs])


def _field_table(source: Source, files: Sequence[File]) -> File | Source | None:
    """The table of `#join=`: a data frame, or where its path says, or else beside the features."""
    join = source.use("join")
    if join is None:
        return None
    if isinstance(join, str) and not Path(join).exists() and Path(join).name == join:
        beside = (file.beside(join) for file in files)
        return next(filter(None, beside), None) or table_input(join)
    return table_input(join)


def require_one_layer(layers: Sequence[Features]) -> None:
    titles = defaultdict(list)
    for layer in (layer for layer in layers if layer.stands_alone):
        titles[layer.name].append(layer.title)
    for name, own in titles.items():
        if len(set(own)) > 1:
            raise InputError(
                f"{name} has the layers {listed(own, 30)}. Name one, as in {Path(name).name}#NAME."
            )


def off_scene(features: Features, tile: Tile) -> InputError:
    if shapely.is_missing(features.geometries).all():
        return _empty(features.name)
    left, bottom, right, top = shapely.total_bounds(features.geometries)
    return InputError(
        f"{features.name} does not overlap the scene: it covers x {left:.10g} to {right:.10g}, "
        f"y {bottom:.10g} to {top:.10g}, and {tile.name} covers {tile.grid}. "
        "Give features of the same ground, or correct their CRS with #crs=EPSG:NNNN."
    )


def _empty(name: object) -> InputError:
    return InputError(
        f"{name} holds no polygons or points that can be placed. Give a file that has some, "
        "or correct its CRS with #crs=EPSG:NNNN."
    )
