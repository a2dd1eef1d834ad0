"""A scene as one model reads it: chosen bands, levelled heights, and halos for its windows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.layer import Layer, Pixels
from qiemamba.geo.mirror import MARGIN_PER_REACH, mirror_sources
from qiemamba.geo.sampling import SAMPLE_PIXELS, SIDE, cells
from qiemamba.parallel import side_by_side
from qiemamba.scene.regridding import HeightReader, SourceReader

HSI, LIDAR = "hsi", "lidar"


@dataclass(frozen=True, eq=False)
class Block:
    """Each source's (bands, rows, cols), by name. A cube or LiDAR left out has no bands."""

    sources: Mapping[str, np.ndarray]  # times `View.scales`, these give true values
    valid: np.ndarray  # (rows, cols), without any halo

    @property
    def hsi(self) -> np.ndarray:
        return self.sources[HSI]

    @property
    def lidar(self) -> np.ndarray:
        return self.sources[LIDAR]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Block):
    """A window as it was delivered: its LiDAR is neither shifted nor levelled."""

    tile: int
    window: Window


@dataclass(frozen=True, eq=False)
class View:
    """`readers` holds the cube, the LiDAR, then any others: the order that models take them in."""

    tiles: Sequence[Tile] = field(repr=False)
    sources: Mapping[str, Source]  # what the user gave
    readers: Mapping[str, SourceReader] = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "sample"}

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.sources.values()))

    @property
    def grid_source(self) -> Source:
        """The source whose files are the tiles."""
        return next(iter(self.sources.values()))

    @property
    def pixels(self) -> int:
        return sum(tile.grid.rows * tile.grid.cols for tile in self.tiles)

    @property
    def counts(self) -> dict[str, int]:
        """How many bands each source of a block has."""
        return {name: reader.count for name, reader in self.readers.items()}

    @property
    def has_imagery(self) -> bool:
        """Whether there is any source but LiDAR."""
        return any(count for name, count in self.counts.items() if name != LIDAR)

    @property
    def scales(self) -> dict[str, float]:
        return {name: reader.scale for name, reader in self.readers.items()}

    @property
    def layers(self) -> dict[str, Layer]:
        return {name: reader.layer for name, reader in self.readers.items() if reader.layer}

    def check_unchanged(self) -> None:
        """Raise InputError if a file has changed since the scene was opened."""
        for layer in self.layers.values():
            layer.check_unchanged()

    @cached_property
    def key(self) -> str:
        """Changes whenever what `read` returns could change."""
        return digest(dict(self.readers))

    @property
    def offset(self) -> tuple[int, int]:
        """The LiDAR's shift against the cube, which reading undoes."""
        lidar = self.readers[LIDAR]
        return lidar.offset if isinstance(lidar, HeightReader) else (0, 0)

    def changed(self, name: str, **changes: Any) -> "View":
        """A view that reads one source differently."""
        return replace(self, readers={**self.readers, name: replace(self.readers[name], **changes)})

    def read_source(self, name: str, tile: int, window: Window) -> Pixels:
        return self.readers[name].read(self.tiles[tile].grid.part(window), tile)

    def read_delivered(self, name: str, tile: int, window: Window) -> Pixels:
        return self.readers[name].delivered(self.tiles[tile].grid.part(window), tile)

    def read(self, tile: int, window: Window, halo: int = 0) -> Block | None:
        """The window and a halo, mirrored where no tile has data. None if the window has none."""
        return self._complete(tile, window, halo) or self._mirrored(tile, window, halo)

    def _complete(self, tile: int, window: Window, halo: int) -> Block | None:
        """The usual block, which lies inside its tile and has data everywhere. Otherwise None."""
        padded, sources = window.grown(halo), {}
        if not halo or padded.overlap(self.tiles[tile].grid.window) != padded:
            return None
        for name in reversed(list(self.readers)):
            sources[name], has_data = self.read_source(name, tile, padded)
            if not has_data.all():
                return None
        valid = np.ones((window.rows, window.cols), bool)
        return Block({name: sources[name] for name in self.readers}, valid)

    def _mirrored(self, tile: int, window: Window, halo: int) -> Block | None:
        """Filling a halo takes a wider margin to mirror from."""
        wide = window.grown(MARGIN_PER_REACH * halo)
        inside, crop = window.within(wide), window.grown(halo).within(wide)
        wholes, valid = {}, np.ones((wide.rows, wide.cols), bool)
        for name in reversed(list(self.readers)):  # the cube costs most, and may not be needed
            wholes[name], has_data = self.read_source(name, tile, wide)
            valid &= has_data
            if not valid[inside].any():
                return None
        sources = {name: wholes[name][crop] for name in self.readers}
        if not valid[crop].all():
            rows, cols = np.nonzero(~valid[crop])
            from_rows, from_cols = np.divmod(
                mirror_sources(valid, halo)[crop][rows, cols], wide.cols
            )
            for name, whole in wholes.items():
                if not whole.flags.writeable:
                    sources[name] = sources[name].copy(order="K")
                sources[name][:, rows, cols] = whole[:, from_rows, from_cols]
        return Block(sources, valid[inside])

    @cached_property
    def sample(self) -> tuple[Sampled, ...]:
        """A fixed sample of windows that have data."""
        covered = {index: self._covered(tile) for index, tile in enumerate(self.tiles)}
        areas = {index: (self.tiles[index].grid, area) for index, area in covered.items() if area}
        sample: list[Sampled] = []
        squares, wanted = cells(areas), SAMPLE_PIXELS
        while wanted > 0 and (some := list(islice(squares, math.ceil(wanted / SIDE**2)))):
            pieces = [piece for square in some for piece in square]
            found = list(filter(None, side_by_side(lambda at: self.sampled(*at), pieces)))
            sample += found
            wanted -= sum(part.valid.sum() for part in found)
        if not sample:
            raise InputError(
                f"No pixel of {self.name} has data in every band that is needed. "
                "Check their nodata values and coverage with `qiemamba inspect`."
            )
        return tuple(sample)

    def sample_of(self, name: str) -> np.ndarray:
        """One source's true values (bands, pixels) in the sample."""
        parts = [part.sources[name][:, part.valid] for part in self.sample]
        return np.concatenate(parts, axis=1) * np.float32(self.scales[name])

    def sampled(self, tile: int, window: Window) -> Sampled | None:
        sources, valid = {}, np.ones((window.rows, window.cols), bool)
        for name in reversed(list(self.readers)):
            sources[name], has_data = self.read_delivered(name, tile, window)
            valid &= has_data
            if not valid.any():
                return None
        return Sampled(
            {name: sources[name] for name in self.readers}, valid, tile=tile, window=window
        )

    def _covered(self, tile: Tile) -> Window | None:
        """The part of a tile that every source reaches."""
        covered: Window | None = tile.grid.window
        for layer in list(self.layers.values())[1:]:
            extent = tile.grid.window if layer.alone else layer.extent_on(tile.grid)
            covered = covered and extent and covered.overlap(extent)
        return covered
