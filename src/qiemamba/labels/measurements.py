"""Measured amounts as labels: a number, or each class's share, for each plot on the ground.

`read_measurements` gives them all, to learn from. `open_measurements` gives them a window at a
time, to score a map of any size. Both take:

| Given | `number` | `fractions` |
| --- | --- | --- |
| Points or polygons | A column of values | Columns of shares, of 1 or of 100 |
| Polygons with a class each | | Their true shares of each pixel |
| A raster | Its one band | A band for each class's share; or a class map with finer pixels |
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.opening import paired
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import Features, off_scene, placed, require_one_layer
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.indexing import connected_components
from qiemamba.geo.layer import Layer, no_overlap
from qiemamba.geo.raster import Raster
from qiemamba.labels.classes import Classes
from qiemamba.labels.from_vectors import group_names
from qiemamba.labels.inputs import open_files
from qiemamba.labels.measured_columns import numbers_in, share_columns, shares_in, value_column
from qiemamba.labels.measured_rasters import (
    ShareBands,
    covered_by,
    holds_shares,
    means_on,
    one_band,
)
from qiemamba.labels.pixels import Labels, square_numbers
from qiemamba.labels.reading import (
    NO_FEATURE,
    LabelFiles,
    namesakes,
    no_group_column,
    refuse_unused_field,
)
from qiemamba.labels.shares import (
    FINER_FROM,
    class_shares,
    fineness,
    gives_shares,
    subpixels_for,
    subpixels_of,
)
from qiemamba.progress import note, track
from qiemamba.rules.given import refuse_unused
from qiemamba.wording import counted

Target = Literal["number", "fractions"]

LEAST_COVERED = 0.95  # of a pixel, for its shares or its mean to count as measured
LEAST_OF_A_PLOT = 0.75  # a plot's value says too little about a smaller part of it
READ_SIDE = 1024  # subpixels
MOST_CUT_EXACTLY = 4096  # pixels around a plot. A larger one takes those whose centres it holds


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurements(Labels):
    """Labels with one entry for each pixel of each plot. Every split takes and returns them.

    A plot is whatever has one value: a point, a polygon, or a raster's pixel. Its value belongs to
    its whole area and counts once, so compare `values` with the `means` of what is predicted.
    Two plots may share a pixel. After dropping entries, as a buffer or nodata does, call `whole`.

    For fractions, `classes` are the columns of `values`, and `target` is each plot's largest, by
    which splits are balanced. For a number, the one class is named after the quantity.
    """

    plot: np.ndarray  # an id; `plot_index` counts them from 0
    weight: np.ndarray  # the share of its plot's area that lies in this pixel
    value: np.ndarray  # (entries, classes): its plot's, again for each pixel
    unit: str | None = None  # of a number, where its raster declares one

    def _columns(self) -> dict[str, np.ndarray]:
        return super()._columns() | {"plot": self.plot, "weight": self.weight, "value": self.value}

    @cached_property
    def plot_index(self) -> np.ndarray:
        """For each entry, its plot's row in `values` and `means`."""
        return np.unique(self.plot, return_inverse=True)[1]

    @cached_property
    def leaders(self) -> np.ndarray:
        """One entry of each plot. `self.group[self.leaders]` is each plot's group."""
        return np.unique(self.plot, return_index=True)[1]

    @property
    def values(self) -> np.ndarray:
        """(plots, classes): what was measured. A number has one column."""
        return self.value[self.leaders]

    def means(self, by_entry: np.ndarray) -> np.ndarray:
        """(plots, k): the mean of (entries, k) over each plot's area."""
        sums = [np.bincount(self.plot_index, self.weight * column) for column in by_entry.T]
        return np.array(sums).T / np.bincount(self.plot_index, self.weight)[:, None]

    def whole(self) -> "Measurements":
        """Without the plots that have lost more than a quarter of their area."""
        kept = np.bincount(self.plot_index, self.weight) >= LEAST_OF_A_PLOT
        return self[kept[self.plot_index]]

    def present(self) -> "Measurements":
        """A class that is nowhere the largest still has its shares."""
        return self

    @cached_property
    def firsts(self) -> np.ndarray:
        """Ground that two tiles cover is read from only one of them, so every entry counts."""
        return np.ones(len(self), bool)


@dataclass(frozen=True, eq=False)
class MeasuredFiles(ABC):
    """Measurements whose quantity or classes are known, and whose pixels are still to be read."""

    name: str
    classes: Classes
    tiles: Sequence[Tile]

    @abstractmethod
    def pieces(self) -> Iterator[Measurements]:
        """Parts that each hold whole plots, and none of them twice."""

    def grouped(self, measured: Measurements, group_field: str | None) -> Measurements:
        """All the pieces, with the groups that a split must keep together."""
        if group_field:
            raise no_group_column(self.name)
        return measured

    def _entries(self, tile: Any, row: Any, col: Any, value: Any, **columns: Any) -> Measurements:
        """Unless `columns` say otherwise, each pixel is a plot."""
        tile, row, col = (np.array(c, "int32") for c in np.broadcast_arrays(tile, row, col))
        own = square_numbers(tile, row, col, side=1)
        columns = {"plot": own, "weight": np.ones(len(row)), "value": value} | columns
        target = value.argmax(axis=1).astype("int32")
        return Measurements(self.name, self.classes, self.tiles, tile, row, col, target, **columns)

    def _windows(self, subpixels: int) -> Iterator[tuple[int, Window, Grid]]:
        side = READ_SIDE // subpixels
        windows = [
            (index, window)
            for index, tile in enumerate(self.tiles)
            for window in tile.grid.window.pieces(side, side)
        ]
        for index, window in track(windows, "Reading measurements"):
            yield index, window, self.tiles[index].grid.part(window)

    def _unseen(self, tile: int, grid: Grid, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the `chosen` pixels, less those that an earlier tile covers."""
        rows, cols = np.nonzero(chosen & ~covered_by(self.tiles[:tile], grid))
        return rows, cols


def open_measurements(
    given: Any,
    tiles: Sequence[Tile],
    target: Target,
    field: str | None = None,
    usual_field: str | None = None,
) -> MeasuredFiles | None:
    """`field` names the column of values, the class column, or columns of shares with commas.

    `usual_field` is tried, if `field` is not given, before a column is guessed.
    None, for fractions only, if the labels say just which class a pixel is: points with a class
    each, or a class map that is no finer than the tiles. `read_labels` reads those.
    """
    if target == "fractions" and not _are_measured_shares(given, tiles, field):
        files = LabelFiles.open(given, tiles, field)
        refuse_unused_field(field, files)
        return _Cover(files.name, files.classes, tiles, files) if gives_shares(files) else None
    with open_input(given, "measurements") as source:
        layers, rasters = open_files(source, tiles, "measurements")
        if layers and rasters:
            raise InputError(f"{source} holds both features and rasters. Give one kind.")
        if layers:
            if not field and usual_field and any(layer.find(usual_field) for layer in layers):
                field = usual_field
            return _Plots.of(source, layers, tiles, target, field)
        if field:
            refuse_unused([f"--label-field {field}"], f"{source} is a raster, which has no columns")
        return _Rasters.of(str(source), [raster for _, raster in rasters], tiles, target)


def read_measurements(
    given: Any,
    tiles: Sequence[Tile],
    target: Target,
    field: str | None = None,
    group_field: str | None = None,
) -> Measurements | None:
    """All that `open_measurements` finds, in reading order and with groups for the splits.

    None, for fractions only, if the labels give no shares. So it is with points that have a class
    each, a class map that is no finer than the tiles, and polygons that fill no pixel: read those
    with `read_labels`, as pure pixels. Polygons that were drawn inside pure stands give shares
    that are nearly all 0 or 1, which `values` shows.
    """
    files = open_measurements(given, tiles, target, field)
    pieces = list(files.pieces()) if files else []
    if files is None or (not pieces and isinstance(files, _Cover)):
        return None
    if not pieces:
        raise InputError(f"{files.name} has no value on the scene. Check its nodata and extent.")
    measured = Measurements.joined(pieces)
    return files.grouped(measured[np.argsort(measured.squares(1), kind="stable")], group_field)


def _are_measured_shares(given: Any, tiles: Sequence[Tile], field: str | None) -> bool:
    layers, rasters = open_files(Source.of(given), tiles)
    if layers:
        return bool(share_columns(Features.merged(layers[0].name, layers), field))
    return holds_shares([raster for _, raster in rasters], Source.of(given))


def _with_groups(
    measured: Measurements, features: Features, field: str | None, group_field: str | None
) -> Measurements:
    """Each feature is a group, unless the user's column puts several together."""
    names = group_names(features.require(group_field)) if group_field else None
    pairs = np.zeros((2, 0), int) if names is None else namesakes(names)
    return replace(
        measured,
        features=features,
        feature_groups=connected_components(len(features), *pairs),
        feature_points=features.are_points,
        feature_group_names=names,
        field=field,
    )


@dataclass(frozen=True, eq=False)
class _Plots(MeasuredFiles):
    """Points and polygons with columns of measurements."""

    features: Features
    values: np.ndarray  # (features, classes); NaN for one that is left out
    field: str

    @classmethod
    def of(
        cls,
        source: Source,
        layers: Sequence[Features],
        tiles: Sequence[Tile],
        target: Target,
        field: str | None,
    ) -> "_Plots":
        require_one_layer(layers)
        features = Features.merged(str(source), [placed(layer, tiles) for layer in layers])
        if target == "number":
            names = columns = [value_column(features, field)]
            values = numbers_in(features, columns[0], source.use("nodata"))[:, None]
            values = values * (source.use("scale") or 1)
        else:
            columns = share_columns(features, field)
            names, values = shares_in(features, columns, source.use("nodata"))
        if np.isnan(values).all():
            raise InputError(f"The column {columns[0]} of {source} holds nothing. Fill it in.")
        if blanks := np.isnan(values[:, 0]).sum():
            note(f"Skipped {counted(blanks, 'feature')} with no measurement.")
        values = _one_for_each_place(features, values)
        classes = Classes.from_names(names)
        return cls(str(source), classes, tiles, features, values, ",".join(columns))

    def pieces(self) -> Iterator[Measurements]:
        is_measured = np.isfinite(self.values[:, 0])
        found = [
            (index, *entries)
            for index, tile in enumerate(self.tiles)
            for entries in _plot_pixels(self.features, is_measured, tile.grid)
        ]
        if not found:
            raise off_scene(self.features, self.tiles[0])
        columns = zip(*(np.broadcast_arrays(*entries) for entries in found), strict=True)
        tile, plot, row, col, weight = map(np.concatenate, columns)
        entries = self._entries(
            tile, row, col, self.values[plot], plot=plot, weight=weight, feature=plot
        )
        measured = entries[_of_one_tile_each(entries)].whole()
        if strays := is_measured.sum() - len(measured.leaders):
            note(f"Dropped {counted(strays, 'plot')} off the scene, wholly or in large part.")
        if len(measured):
            yield replace(measured, field=self.field)

    def grouped(self, measured: Measurements, group_field: str | None) -> Measurements:
        return _with_groups(measured, self.features, self.field, group_field)


def _one_for_each_place(features: Features, values: np.ndarray) -> np.ndarray:
    """Rows with the very same geometry are one plot. The first gets their mean."""
    rows = np.flatnonzero(np.isfinite(values[:, 0]) & ~shapely.is_missing(features.geometries))
    shapes = shapely.to_wkb(features.geometries[rows])
    _, first, place = np.unique(shapes, return_index=True, return_inverse=True)
    if len(first) < len(rows):
        note(f"Averaged the rows that share a place: {len(rows):,} make {len(first):,} plots.")
    means = np.full_like(values, np.nan)
    sums = np.array([np.bincount(place, column) for column in values[rows].T]).T
    means[rows[first]] = sums / np.bincount(place)[:, None]
    return means


def _plot_pixels(features: Features, wanted: np.ndarray, grid: Grid) -> Iterable[tuple[Any, ...]]:
    """Yield features, rows, columns, and the share of the feature that lies in each pixel."""
    near = features.near(grid)
    near = near[wanted[near]]
    shapes = features.in_pixels(grid, near)
    left, top, right, bottom = shapely.bounds(shapes).T
    is_small = (shapely.area(shapes) > 0) & ((right - left) * (bottom - top) <= MOST_CUT_EXACTLY)
    for feature, shape in zip(near[is_small], shapes[is_small], strict=True):
        corners = np.array(shape.bounds)
        if window := Window.around(corners[1::2], corners[::2]).overlap(grid.window):
            rows, cols = np.mgrid[window.slices[1:]].reshape(2, -1)
            pixels = shapely.box(cols, rows, cols + 1, rows + 1)
            shares = shapely.area(shapely.intersection(pixels, shape)) / shape.area
            inside = shares > 1e-6
            yield feature, rows[inside], cols[inside], shares[inside]
    others = near[~is_small]
    feature, rows, cols = replace(features, geometries=features.geometries[others]).covered(grid)
    if len(feature):
        areas = shapely.area(shapes[~is_small])
        pixels = np.where(areas > 0, areas, np.bincount(feature, minlength=len(others)))
        yield others[feature], rows, cols, 1 / pixels[feature]


def _of_one_tile_each(measured: Measurements) -> np.ndarray:
    """Which entries to keep, so that a plot in the overlap of two tiles is not there twice."""
    if len(measured.tiles) == 1 or not len(measured):
        return np.ones(len(measured), bool)
    parts, part = np.unique([measured.plot_index, measured.tile], axis=1, return_inverse=True)
    is_whole = np.bincount(part, measured.weight) > 0.99
    chosen = np.full(len(measured.leaders), len(measured.tiles))
    np.minimum.at(chosen, parts[0, is_whole], parts[1, is_whole])
    own = chosen[measured.plot_index]
    is_first = np.zeros(len(measured), bool)
    is_first[np.unique([measured.plot, measured.place], axis=1, return_index=True)[1]] = True
    return np.where(own < len(measured.tiles), measured.tile == own, is_first)


@dataclass(frozen=True, eq=False)
class _Cover(MeasuredFiles):
    """Polygons or a finer class map. Each pixel that they cover is a plot."""

    files: LabelFiles

    def pieces(self) -> Iterator[Measurements]:
        for tile, window, grid in self._windows(subpixels_of(self.files)):
            shares = class_shares(self.files, grid)
            if shares is None:
                continue
            rows, cols = self._unseen(tile, grid, shares.covered >= LEAST_COVERED)
            if len(rows):
                values = shares.of_classes[:, rows, cols].T.astype("float32")
                place = tile, rows + window.row, cols + window.col
                feature = shares.feature[rows, cols]
                yield self._entries(*place, values, feature=feature, field=self.files.field)

    def grouped(self, measured: Measurements, group_field: str | None) -> Measurements:
        drawn = self.files.drawn
        if drawn and not np.any(measured.feature == NO_FEATURE):
            return _with_groups(measured, drawn.features, drawn.field, group_field)
        return super().grouped(replace(measured, feature=None), group_field)


@dataclass(frozen=True, eq=False)
class _Rasters(MeasuredFiles):
    """Rasters of values or shares. A plot is their pixel or the tile's, whichever is larger."""

    layer: Layer
    bands: ShareBands | None  # None for a number

    @classmethod
    def of(
        cls, name: str, rasters: list[Raster], tiles: Sequence[Tile], target: Target
    ) -> "_Rasters":
        layer = Layer(paired(rasters, tiles))
        if not any(layer.extent_on(tile.grid) for tile in tiles):
            raise no_overlap(rasters[0], tiles[0])
        if target == "fractions":
            bands = ShareBands.of(rasters)
            return cls(name, Classes.from_names(bands.names), tiles, layer, bands)
        quantity = one_band(rasters[0]) or Path(rasters[0].name).stem
        return cls(name, Classes.from_names([quantity]), tiles, layer, None)

    @cached_property
    def _pixels_a_cell(self) -> float:
        return fineness(self.layer.rasters, self.tiles[0].grid) ** -2

    @property
    def _is_coarser(self) -> bool:
        return self._pixels_a_cell >= FINER_FROM**2

    def pieces(self) -> Iterator[Measurements]:
        if not self._is_coarser:
            yield from self._pixels()
        elif pixels := list(self._pixels()):
            yield self._in_cells(Measurements.joined(pixels))

    def _pixels(self) -> Iterator[Measurements]:
        side = 1 if self._is_coarser else subpixels_for(self.layer.rasters, self.tiles[0].grid)
        for tile, window, grid in self._windows(side * int(self.layer.count**0.5)):
            if not self.layer.touching(grid):
                continue
            means, covered = means_on(self.layer, grid, side)
            rows, cols = self._unseen(tile, grid, covered >= LEAST_COVERED)
            values = means[:, rows, cols].T
            values = self.bands.shares(values) if self.bands else values
            sound = np.isfinite(values[:, 0])
            if sound.any():
                place = tile, rows[sound] + window.row, cols[sound] + window.col
                yield self._entries(*place, values[sound], unit=self.layer.rasters[0].unit)

    def _in_cells(self, pixels: Measurements) -> Measurements:
        """With the pixels under one of a coarser raster's as one plot."""
        first, coarse = self.tiles[0].grid, self.layer.rasters[0].grid
        places = coarse.pixels(*first.xy(*(pixels.position + 0.5).T), first.crs)
        cell = np.unique(np.floor(np.add(places, 1e-5)), axis=1, return_inverse=True)[1]
        fewest = int(self._pixels_a_cell**0.5 + 0.01) ** 2  # that a whole one has
        weight = 1 / np.maximum(np.bincount(cell), fewest)[cell]
        groups = np.arange(cell.max() + 1)
        return replace(
            pixels, plot=cell, weight=weight, feature=cell, feature_groups=groups
        ).whole()
