"""How each kind of source is read onto a tile's grid."""

from dataclasses import dataclass

import numpy as np

from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer, Pixels
from qiemamba.lidar.terrain import Terrain


@dataclass(frozen=True)
class SourceReader:
    """Reads one source on a tile's grid. This base class stands for a source that was left out.

    That has no bands, and is valid everywhere. True values are `scale` times those read.
    A reader's repr identifies what it reads.
    """

    layer: Layer | None = None

    @property
    def count(self) -> int:
        return self.layer.count if self.layer else 0

    @property
    def scale(self) -> float:
        return 1.0

    def delivered(self, grid: Grid, tile: int) -> Pixels:
        """The values on a part of a tile's grid, before any correction."""
        return np.empty((0, *grid.shape), "float32"), np.ones(grid.shape, bool)

    def read(self, grid: Grid, tile: int) -> Pixels:
        return self.delivered(grid, tile)


@dataclass(frozen=True, kw_only=True)
class CubeReader(SourceReader):
    """Spectra stay in their compact stored type, and each tile's own come first."""

    layer: Layer

    @property
    def scale(self) -> float:
        return self.layer.scale

    def delivered(self, grid: Grid, tile: int) -> Pixels:
        return self.layer.read(grid, tile)


@dataclass(frozen=True, kw_only=True)
class AlignedReader(SourceReader):
    """True values from any grid, averaged where that is finer than the tile's."""

    layer: Layer
    one_a_tile: bool = False  # the layer's rasters stand in the order of the tiles

    def delivered(self, grid: Grid, tile: int) -> Pixels:
        return self.layer.read_mean(grid, tile if self.one_a_tile else None)


@dataclass(frozen=True, kw_only=True)
class HeightReader(AlignedReader):
    """LiDAR, levelled where it holds elevations, and with its shift against the cube undone."""

    surface_bands: tuple[int, ...] = ()  # read as height above the local ground
    terrains: tuple[Terrain, ...] = ()  # the ground of each of those bands
    ground_side: int = 0  # without terrains, the ground is an opening of so many pixels
    offset: tuple[int, int] = (0, 0)

    def read(self, grid: Grid, tile: int) -> Pixels:
        margin = max(map(abs, self.offset)) + self.ground_side
        wide = grid.window.grown(margin)
        values, valid = self.delivered(grid.part(wide), tile)
        if self.surface_bands and valid.any():
            self._level(grid.part(wide), values, valid)
        here, there = grid.window.within(wide), grid.window.moved(*self.offset).within(wide)
        # Along an edge the shift leaves a strip uncovered, which keeps its unshifted values.
        return np.where(valid[there], values[there], values[here]), valid[here]

    def _level(self, grid: Grid, values: np.ndarray, valid: np.ndarray) -> None:
        from qiemamba.lidar.ground import opened

        for index, band in enumerate(self.surface_bands):
            if self.terrains:
                values[band] = self.terrains[index].heights(grid, values[band], valid)
            else:
                ground = opened(np.where(valid, values[band], np.nan), self.ground_side)
                values[band] = np.where(valid, values[band] - ground, 0)
