"""Cutting a scene into windows, and the one function that maps a window anywhere."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from qiemamba.cache import digest
from qiemamba.classifier.file import Model
from qiemamba.classifier.predictor import Predictor, even_pieces
from qiemamba.geo.grid import Window
from qiemamba.geo.mirror import MARGIN_PER_REACH
from qiemamba.labels.classes import Classes
from qiemamba.mapping.products import PRODUCTS
from qiemamba.models.base import PatchNetwork
from qiemamba.parallel import in_order
from qiemamba.scene.scene import Scene
from qiemamba.training.device import choose_device

if TYPE_CHECKING:
    from qiemamba.scene.mask import Mask

T = TypeVar("T")
LIDAR_SIDE = 320  # of a window, where there is no cube
FEWEST_ROWS = 64  # or halos would outweigh the windows of a file in compressed strips
MOST_THREADS = 8  # beyond this, Python's lock is the limit: use processes


class Task(NamedTuple):
    tile: int
    window: Window


class Result(NamedTuple):
    task: Task
    layers: dict[str, np.ndarray]  # ready to write; empty if the window is all nodata
    counts: np.ndarray  # mapped pixels of each class


@dataclass(frozen=True, eq=False)
class Job:
    """Everything a worker needs. `scene` already conforms to the model."""

    model: Model
    scene: Scene
    mask: "Mask | None" = None
    products: tuple[str, ...] = ()
    device: str = "cpu"

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, choose_device(self.device))

    @property
    def classes(self) -> Classes:
        return self.model.classes

    @property
    def key(self) -> str:
        """Differs between any two jobs that could map differently."""
        return digest(self.model.key, self.scene.key, self.mask and self.mask.key)

    @property
    def tags(self) -> dict[str, str]:
        """What each written layer records of how it was made."""
        return {"LIDAR_OFFSET_PX": "{},{}".format(*self.scene.offset)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    def tasks(self, tile: int, size: int | None = None) -> list[Task]:
        """Windows sized in bytes and laid along the file's own blocks, unless `size` is given."""
        whole = self.scene.tiles[tile].grid.window
        return [Task(tile, window) for window in self._windows(whole, tile, size)]

    def _windows(self, whole: Window, tile: int, size: int | None) -> Iterable[Window]:
        if size:
            return whole.pieces(size, size)
        if isinstance(self.model.network, PatchNetwork):
            return even_pieces(whole, 64)
        cube = self.scene.cubes[tile] if self.scene.cubes else None
        rows, cols = cube.part_shape if cube else (LIDAR_SIDE, LIDAR_SIDE)
        if cube is None or cube.block == (1, 1):
            return even_pieces(whole, cols)
        # Each window stops short of a part's edge by its margin, and so spares the next part.
        margin, rows = MARGIN_PER_REACH * self.model.radius, math.ceil(FEWEST_ROWS / rows) * rows
        down, across = _spans(whole.rows, rows, margin), _spans(whole.cols, cols, margin)
        return [Window(row, col, height, width) for row, height in down for col, width in across]


def _spans(length: int, step: int, early: int) -> list[tuple[int, int]]:
    cuts = [0, *(cut - early for cut in range(step, length, step) if cut > early), length]
    return [(start, stop - start) for start, stop in pairwise(cuts)]


def map_window(job: Job, task: Task) -> Result:
    model, (tile, window) = job.model, task
    nothing = Result(task, {}, np.zeros(len(model.classes), int))
    wanted = job.mask.read(job.scene.tiles[tile].grid.part(window)) if job.mask else np.True_
    block = job.scene.read(tile, window, model.radius) if wanted.any() else None
    if block is None or not (valid := block.valid & wanted).any():
        return nothing
    device = job.predictor.device
    # On its own stream, one thread's transfers overlap another's computing.
    with torch.cuda.stream(torch.cuda.Stream(device)) if device.type == "cuda" else nullcontext():
        layers = job.predictor.classify(block._replace(valid=valid), job.scene.scale, job.products)
    counts = np.bincount(layers["map"][0][valid], minlength=len(model.classes))
    layers["map"] = np.array(model.classes.codes, model.classes.dtype)[layers["map"]]
    for name, values in layers.items():
        values[:, ~valid] = PRODUCTS[name].nodata if name in PRODUCTS else model.classes.nodata
    return Result(task, layers, counts)


def map_locally(job: Job, tasks: Iterable[Task]) -> Iterator[Result]:
    """One window a thread: each reads while others compute, and none waits inside an operation."""
    threads = torch.get_num_threads()
    workers = min(threads, MOST_THREADS)
    _ = job.predictor, job.scene.hsi  # built once, before the threads race for them
    pool = ThreadPoolExecutor(workers, "map", torch.set_num_threads, (threads // workers,))
    # NumPy's own threads would fight these for the cores. Only applicability would start them.
    blas = threadpool_limits(1, "blas") if "applicability" in job.products else nullcontext()
    try:
        with blas, pool:
            yield from in_order(lambda task: pool.submit(map_window, job, task), tasks, 4 * workers)
    finally:
        torch.set_num_threads(threads)
