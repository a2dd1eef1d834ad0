"""Districts, stands or parcels, and the ground of each class within each one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from qiemamba.checking.map_reader import Patch, Tally
from qiemamba.errors import InputError
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.opening import RASTERS
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import Features, is_vector, read_features
from qiemamba.formats.vectors.placing import REACH_M
from qiemamba.formats.vectors.values import ID_WORDS, Cell, cleaned, named_as_id, words
from qiemamba.geo.crs import area_factor, metres_per_unit
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.indexing import indices_by_key
from qiemamba.geo.shapes import placed
from qiemamba.labels.reading import LabelFiles
from qiemamba.mapping.class_codes import READ_SIDE
from qiemamba.progress import note
from qiemamba.rules.given import options_given, refuse_unused

NAMING_WORDS = {"name", "zone", "district", "ward", "stand", "compartment", "parcel"}
CODE_WORDS = {"code", "cd"}


@dataclass(frozen=True, eq=False)
class Zones:
    """Polygons may overlap, and each then counts all of its own ground."""

    names: Sequence[str]
    shapes: Features | LabelFiles  # one feature a zone, or a raster with one class a zone

    @classmethod
    def open(cls, given: Any, tiles: Sequence[Tile], field: str | None) -> "Zones | None":
        """None if no zones were given."""
        if given is None:
            refuse_unused(options_given(zone_field=field), "there are no --zones")
            return None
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
        parts = (features.geometries[members] for members in indices_by_key(np.array(zone)))
        whole = np.array([own[0] if len(own) == 1 else shapely.union_all(own) for own in parts])
        return cls(list(positions), replace(features, geometries=whole, fields={}))

    def areas_beyond(self, tiles: Sequence[Tile]) -> np.ndarray:
        """Each zone's square metres outside all the tiles. A raster's zones end where they do.

        It is NaN for a zone so vast that the map's CRS cannot measure it.
        """
        if not isinstance(self.shapes, Features):
            return np.zeros(len(self.names))
        shapes, crs = self.shapes.geometries, self.shapes.crs
        beyond = shapely.difference(
            shapes, shapely.union_all([_outline(t.grid, crs) for t in tiles])
        )
        west, south, east, north = np.nan_to_num(shapely.bounds(shapes)).T
        factors = area_factor(crs, (west + east) / 2, (south + north) / 2)
        is_vast = np.maximum(east - west, north - south) * metres_per_unit(crs) > REACH_M
        is_sliver = ~(shapely.area(beyond) > 1e-6 * shapely.area(shapes))
        return np.select([is_sliver, is_vast], [0, np.nan], shapely.area(beyond) * factors)

    def tallies(self, patch: Patch, classes: int) -> Iterator[tuple[int, Tally]]:
        for zone, place, inside in self.masks(patch.tile, patch.window, patch.grid):
            kinds, areas = patch.kinds[place.slices], patch.areas[place.slices]
            yield zone, Tally.of(kinds[inside], areas[inside], classes)

    def partition(self, patch: Patch) -> np.ndarray:
        """One zone for each pixel: the smallest that holds it, or `len(names)` outside them all."""
        owners = np.full(patch.kinds.shape, len(self.names))
        for zone, place, inside in self.masks(patch.tile, patch.window, patch.grid):
            shown = owners[place.slices]
            shown[inside & (self.sizes[shown] > self.sizes[zone])] = zone
        return owners

    def members(
        self, rasters: Sequence[Tile], tiles: np.ndarray, rows: np.ndarray, cols: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each zone that holds any of these pixels, with their indices."""
        found: dict[int, list[np.ndarray]] = defaultdict(list)
        squares = np.stack([tiles, rows // READ_SIDE, cols // READ_SIDE])
        square_keys = np.ravel_multi_index(squares, squares.max(axis=1, initial=0) + 1)
        for near in indices_by_key(square_keys):
            near, tile = near[np.argsort(rows[near])], int(tiles[near[0]])
            window = Window.around(rows[near] + 0.5, cols[near] + 0.5)
            down, across = rows[near] - window.row, cols[near] - window.col
            for zone, place, inside in self.masks(tile, window, rasters[tile].grid.part(window)):
                own = np.arange(*np.searchsorted(down, [place.row, place.row + place.rows]))
                own = own[(place.col <= across[own]) & (across[own] < place.col + place.cols)]
                own = own[inside[down[own] - place.row, across[own] - place.col]]
                if len(own):
                    found[zone].append(near[own])
        return ((zone, np.concatenate(parts)) for zone, parts in found.items())

    @cached_property
    def sizes(self) -> np.ndarray:
        """Of each zone and then of the outside, to rank them. A raster's zones never overlap."""
        if isinstance(self.shapes, Features):
            return np.r_[np.nan_to_num(shapely.area(self.shapes.geometries)), np.inf]
        return np.r_[np.zeros(len(self.names)), np.inf]

    def masks(
        self, tile: int, window: Window, grid: Grid
    ) -> Iterator[tuple[int, Window, np.ndarray]]:
        """Yield (zone, place, inside): the pixels of a tile's window whose centres a zone holds."""
        if isinstance(self.shapes, Features):
            yield from self.shapes.masks(grid)
        elif labels := self.shapes.within(tile, window):
            for own in indices_by_key(labels.target):
                rows, cols = labels.places(own, window)
                place = Window.around(rows + 0.5, cols + 0.5)
                inside = np.zeros((place.rows, place.cols), bool)
                inside[rows - place.row, cols - place.col] = True
                yield int(labels.target[own[0]]), place, inside


def _outline(grid: Grid, crs: str | None) -> shapely.Geometry:
    edge = shapely.box(0, 0, grid.cols, grid.rows).segmentize(max(grid.shape) / 8)
    return placed(edge, grid, crs)


def _names(features: Features, field: str | None) -> list[str]:
    field = field or _naming_column(features)
    cells = _as_written(features.require(field)) if field else [None] * len(features)
    return [f"Polygon {n}" if cell is None else str(cell) for n, cell in enumerate(cells, 1)]


def _as_written(values: np.ndarray) -> list[Cell]:
    """Cleaned, but digits that were given as text stay text: 007 and 7 are two zones."""
    return [
        value.strip() if isinstance(value, str) and isinstance(cell, int) else cell
        for value, cell in zip(values, cleaned(values), strict=True)
    ]


def _naming_column(features: Features) -> str | None:
    merits = {name: _merits(name, values) for name, values in features.fields.items()}
    candidates = [name for name, own in merits.items() if any(own)]
    best = max(candidates, key=merits.__getitem__, default=None)
    if len(candidates) > 1:
        note(f"Named the zones by the column {best}. --zone-field chooses another.")
    return best


def _merits(column: str, values: np.ndarray) -> tuple[bool, ...]:
    """The reasons to name zones by a column, the strongest first.

    Polygons merge only by a column that is called a zone's own name: `name`, but not `county_name`.
    """
    cells = [cell for cell in _as_written(values) if cell is not None]
    if not cells or any(isinstance(cell, float) for cell in cells):
        return ()
    said, distinct = set(words(column)), len(set(cells)) == len(cells)
    is_id, is_name = named_as_id(column), not said.isdisjoint(NAMING_WORDS)
    is_own_name = is_name and said <= {*NAMING_WORDS, *ID_WORDS, "id"}
    is_wordy = not is_id and any(isinstance(cell, str) for cell in cleaned(values))
    return (
        distinct and is_name and is_wordy,
        distinct and is_name,
        distinct and not said.isdisjoint(CODE_WORDS),
        is_own_name and len(set(cells)) > 1,
        distinct and is_wordy,
        distinct and is_id,
        is_own_name,
    )
