"""A layer of crowns to check: one that `trees` wrote, or any other program's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine

from qiemamba.checking.reference import FINISHED_COLUMNS
from qiemamba.checking.zones import Zones
from qiemamba.crowns.field import FieldTrees
from qiemamba.crowns.measures import crown_width
from qiemamba.crowns.partners import REACH_M, Outlines, Partners, pair
from qiemamba.crowns.plots import metres_a_unit
from qiemamba.crowns.run_record import RunRecord
from qiemamba.errors import InputError
from qiemamba.formats.columns import GEOPACKAGE, layer_metadata
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import VECTORS, Features, placed, read_layers
from qiemamba.formats.vectors.values import cleaned, named_as_class
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.classes import Classes
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

WIDEST_M = 80  # no crown is wider
NUDGE_M = 1e-6  # gives a top on the edge between two zones to one of them


@dataclass(frozen=True, eq=False)
class CrownLayer:
    features: Features
    tile: Tile  # cells of a metre around them all, for other files to be placed on
    outlines: Outlines
    widths_m: np.ndarray
    classes: Classes | None
    kinds: np.ndarray  # positions among the classes, or -1
    run: RunRecord | None

    def __len__(self) -> int:
        return len(self.kinds)

    @classmethod
    def open(cls, given: Any) -> "CrownLayer":
        with open_input(given, "a layer of crowns") as source:
            layer, run = _only_layer(source)
        tile = _tile_around(layer)
        features = _without_empty_rows(placed(layer, [tile]))
        polygons, tops = features.geometries, _tops(features)
        areas_m2 = shapely.area(polygons) * metres_a_unit(tops, features.crs).prod()
        widths_m = crown_width(areas_m2)
        if widths_m.max() > WIDEST_M or all(map(features.find, FINISHED_COLUMNS)):
            raise implausible(
                f"{layer.name} has polygons up to {widths_m.max():,.0f} m wide that are no crowns.",
                "they are the patches of a map",
                "Give the map's raster, or the crowns that `qiemamba trees` wrote.",
            )
        outlines = Outlines(polygons, tops, FieldTrees.of(features).height_m)
        return cls(features, tile, outlines, widths_m, *_classes(features, run), run)

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.outlines.polygons)

    def paired_with(self, trees: FieldTrees) -> Partners | None:
        """Their partners as rows of this layer. None if no crown is within reach of any."""
        reach = REACH_M * abs(self.tile.grid.transform.a)
        near = np.unique(self.index.query(trees.features.geometries, "dwithin", reach)[1])
        if not len(near):
            return None
        partners = pair(trees, Outlines(*(column[near] for column in self.outlines)))
        return replace(partners, crown=np.append(near, [-1])[partners.crown])

    def members(self, zones: Zones | None, places: np.ndarray) -> dict[int, np.ndarray]:
        """The indices of those (n, 2) places that each zone holds, if it holds any."""
        grid = self.tile.grid
        if zones is None:
            return {}
        if not isinstance(zones.shapes, Features):
            rows, cols = np.floor(grid.pixels(places[:, 0], places[:, 1], None)).astype(int)
            rows, cols = rows.clip(0, grid.rows - 1), cols.clip(0, grid.cols - 1)
            return dict(zones.members([self.tile], 0 * rows, rows, cols))
        points = shapely.points(places + NUDGE_M * np.array([grid.transform.a, grid.transform.e]))
        zone, point = shapely.STRtree(points).query(zones.shapes.geometries, "contains")
        return {int(zone[own[0]]): point[own] for own in indices_by_key(zone)}


def _only_layer(source: Source) -> tuple[Features, RunRecord | None]:
    files = [file for item in source.items for file in item.entries(VECTORS)]
    layers = [layer for item in source.items for layer in read_layers(item, item.entries(VECTORS))]
    if len(layers) > 1:
        titles = listed([layer.title for layer in layers])
        raise InputError(f"{source} has the layers {titles}. Give one, or name it with #NAME.")
    (layer,) = layers
    if set(shapely.get_dimensions(layer.geometries)) - {-1} != {2}:
        raise InputError(
            f"{layer.name} does not hold only polygons. Give a class map, or the crowns that "
            "`qiemamba trees` wrote."
        )
    is_geopackage = files and files[0].suffix == GEOPACKAGE
    metadata = layer_metadata(files[0].local(), source.name or 0) if is_geopackage else {}
    return layer, RunRecord.of(metadata, layer.name)


def _tile_around(layer: Features) -> Tile:
    crs, corners = usable_crs(layer.crs), shapely.total_bounds(layer.geometries).reshape(2, 2)
    across, down = 1 / metres_a_unit(corners, crs)
    plane = Grid(1, 1, Affine.scale(across, -down), crs, placed=True)
    return Tile(
        layer.name, plane.part(Window.around(*plane.pixels(corners[:, 0], corners[:, 1], None)))
    )


def _without_empty_rows(features: Features) -> Features:
    kept = ~shapely.is_missing(features.geometries)
    fields = {name: values[kept] for name, values in features.fields.items()}
    return replace(features, geometries=features.geometries[kept], fields=fields)


def _tops(features: Features) -> np.ndarray:
    """As stated, unless a crown has been redrawn or reprojected: then a point in its middle."""
    tops = np.full((len(features), 2), np.nan)
    if all(features.column(name).dtype.kind == "f" for name in ("top_x", "top_y")):
        tops[:] = np.c_[features.column("top_x"), features.column("top_y")]
    is_astray = ~shapely.intersects_xy(features.geometries, *tops.T)
    shapely.destroy_prepared(features.geometries)
    middles = shapely.point_on_surface(features.geometries[is_astray])
    tops[is_astray] = shapely.get_coordinates(middles)
    return tops


def _classes(features: Features, run: RunRecord | None) -> tuple[Classes | None, np.ndarray]:
    """With the run's codes and colours, unless other names have been typed in since."""
    column = features.find("class") or next(filter(named_as_class, features.fields), "")
    names = [None if cell is None else str(cell) for cell in cleaned(features.column(column))]
    present = sorted({name for name in names if name is not None})
    if not present:
        return None, np.full(len(features), -1)
    is_runs = run and set(present) <= set(run.classes.names)
    classes = run.classes if run and is_runs else Classes.from_names(present)
    positions: dict[str | None, int] = {name: at for at, name in enumerate(classes.names)}
    return classes, np.array([positions.get(name, -1) for name in names])
