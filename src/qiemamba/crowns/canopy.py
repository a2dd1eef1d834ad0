"""A scene's heights and spectra on the cells that crowns are drawn on.

Tiles that lie close together are read as one sheet, so that crowns cannot depend on how the
ground was cut into files.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from qiemamba.crowns.delineation import EDGE, REACH
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.indexing import connected_components, indices_by_key
from qiemamba.geo.layer import MOST_SAMPLES_A_SIDE, Layer
from qiemamba.geo.raster import Raster
from qiemamba.lidar.cells import joined
from qiemamba.lidar.delivery import canopy_layer
from qiemamba.progress import note
from qiemamba.scene.regridding import HeightReader
from qiemamba.scene.view import HSI, LIDAR, View

SIDE = 720  # the most of a window, in cells
WIDEST, FEWEST_ROWS = 3200, 200  # of one that follows a cube's compressed strips
COLOURS, BANDS_A_COLOUR = 8, 3
COARSEST_SPECTRA = 2  # cells a pixel; larger ones mix crowns


class SheetWindow(NamedTuple):
    sheet: int  # among `Canopy.sheets`
    window: Window


class PaddedPiece(NamedTuple):
    """A piece and the cells around it."""

    window: Window  # of the sheet
    heights: np.ndarray  # NaN where any source lacks data
    spectra: np.ndarray | None  # (COLOURS or fewer, rows, cols)


@dataclass(frozen=True)
class Canopy:
    tiles: Sequence[Tile]
    lidar: HeightReader
    cube: Layer | None  # a few of its bands
    cell_m: float
    has_spectra: bool
    returns: Layer | None = None  # from points: each cell's count in each bin of height

    @classmethod
    def of(cls, view: View, recipe: str | None, cell_m: float) -> "Canopy":
        """The first LiDAR band of `view` reads as height above ground."""
        reader = view.readers[LIDAR]
        assert isinstance(reader, HeightReader)
        layer = canopy_layer(view.sources[LIDAR], reader.layer, recipe)
        surface_bands = (0,) if 0 in reader.surface_bands else ()
        lidar = replace(reader, layer=layer, one_a_tile=False, surface_bands=surface_bands)
        lidar_m, tile_m = _pixel_m(layer.rasters[0]), _pixel_m(view.tiles[0])
        if lidar_m > 1.5 * cell_m:
            note(f"The LiDAR has cells of {lidar_m:.3g} m, so smaller crowns are joined or missed.")
            cell_m = lidar_m
        cube = view.layers.get(HSI)
        if cube:
            cube = Layer(list(map(_few_bands, cube.rasters)), blank_is_fill=True)
        has_spectra = bool(cube) and tile_m <= COARSEST_SPECTRA * cell_m * 1.01
        if cube and not has_spectra:
            note(f"Pixels of {tile_m:.3g} m mix crowns, so outlines come from the LiDAR alone.")
        returns = None
        if recipe:
            from qiemamba.lidar.cloud import return_counts  # which loads laspy

            returns = return_counts(layer)
        return cls(view.tiles, lidar, cube, cell_m, has_spectra, returns)

    @property
    def crs(self) -> str | None:
        """Of the crowns."""
        return self.tiles[0].grid.crs

    @cached_property
    def _neighbourhoods(self) -> list[list[Tile]]:
        return _neighbourhoods(self.tiles, self.cell_m)

    @cached_property
    def sheets(self) -> list[Tile]:
        """The cells of each group of tiles. No two sheets overlap."""
        sheets = []
        for tiles in self._neighbourhoods:
            cells = self._cells(tiles[0].grid)
            whole = Window.hull(cells.footprint(tile.grid) for tile in tiles)
            sheets.append(Tile(tiles[0].name, cells.part(whole)))
        return sheets

    def pieces(self) -> Iterator[SheetWindow]:
        """Windows that cover the tiles."""
        for index, (sheet, tiles) in enumerate(zip(self.sheets, self._neighbourhoods, strict=True)):
            places = np.array([sheet.grid.footprint(tile.grid) for tile in tiles])
            starts, stops = places[:, :2], places[:, :2] + places[:, 2:]
            for window in self._windows(sheet.grid):
                start, size = np.array(window[:2]), window[2:]
                if np.any((starts < start + size).all(axis=1) & (start < stops).all(axis=1)):
                    yield SheetWindow(index, window)

    def pieces_around(self, features: Features) -> Iterator[SheetWindow]:
        """Only as much of each piece as can hold the peak of a crown near the features."""
        for sheet, window in self.pieces():
            grid = self.sheets[sheet].grid
            near = features.near(grid.part(window.grown(REACH)))
            if len(near):
                cols, rows = shapely.get_coordinates(features.in_pixels(grid, near)).T
                if part := Window.around(rows, cols).grown(REACH).overlap(window):
                    yield SheetWindow(sheet, part)

    def _cells(self, grid: Grid) -> Grid:
        ratio = (grid.pixel_m or 1) / self.cell_m
        return grid.finer(round(ratio)) if ratio > 1 else joined(grid, round(1 / ratio))

    def _windows(self, sheet: Grid) -> Iterator[Window]:
        cube = self.cube.rasters[0] if self.cube else None
        strip = min(cube.part_shape[1], cube.stored.cols, WIDEST) if cube else 0
        across = math.ceil(sheet.cols / math.ceil(sheet.cols / max(strip, SIDE)))
        down = max(SIDE**2 // max(across, SIDE), FEWEST_ROWS)
        return sheet.window.pieces(math.ceil(sheet.rows / math.ceil(sheet.rows / down)), across)

    def read(self, piece: SheetWindow) -> PaddedPiece:
        sheet = self.sheets[piece.sheet].grid
        window = piece.window.grown(REACH).overlap(sheet.window.grown(EDGE))
        assert window is not None
        grid = sheet.part(window)
        (heights,) = _gathered(self._heights, self.lidar.layer, grid, (2 * SIDE, 2 * SIDE))
        if self.cube is None:
            return PaddedPiece(window, heights, None)
        if np.isnan(heights).all():  # the cube costs most, and is not needed
            spectra = np.ones((min(COLOURS, self.cube.count), *grid.shape), "float32")
        else:
            spectra = _gathered(self._spectra, self.cube, grid, self.cube.rasters[0].part_shape)
        heights[np.isnan(spectra[0])] = np.nan
        return PaddedPiece(window, heights, spectra if self.has_spectra else None)

    def _heights(self, grid: Grid, samples: int) -> np.ndarray:
        """The highest in each cell."""
        values, valid = self._lidar_on_cells(samples).read(grid.finer(samples), 0)
        return np.fmax.reduce(_in_cells(np.where(valid, values, np.nan), samples))

    def return_counts(self, grid: Grid) -> np.ndarray:
        """Each cell's returns in each bin of height: (bins, rows, cols)."""
        assert self.returns is not None
        means, _ = replace(self._lidar_on_cells(1), layer=self.returns).read(grid, 0)
        return means * round(((grid.pixel_m or 1) / _pixel_m(self.returns.rasters[0])) ** 2, 2)

    def _lidar_on_cells(self, samples: int) -> HeightReader:
        """With its offset counted in so many parts of a cell, and not in the scene's pixels."""
        cell_m = self._cells(self.tiles[0].grid).pixel_m or 1
        scale = _pixel_m(self.tiles[0]) * samples / cell_m
        rows, cols = (round(shift * scale) for shift in self.lidar.offset)
        return replace(self.lidar, offset=(rows, cols))

    def _spectra(self, grid: Grid, samples: int) -> np.ndarray:
        """Each cell's mean of each broad colour."""
        assert self.cube is not None
        values, valid = self.cube.read(grid.finer(samples))
        groups = np.array_split(values, min(COLOURS, len(values)))
        with np.errstate(all="ignore"):  # what is not valid may be anything
            colours = np.stack([sum(band.astype("float32") for band in group) for group in groups])
            totals = _in_cells(np.where(valid, colours, 0), samples).sum(axis=0)
            return totals / _in_cells(valid[None], samples).sum(axis=0, dtype="float32")


def _pixel_m(tile: Tile) -> float:
    return tile.grid.pixel_m or 1


def _few_bands(cube: Raster) -> Raster:
    """Evenly spread, without the ends of the spectrum, which are the noisiest."""
    wanted = COLOURS * BANDS_A_COLOUR
    if len(cube.bands) <= wanted:
        return cube
    picks = np.linspace(0, len(cube.bands) - 1, wanted + 2).round().astype(int)[1:-1]
    return replace(cube, selection=tuple(cube.bands[pick] for pick in picks))


def _neighbourhoods(tiles: Sequence[Tile], cell_m: float) -> list[list[Tile]]:
    """Groups of tiles, where no crown of one group can reach the box around another."""
    margin = int(REACH * cell_m / _pixel_m(tiles[0])) + 1
    places = [tiles[0].grid.footprint(tile.grid).grown(margin) for tile in tiles]
    groups = [[index] for index in range(len(tiles))]
    while len(groups) > 1:
        hulls = [Window.hull(places[index] for index in group) for group in groups]
        row, col, rows, cols = np.array(hulls, float).T
        boxes = shapely.box(col, row, col + cols, row + rows)
        met = indices_by_key(connected_components(len(boxes), *shapely.STRtree(boxes).query(boxes)))
        if len(met) == len(groups):
            break
        groups = [sorted(index for group in own for index in groups[group]) for own in met]
    return [[tiles[index] for index in group] for group in groups]


def _gathered(
    read: Callable[[Grid, int], np.ndarray], layer: Layer, grid: Grid, pixels: tuple[int, int]
) -> np.ndarray:
    """`read` of all of `grid`, which takes about so many of the layer's `pixels` at a time."""
    ratio = (grid.pixel_m or 1) / _pixel_m(layer.rasters[0])
    samples = min(max(round(ratio), 1), MOST_SAMPLES_A_SIDE)
    rows, cols = (max(count // samples, 1) for count in pixels)
    whole = None
    for window in grid.window.pieces(rows, cols):
        part = read(grid.part(window), samples)
        if whole is None:
            whole = np.empty((len(part), *grid.shape), "float32")
        whole[window.slices] = part
    assert whole is not None
    return whole


def _in_cells(values: np.ndarray, samples: int) -> np.ndarray:
    """(bands, fine rows, fine cols) as (samples of a cell, bands, rows, cols)."""
    bands, rows, cols = values.shape
    squares = values.reshape(bands, rows // samples, samples, cols // samples, samples)
    return squares.transpose(2, 4, 0, 1, 3).reshape(-1, bands, rows // samples, cols // samples)
