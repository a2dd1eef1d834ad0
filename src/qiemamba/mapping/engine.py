"""Cutting a scene into windows, and the one function that maps a window anywhere."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from qiemamba.cache import digest
from qiemamba.geo.grid import Window
from qiemamba.geo.mirror import MARGIN_PER_REACH
from qiemamba.geo.raster import Raster
from qiemamba.labels.classes import Classes
from qiemamba.mapping.threads import thread_pool
from qiemamba.mapping.writing.targets import MapTarget
from qiemamba.parallel import in_order
from qiemamba.progress import in_this_call
from qiemamba.scene.view import HSI, Block, View

if TYPE_CHECKING:
    from qiemamba.scene.mask import Mask

LIDAR_SIDE = 320  # of a window, where there is no cube
PATCHWISE_SIDE = 64
LARGEST_WINDOW_BYTES = 24 * 2**20
FEWEST_ROWS = 64  # or halos would outweigh the windows of a file in compressed strips


class Mapper(Protocol):
    """Whatever maps blocks. Threads share it, and it can be pickled."""

    target: MapTarget
    radius: int
    patchwise: bool  # it is slow, because it runs once for each pixel

    @property
    def key(self) -> str:
        """Differs between any two that could map differently."""

    def layers(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        """The "map" and the named products, each (bands, rows, cols) as the target stores it."""


class Task(NamedTuple):
    tile: int
    window: Window


class MappedWindow(NamedTuple):
    task: Task
    layers: dict[str, np.ndarray]  # ready to write; empty if the window is all nodata
    gaps: np.ndarray | None = None  # (rows, cols): nodata only for lying below the job's height


@dataclass(frozen=True, eq=False)
class Job:
    """Everything a worker needs."""

    mapper: Mapper
    scene: View
    mask: "Mask | None" = None
    products: tuple[str, ...] = ()
    min_height: float = 0.0
    tile_tags: Sequence[Mapping[str, str]] = ()  # of each tile, if they have their own

    @property
    def target(self) -> MapTarget:
        return self.mapper.target

    @property
    def classes(self) -> Classes:
        return self.target.classes

    @property
    def key(self) -> str:
        """Differs between any two jobs that could map differently."""
        return digest(self.mapper.key, self.scene.key, self.mask and self.mask.key, self.min_height)

    def tagged(self, tags: Sequence[Mapping[str, str]]) -> "Job":
        """With more tags for each tile."""
        own = self.tile_tags or [{}] * len(tags)
        return replace(self, tile_tags=[{**a, **b} for a, b in zip(own, tags, strict=True)])

    def tags(self, tile: int) -> dict[str, str]:
        """What a tile's files record of how they were made."""
        own = self.tile_tags[tile] if self.tile_tags else {}
        return {"LIDAR_OFFSET_PX": "{},{}".format(*self.scene.offset), **self.target.tags, **own}

    @property
    def window_side(self) -> int:
        """Of a window, where no file's blocks decide it."""
        if self.mapper.patchwise:
            return PATCHWISE_SIDE
        cube = self.scene.layers.get(HSI)
        return round(cube.rasters[0].part_pixels ** 0.5) if cube else LIDAR_SIDE

    def tasks(self, tile: int, size: int | None = None) -> list[Task]:
        """Windows sized in bytes and laid along the file's own blocks, unless `size` is given."""
        whole = self.scene.tiles[tile].grid.window
        windows = whole.pieces(size, size) if size else self._windows(whole, tile)
        return [Task(tile, window) for window in windows]

    def _windows(self, whole: Window, tile: int) -> Iterable[Window]:
        if self.mapper.patchwise or HSI not in self.scene.layers:
            return even_pieces(whole, self.window_side)
        cube = self.scene.layers[HSI].rasters[tile]
        rows, cols = cube.part_shape
        if cube.block == (1, 1):
            return even_pieces(whole, cols)
        # Each window stops short of a part's edge by its margin, and so spares the next part.
        margin = MARGIN_PER_REACH * self.mapper.radius
        down = _spans(whole.rows, math.ceil(FEWEST_ROWS / rows) * rows, margin)
        across = _spans(whole.cols, cols, margin)
        spans = [Window(row, col, height, width) for row, height in down for col, width in across]
        return [piece for span in spans for piece in _handy(span, cube)]


def even_pieces(window: Window, side: int) -> Iterator[Window]:
    """Pieces of about `side`, without slivers whose halo would outweigh them."""
    rows, cols = (math.ceil(n / max(round(n / side), 1)) for n in (window.rows, window.cols))
    return window.pieces(rows, cols)


def _handy(window: Window, cube: Raster) -> Iterator[Window]:
    """The window, or pieces of the usual size if the file's blocks have made it too large."""
    if window.rows * window.cols * cube.pixel_bytes <= LARGEST_WINDOW_BYTES:
        return iter([window])
    pixels = cube.part_pixels
    rows = math.ceil(window.rows / max(round(window.rows / pixels**0.5), 1))
    cols = math.ceil(window.cols / max(round(window.cols * rows / pixels), 1))
    return window.pieces(rows, cols)


def _spans(length: int, step: int, early: int) -> list[tuple[int, int]]:
    cuts = [0, *(cut - early for cut in range(step, length, step) if cut > early), length]
    return [(start, stop - start) for start, stop in pairwise(cuts)]


def map_window(job: Job, task: Task) -> MappedWindow:
    radius, nothing = job.mapper.radius, MappedWindow(task, {})
    grid = job.scene.tiles[task.tile].grid.part(task.window)
    wanted = job.mask.read(grid) if job.mask else np.True_
    block = job.scene.read(task.tile, task.window, radius) if wanted.any() else None
    if block is None:
        return nothing
    valid, gaps = block.valid & wanted, None
    if job.min_height:
        heights = block.lidar[0][task.window.within(task.window.grown(radius))]
        gaps = valid & (heights < job.min_height)
        valid &= ~gaps
    if not valid.any():
        return nothing._replace(gaps=gaps)
    layers = job.mapper.layers(replace(block, valid=valid), job.scene.scales, job.products)
    for name, values in layers.items():
        values[:, ~valid] = job.target.layout(name).nodata
    return MappedWindow(task, layers, gaps)


def map_locally(job: Job, tasks: Iterable[Task]) -> Iterator[MappedWindow]:
    """One window a thread: each reads while others compute, and none waits inside an operation."""
    work = in_this_call(map_window)
    with thread_pool() as (pool, workers):
        yield from in_order(lambda task: pool.submit(work, job, task), tasks, 4 * workers)
