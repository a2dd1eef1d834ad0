"""Polygons and points with their attributes, and the pixels that each one covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from qiemamba.errors import InputError, reading
from qiemamba.formats.source import Source
from qiemamba.formats.table import read_points
from qiemamba.geo.grid import METRES_PER_DEGREE, Grid, Tile, Window, convert, metres_per_unit
from qiemamba.progress import note

TABLES = {".csv", ".tsv"}
VECTORS = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml", ".zip", *TABLES}


@dataclass(frozen=True, eq=False)
class Features:
    """Geometries in the scene's CRS. A missing attribute is None."""

    name: str
    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: str | None

    def field(self, name: str) -> np.ndarray:
        matches = [key for key in self.fields if key.lower() == name.strip().lower()]
        if not matches:
            raise InputError(
                f"{self.name} has no column {name!r}. Choose from: {', '.join(self.fields)}."
            )
        return self.fields[name if name in matches else matches[0]]

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.geometries)

    def near(self, grid: Grid) -> np.ndarray:
        x, y = grid.xy(*np.meshgrid(np.linspace(0, grid.rows, 5), np.linspace(0, grid.cols, 5)))
        x, y = convert(x, y, grid.crs, self.crs)
        return np.sort(self._tree.query(shapely.box(x.min(), y.min(), x.max(), y.max())))

    def in_pixels(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Geometries with columns as x and rows as y."""
        return shapely.transform(
            self.geometries[indices],
            lambda x, y: grid.pixels(x, y, self.crs)[::-1],
            interleaved=False,
        )

    def cover(self, grid: Grid) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield (feature, rows, cols). One too small for any pixel's centre takes its own pixel."""
        indices = self.near(grid)
        for index, shape in zip(indices, self.in_pixels(grid, indices), strict=True):
            rows, cols = _covered(shape, grid.window)
            inside = (rows >= 0) & (rows < grid.rows) & (cols >= 0) & (cols < grid.cols)
            if inside.any():
                yield int(index), rows[inside], cols[inside]

    def off_scene(self, tile: Tile) -> InputError:
        left, bottom, right, top = shapely.total_bounds(self.geometries)
        return InputError(
            f"{self.name} does not overlap the scene: it covers x {left:.10g} to {right:.10g}, "
            f"y {bottom:.10g} to {top:.10g}, and {tile.name} covers {tile.grid}. "
            "Give features of the same ground, or correct their CRS with #crs=EPSG:NNNN."
        )


def _covered(shape: shapely.Geometry, limit: Window) -> tuple[np.ndarray, np.ndarray]:
    if (dimensions := shapely.get_dimensions(shape)) > 0:
        shape = shape if dimensions == 2 else shape.buffer(0.5)
        bounds = np.array(shape.bounds)
        window = Window.around(bounds[1::2], bounds[::2]).overlap(limit.grown(16))
        if window:
            shapely.prepare(shape)
            rows, cols = np.ogrid[window.slices[1:]]
            # The nudge gives a centre on a shared edge to one polygon only.
            rows, cols = np.nonzero(shapely.contains_xy(shape, cols + 0.500001, rows + 0.500001))
            if len(rows):
                return rows + window.row, cols + window.col
        shape = shape.representative_point()
    cols, rows = np.floor(shapely.get_coordinates(shape) + 1e-6).astype("int64").T
    return rows, cols


def is_vector(source: Source, rasters: set[str]) -> bool:
    return any(path.suffix.lower() in VECTORS for path in source.files(VECTORS | rasters))


def read_features(source: Source, tiles: Sequence[Tile]) -> Features:
    paths = source.files(VECTORS)
    paths = [path for path in paths if path.suffix.lower() not in TABLES] or paths
    if not tiles[0].grid.placed:
        raise InputError(
            f"{tiles[0].name} has no georeferencing, so the features of {source} cannot be "
            "placed on it. Give a georeferenced scene, or a raster of the same shape."
        )
    parts = [_placed(_read(path, source), tiles) for path in paths]
    names = dict.fromkeys(name for part in parts for name in part.fields)
    fields = {
        name: np.concatenate([p.fields.get(name, np.full(len(p.geometries), None)) for p in parts])
        for name in names
    }
    geometries = np.concatenate([part.geometries for part in parts])
    if shapely.get_num_coordinates(geometries).sum() == 0:
        raise InputError(f"{source} holds no polygons or points. Give a file that has some.")
    features = Features(str(source), geometries, fields, tiles[0].grid.crs)
    if not any(len(features.near(tile.grid)) for tile in tiles):
        raise features.off_scene(tiles[0])
    return features


def _read(path: Path, source: Source) -> Features:
    with reading(path, "polygons or points"):
        if path.suffix.lower() in TABLES:
            geometries, fields, crs = read_points(path, source.xy)
        else:
            meta, _, wkb, columns = pyogrio.raw.read(
                path, layer=_layer(path, source), force_2d=True
            )
            geometries = shapely.make_valid(shapely.from_wkb(wkb, on_invalid="fix"))
            fields, crs = dict(zip(meta["fields"], columns, strict=True)), meta["crs"]
    if skipped := np.sum(shapely.is_missing(geometries) | shapely.is_empty(geometries)):
        note(f"Skipped {skipped} features of {path.name} that have no geometry.")
    return Features(str(path), geometries, fields, source.crs or crs)


def _layer(path: Path, source: Source) -> str:
    layers = [name for name, kind in pyogrio.list_layers(path) if kind]
    if source.name in layers or (source.name is None and len(layers) == 1):
        return source.name or layers[0]
    raise InputError(
        f"{path} has the layers {', '.join(layers) or '(none)'}. Name one, as in {path.name}#NAME."
    )


def _placed(features: Features, tiles: Sequence[Tile]) -> Features:
    crs, target = features.crs, tiles[0].grid.crs
    coordinates = np.abs(shapely.get_coordinates(features.geometries))
    if metres_per_unit(crs) == METRES_PER_DEGREE and coordinates.max(initial=0) > 360:
        crs = None  # GeoJSON says degrees by default, whatever it holds
    if crs is None:
        note(f"{Path(features.name).name} states no usable CRS; took it to be the scene's.")
    to_scene = partial(convert, source=crs, target=target)
    geometries = shapely.transform(features.geometries, to_scene, interleaved=False)
    return replace(features, geometries=geometries, crs=target)
