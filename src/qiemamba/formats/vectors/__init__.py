"""The one way in for polygons and points. A new format takes one file, and one row of READERS."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from qiemamba.errors import InputError, reading
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import TABLES, table_file
from qiemamba.formats.vectors import envi_regions, kml, ogr, sheets
from qiemamba.formats.vectors.features import Features as Features
from qiemamba.formats.vectors.features import NoFeatures
from qiemamba.formats.vectors.join import joined
from qiemamba.geo.crs import convert, is_geographic, usable_crs
from qiemamba.geo.grid import Tile
from qiemamba.progress import note
from qiemamba.wording import counted, listed

READERS: dict[str, Callable[[File, Source], list[Features]]] = {
    **dict.fromkeys((".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".gdb"), ogr.read),
    **dict.fromkeys((".kml", ".kmz"), kml.read),
    **dict.fromkeys(TABLES, sheets.read),
    ".xml": envi_regions.read,
}
VECTORS = set(READERS)
SIDECARS = {".xml", *TABLES}  # beside a raster, these may only describe it
SUGGESTED = "suggested"  # the column by which `suggest` and `label` mark their files
FURTHEST = 1e12  # no coordinate is larger


def is_vector(source: Source, rasters: Collection[str]) -> bool:
    """Whether to read features, and not files with the suffixes `rasters`."""
    suffixes = {file.suffix for file in source.entries({*VECTORS, *rasters})}
    return not VECTORS.isdisjoint((suffixes - SIDECARS) or suffixes)


def read_features(source: Source, tiles: Sequence[Tile]) -> Features:
    """Everything that `source` holds, in the scene's CRS."""
    layers = read_layers(source, source.entries(VECTORS))
    require_one_layer(layers)
    features = Features.merged(str(source), [placed(layer, tiles) for layer in layers])
    if not any(len(features.near(tile.grid)) for tile in tiles):
        raise off_scene(features, tiles[0])
    return features


def read_layers(source: Source, files: Sequence[File], optional: bool = False) -> list[Features]:
    """Layers in their own CRS. Files of other things are passed over, if not all or `optional`."""
    field_table = _field_table(source, files)
    layers, refusals = [], {}
    for file in (file for file in files if file != field_table):
        try:
            with reading(file.name, "polygons or points"):
                layers += READERS.get(file.suffix, ogr.read)(file, source)
        except NoFeatures as refusal:
            refusals[file] = refusal
    layers = [replace(layer, crs=source.use("crs") or layer.crs) for layer in layers if len(layer)]
    if not layers and not optional:
        raise next(iter(refusals.values()), _empty(source))
    for file in (file for file in refusals if file.suffix in TABLES):
        note(f"Passed over {file.basename}, which has no columns of coordinates.")
    return joined(layers, field_table, source.use("on")) if field_table and layers else layers


def _field_table(source: Source, files: Sequence[File]) -> File | None:
    """The table of `#join=`: where its path says, or else beside the features."""
    join = source.use("join") if files else None
    if join is None:
        return None
    if not Path(join).exists() and Path(join).name == join:
        beside = (file.beside(join) for file in files)
        return next(filter(None, beside), None) or table_file(join)
    return table_file(join)


def require_one_layer(layers: Sequence[Features]) -> None:
    titles = defaultdict(list)
    for layer in (layer for layer in layers if layer.stands_alone):
        titles[layer.name].append(layer.title)
    for name, own in titles.items():
        if len(set(own)) > 1:
            raise InputError(
                f"{name} has the layers {listed(own, 30)}. Name one, as in {Path(name).name}#NAME."
            )


def placed(layer: Features, tiles: Sequence[Tile]) -> Features:
    """With valid geometries, in the scene's CRS."""
    geometries = shapely.make_valid(_finite(layer.geometries))
    to_scene = _from_image(layer, tiles) if layer.in_image else _from_map(layer, geometries, tiles)
    with reading(layer.name, "features in a CRS that converts to the scene's"):
        geometries = _finite(shapely.transform(geometries, to_scene, interleaved=False))
    if skipped := np.sum(shapely.is_missing(geometries)):
        note(f"Skipped {skipped} features of {Path(layer.name).name} that have no usable geometry.")
    return replace(layer, geometries=geometries, crs=tiles[0].grid.crs, in_image=False)


def _finite(geometries: np.ndarray) -> np.ndarray:
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    usable = ~shapely.is_empty(geometries)
    usable[owners[~(np.abs(coordinates) < FURTHEST).all(axis=1)]] = False
    return np.where(usable, geometries, np.array(None))


def _from_image(layer: Features, tiles: Sequence[Tile]) -> Callable:
    if len(tiles) > 1:
        raise InputError(
            f"{layer.name} is in pixel coordinates, but the scene has {counted(len(tiles), 'file')}"
            ". Give the one image that it was drawn on."
        )
    return lambda cols, rows: tiles[0].stored.xy(rows, cols)


def _from_map(layer: Features, geometries: np.ndarray, tiles: Sequence[Tile]) -> Callable:
    if not tiles[0].grid.placed:
        if len(tiles) == 1 and layer.find(SUGGESTED) and not usable_crs(layer.crs):
            return lambda x, y: (x, y)  # our own file, on the grid that such a scene is given
        raise InputError(
            f"{tiles[0].name} has no georeferencing, so the features of {layer.name} cannot be "
            "placed on it. Give a georeferenced scene, or a raster of the same shape."
        )
    crs = usable_crs(layer.crs)
    if is_geographic(crs) and np.abs(shapely.get_coordinates(geometries)).max(initial=0) > 360:
        crs = None  # GeoJSON says degrees by default, whatever it holds
    if crs is None and tiles[0].grid.crs:
        note(f"{Path(layer.name).name} states no usable CRS; took it to be the scene's.")
    return partial(convert, source=crs, target=tiles[0].grid.crs)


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
