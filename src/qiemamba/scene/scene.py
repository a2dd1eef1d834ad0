"""A scene: cubes and LiDAR of the same ground, read together by window."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.formats.arrays import Expected
from qiemamba.formats.gdal import data_file
from qiemamba.formats.opening import RASTERS, apart, open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer, Pixels
from qiemamba.geo.mirror import MARGIN_PER_REACH, mirror_sources
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import SAMPLE_PIXELS, sample_windows
from qiemamba.lidar.delivery import CLOUDS, open_lidar, peek_shapes
from qiemamba.progress import Watch, note
from qiemamba.scene.bands import Bands, usable_bands


class Block(NamedTuple):
    """A window with its halo, as (bands, rows, cols). A source left out has no bands."""

    hsi: np.ndarray  # as stored: times `Scene.scale` gives true values
    lidar: np.ndarray
    valid: np.ndarray  # (rows, cols) of the window alone


class Sampled(NamedTuple):
    tile: int
    window: Window
    hsi: np.ndarray
    lidar: np.ndarray  # as delivered: neither shifted nor levelled
    valid: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """Each tile is one cube or, without cubes, one LiDAR file. Maps lie on the tiles' grids."""

    tiles: Sequence[Tile]
    cubes: Sequence[Raster]
    lidar: Layer | None
    sources: tuple[Source | None, Source | None]
    recipe: str | None = None  # how point clouds became `lidar`; None for rasters
    notes: tuple[str, ...] = ()
    chosen_bands: Bands | None = None
    offset: tuple[int, int] = (0, 0)  # the LiDAR's shift against the cube, undone on reading
    surface_bands: tuple[int, ...] = ()  # LiDAR bands read as height above the local ground
    ground_side: int = 63
    samples: dict[Bands | None, list[Sampled]] = field(default_factory=dict)  # shared by copies

    @classmethod
    def open(cls, hsi: Any = None, lidar: Any = None) -> "Scene":
        """Open paths, folders, globs, NumPy arrays or DataArrays. Either may be left out."""
        if hsi is None and lidar is None:
            raise InputError("There is nothing to classify. Give --hsi, --lidar or both.")
        sources = [None if given is None else Source.of(given) for given in (hsi, lidar)]
        return cls._open(sources[0], sources[1], Expected("cube"))

    @classmethod
    def of(cls, given: Any) -> "Scene":
        """A scene as it is. Anything else is opened as a cube without LiDAR."""
        return given if isinstance(given, Scene) else cls.open(given)

    @classmethod
    def _open(cls, hsi: Source | None, lidar: Source | None, expected: Expected) -> "Scene":
        with Watch() as watch:
            cubes = apart(open_rasters(hsi, expected)) if hsi else []
            if lidar and any(cube.band_axis_guessed for cube in cubes):
                assert hsi is not None
                cubes = apart(open_rasters(hsi, replace(expected, shapes=peek_shapes(lidar))))
            tiles, layer, recipe = open_lidar(lidar, cubes) if lidar else (cubes, None, None)
        cubes = [tile for tile in tiles if cubes and isinstance(tile, Raster)]
        return cls(tiles, cubes, layer, (hsi, lidar), recipe, tuple(watch.notes))

    def settled(
        self, shapes: Collection[tuple[int, int]] = (), bands: int | None = None
    ) -> "Scene":
        """This scene, with the band axis of a bare array decided by labels or by a model."""
        if not any(cube.band_axis_guessed for cube in self.cubes):
            return self
        return self._open(*self.sources, Expected("cube", shapes, bands))

    def announced(self) -> "Scene":
        """This scene, after logging any guess about its axes that nothing has settled."""
        if any(cube.band_axis_guessed for cube in self.cubes):
            note("Took the cube's last axis as its bands. If it is not, add #band-axis=0.")
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "samples": {}}

    def __repr__(self) -> str:
        return f"Scene({len(self.tiles)} tiles, {self.pixels:,} pixels, from {self.name})"

    @property
    def name(self) -> str:
        return " and ".join(str(source) for source in self.sources if source)

    @property
    def grid_source(self) -> Source:
        """The source whose files are the tiles."""
        return next(source for source in self.sources if source)

    @property
    def files(self) -> list[Path]:
        named = [path for s in self.sources if s for path in s.files(RASTERS | CLOUDS)]
        return [*named, *map(data_file, named)]

    @property
    def pixels(self) -> int:
        return sum(tile.grid.rows * tile.grid.cols for tile in self.tiles)

    @cached_property
    def bands(self) -> Bands | None:
        return self.chosen_bands or (usable_bands(self.cubes) if self.cubes else None)

    @cached_property
    def hsi(self) -> Layer | None:
        if self.bands is None:
            return None
        return Layer([self.bands.select(cube) for cube in self.cubes], blank_is_fill=True)

    @property
    def scale(self) -> float:
        return self.hsi.scale if self.hsi else 1.0

    @property
    def counts(self) -> tuple[int, int]:
        """How many cube bands and LiDAR bands a block has."""
        return self.hsi.count if self.hsi else 0, self.lidar.count if self.lidar else 0

    @cached_property
    def key(self) -> str:
        """Changes whenever what `read` returns could change."""
        return digest(self.hsi, self.lidar, self.offset, self.surface_bands, self.ground_side)

    def changed(self, **changes: Any) -> "Scene":
        """A copy that reads differently, without choosing its bands again."""
        changes["chosen_bands"] = changes.get("chosen_bands") or self.bands
        return replace(self, **changes)

    def read(self, tile: int, window: Window, halo: int = 0) -> Block | None:
        """The window and a halo, mirrored where no tile has data. None if the window has none."""
        wide, padded = window.grown(MARGIN_PER_REACH * halo), window.grown(halo)
        lidar, valid = self.read_lidar(tile, wide)
        if not valid[window.within(wide)].any():
            return None
        hsi, has_cube = self.read_cube(tile, wide)
        valid = valid & has_cube
        if not valid[window.within(wide)].any():
            return None
        crop = padded.within(wide)
        layers = [hsi[crop], lidar[crop]]
        if not valid[crop].all():
            rows, cols = np.nonzero(~valid[crop])
            sources = np.divmod(mirror_sources(valid, halo)[crop][rows, cols], wide.cols)
            for index, whole in enumerate((hsi, lidar)):
                if not whole.flags.writeable:
                    layers[index] = layers[index].copy(order="K")
                layers[index][:, rows, cols] = whole[:, sources[0], sources[1]]
        return Block(layers[0], layers[1], valid[window.within(wide)])

    def read_cube(self, tile: int, window: Window) -> Pixels:
        grid = self.tiles[tile].grid.part(window)
        return self.hsi.read(grid, tile) if self.hsi else _absent(grid)

    def read_delivered_lidar(self, tile: int, window: Window) -> Pixels:
        grid = self.tiles[tile].grid.part(window)
        own = tile if self.recipe or not self.cubes else None
        return self.lidar.read_mean(grid, own) if self.lidar else _absent(grid)

    def read_lidar(self, tile: int, window: Window) -> Pixels:
        """LiDAR as models see it: levelled, and with its offset undone."""
        shift = max(map(abs, self.offset))
        wide = window.grown(shift + self.ground_side * bool(self.surface_bands))
        values, valid = self.read_delivered_lidar(tile, wide)
        for band in self.surface_bands if valid.any() else ():
            from qiemamba.lidar.ground import opened

            ground = opened(np.where(valid, values[band], np.nan), self.ground_side)
            values[band] = np.where(valid, values[band] - ground, 0)
        here, there = window.within(wide), window.moved(*self.offset).within(wide)
        # Along an edge the shift leaves a strip uncovered, which keeps its unshifted values.
        return np.where(valid[there], values[there], values[here]), valid[here]

    @property
    def sample(self) -> list[Sampled]:
        """A fixed sample of windows that have data."""
        if self.bands not in self.samples:
            self.samples[self.bands] = self._draw_sample()
        return self.samples[self.bands]

    def _draw_sample(self) -> list[Sampled]:
        layer = self.lidar if self.cubes and not self.recipe else None
        areas = [layer.extent_on(t.grid) if layer else t.grid.window for t in self.tiles]
        sample, seen = [], 0
        for tile, window in sample_windows(areas):
            lidar, has_lidar = self.read_delivered_lidar(tile, window)
            if has_lidar.any():
                hsi, has_cube = self.read_cube(tile, window)
                if (valid := has_lidar & has_cube).any():
                    sample.append(Sampled(tile, window, hsi, lidar, valid))
                    seen += valid.sum()
            if seen >= SAMPLE_PIXELS:
                break
        if not sample:
            raise InputError(
                f"No pixel of {self.name} has data in every band that is needed. "
                "Check their nodata values and coverage with `qiemamba inspect`."
            )
        return sample


def _absent(grid: Grid) -> Pixels:
    return np.empty((0, *grid.shape), "float32"), np.ones(grid.shape, bool)
