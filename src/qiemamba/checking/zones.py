"""Districts, stands or parcels, and the ground of each class within each one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from qiemamba.checking.map_reader import Patch, Tally
from qiemamba.errors import InputError
from qiemamba.formats.opening import PICTURES, RASTERS
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import Features, is_vector, read_features
from qiemamba.formats.vectors.values import cleaned, named_as_id, words
from qiemamba.geo.crs import area_factor
from qiemamba.geo.grid import Grid, Tile
from qiemamba.geo.shapes import placed
from qiemamba.labels.pixels import runs
from qiemamba.labels.reading import LabelFiles
from qiemamba.progress import note
from qiemamba.rules.given import options_given, refuse_unused

NAMING_WORDS = {"name", "zone", "district", "ward", "stand", "compartment", "parcel"}


@dataclass(frozen=True, eq=False)
class Zones:
    """Polygons may overlap, and each then counts all of its own ground."""

    names: Sequence[str]
    shapes: Features | LabelFiles  # one feature a zone, or a raster with one class a zone

    @classmethod
    def open(cls, given: Any, tiles: Sequence[Tile], field: str | None) -> "Zones":
        if not is_vector(Source.of(given), RASTERS | PICTURES):
            refuse_unused(options_given(zone_field=field), "the zones are a raster")
            files = LabelFiles.open(given, tiles)
            return cls(files.classes.names, files)
        with open_input(given, "zones") as source:
            features = read_features(source, tiles)
        if shapely.get_dimensions(features.geometries).max() < 2:
            raise InputError(f"{source} holds no polygons. Give zones as polygons or a raster.")
        positions: dict[str, int] = {}
        zone = [positions.setdefault(name, len(positions)) for name in _names(features, field)]
        parts = (features.geometries[members] for members in runs(np.array(zone)))
        whole = np.array([own[0] if len(own) == 1 else shapely.union_all(own) for own in parts])
        return cls(list(positions), replace(features, geometries=whole, fields={}))

    def areas_beyond(self, tiles: Sequence[Tile]) -> np.ndarray:
        """Each zone's square metres outside all the tiles. A raster's zones end where they do."""
        if not isinstance(self.shapes, Features):
            return np.zeros(len(self.names))
        covered = shapely.union_all([_outline(tile.grid, self.shapes.crs) for tile in tiles])
        beyond = shapely.difference(self.shapes.geometries, covered)
        west, south, east, north = np.nan_to_num(shapely.bounds(self.shapes.geometries)).T
        factors = area_factor(self.shapes.crs, (west + east) / 2, (south + north) / 2)
        slivers = ~(shapely.area(beyond) > 1e-6 * shapely.area(self.shapes.geometries))
        return np.where(slivers, 0, shapely.area(beyond) * factors)

    def tallies(self, patch: Patch, classes: int) -> Iterator[tuple[int, Tally]]:
        """A pixel belongs to the zones that hold its centre."""
        if isinstance(self.shapes, Features):
            for zone, window, inside in self.shapes.masks(patch.grid):
                kinds, areas = patch.kinds[window.slices], patch.areas[window.slices]
                yield zone, Tally.of(kinds[inside], areas[inside], classes)
        elif labels := self.shapes.within(patch.tile, patch.window):
            for members in runs(labels.target):
                at = labels.places(members, patch.window)
                yield labels.target[members[0]], Tally.of(patch.kinds[at], patch.areas[at], classes)


def _outline(grid: Grid, crs: str | None) -> shapely.Geometry:
    edge = shapely.box(0, 0, grid.cols, grid.rows).segmentize(max(grid.shape) / 8)
    return placed(edge, grid, crs)


def _names(features: Features, field: str | None) -> list[str]:
    field = field or _naming_column(features)
    cells = cleaned(features.require(field)) if field else [None] * len(features)
    return [f"Polygon {n}" if cell is None else str(cell) for n, cell in enumerate(cells, 1)]


def _naming_column(features: Features) -> str | None:
    """One that tells the polygons apart, or is called a name. Words come before numbers."""
    merits = {}
    for name, values in features.fields.items():
        cells = cleaned(values)
        if all(cell is None for cell in cells) or any(isinstance(c, float) for c in cells):
            continue
        called_so = not NAMING_WORDS.isdisjoint(words(name))
        distinct = len(set(cells)) == len(cells)
        textual = any(isinstance(cell, str) for cell in cells)
        if called_so or (distinct and (textual or named_as_id(name))):
            merits[name] = (called_so and distinct, called_so, textual, not named_as_id(name))
    if not merits:
        return None
    best = max(merits, key=merits.__getitem__)
    if len(merits) > 1:
        note(f"Named the zones by the column {best}. --zone-field chooses another.")
    return best
