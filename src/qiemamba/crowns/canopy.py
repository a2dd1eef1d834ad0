"""A scene's heights and spectra on the cells that crowns are drawn on.

Tiles that lie close together are read as one sheet, so that crowns cannot depend on how the
ground was cut into files.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely

from qiemamba.crowns.delineation import EDGE, REACH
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
    sheet: Grid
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
        return cls(view.tiles, lidar, cube, cell_m, has_spectra)

    def pieces(self) -> Iterator[SheetWindow]:
        for tiles in _neighbourhoods(self.tiles, self.cell_m):
            cells = self._cells(tiles[0].grid)
            places = np.array([cells.footprint(tile.grid) for tile in tiles])
            starts, stops = places[:, :2], places[:, :2] + places[:, 2:]
            whole = Window.around(*np.concatenate([starts, stops]).T)
            sheet = cells.part(whole)
            for window in self._windows(sheet):
                start, size = np.add(window[:2], whole[:2]), window[2:]
                if np.any((starts < start + size).all(axis=1) & (start < stops).all(axis=1)):
                    yield SheetWindow(sheet, window)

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
        window = piece.window.grown(REACH).overlap(piece.sheet.window.grown(EDGE))
        assert window is not None
        grid = piece.sheet.part(window)
        (heights,) = _gathered(self._heights, self.lidar.layer, grid, (2 * SIDE, 2 * SIDE))
        if self.cube is None or np.isnan(heights).all():
            return PaddedPiece(window, heights, None)
        spectra = _gathered(self._spectra, self.cube, grid, self.cube.rasters[0].part_shape)
        heights[np.isnan(spectra[0])] = np.nan
        return PaddedPiece(window, heights, spectra if self.has_spectra else None)

    def _heights(self, grid: Grid, samples: int) -> np.ndarray:
        """The highest in each cell."""
        fine = grid.finer(samples)
        scale = _pixel_m(self.tiles[0]) * samples / self._cell_of(self.tiles[0])
        rows, cols = (round(shift * scale) for shift in self.lidar.offset)
        values, valid = replace(self.lidar, offset=(rows, cols)).read(fine, 0)
        return np.fmax.reduce(_in_cells(np.where(valid, values, np.nan), samples))

    def _cell_of(self, tile: Tile) -> float:
        return self._cells(tile.grid).pixel_m or 1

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


def _neighbourhoods(tiles: Sequence[Tile], cell_m: float) -> Iterator[list[Tile]]:
    """Groups of tiles, where no crown of one group can reach another."""
    margin = int(REACH * cell_m / _pixel_m(tiles[0])) + 1
    places = [tiles[0].grid.footprint(tile.grid).grown(margin) for tile in tiles]
    row, col, rows, cols = np.array(places, float).T
    boxes = shapely.box(col, row, col + cols, row + rows)
    for members in indices_by_key(
        connected_components(len(tiles), *shapely.STRtree(boxes).query(boxes))
    ):
        yield [tiles[index] for index in members]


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
