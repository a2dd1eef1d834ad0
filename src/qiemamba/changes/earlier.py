"""Reading the earlier date, its imagery and its map, on the grid of the later one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qiemamba.changes.wide_bands import WideBands
from qiemamba.checking.map_reader import MapReader
from qiemamba.formats.opening import paired
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer, Pixels
from qiemamba.geo.raster import Raster
from qiemamba.scene.regridding import SourceReader
from qiemamba.scene.view import View

EARLIER = "earlier date"  # its name among a view's sources. No extra source can have it


@dataclass(frozen=True)
class _FeatureStore:
    """One tile's features, made on its own grid, so that only a few bands are resampled."""

    view: View = field(repr=False)
    features: WideBands = field(repr=False)
    tile: int

    def read(self, window: Window) -> np.ndarray:
        block = self.view.read(self.tile, window)
        if block is None:
            return np.full((len(self.features), window.rows, window.cols), np.nan, "float32")
        return np.where(block.valid, self.features(block), np.float32(np.nan))


def feature_layer(view: View, features: WideBands, tiles: Sequence[Tile]) -> Layer:
    """The view's features, placed on the ground of other `tiles`."""
    rasters = [
        Raster(tile.name, tile.grid, _FeatureStore(view, features, at), len(features), "float32")
        for at, tile in enumerate(view.tiles)
    ]
    layer = Layer(paired(rasters, tiles))
    layer.require_overlap(tiles)
    return layer


@dataclass(frozen=True, kw_only=True)
class EarlierReader(SourceReader):
    """The earlier features, with NaN for nodata, and then the map's kinds. It hides no ground."""

    imagery: Layer
    old_map: MapReader = field(repr=False)
    shift: tuple[int, int] = (0, 0)  # where the earlier date shows what the later has at 0, 0

    @property
    def count(self) -> int:
        return self.imagery.count + 1

    def kinds(self, grid: Grid) -> np.ndarray:
        return self.old_map.across(self._shifted(grid))

    def delivered(self, grid: Grid, tile: int) -> Pixels:
        values, has_data = self.imagery.read_mean(self._shifted(grid))
        values[:, ~has_data] = np.nan
        return np.concatenate([values, self.kinds(grid)[None]]), np.ones(grid.shape, bool)

    def _shifted(self, grid: Grid) -> Grid:
        return grid.part(grid.window.moved(*self.shift))
