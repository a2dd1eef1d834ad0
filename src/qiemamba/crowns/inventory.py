"""Every crown of a scene as a polygon. A crown belongs to the window that holds its top."""

import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qiemamba.crowns.canopy import Canopy, SheetWindow
from qiemamba.crowns.delineation import Tuning, find_crowns
from qiemamba.crowns.rims import crown_polygons
from qiemamba.geo.crs import convert
from qiemamba.geo.grid import first_pixel
from qiemamba.lidar.cells import bounding
from qiemamba.lidar.height_kind import TALLEST_M
from qiemamba.parallel import in_order
from qiemamba.progress import in_this_call, track

if TYPE_CHECKING:
    from qiemamba.crowns.species import Namer

MOST_THREADS = 4  # each holds a window, and Python's lock allows no more


class Stand(NamedTuple):
    """The crowns of one window."""

    polygons: np.ndarray  # in the CRS of the first tile
    height_m: np.ndarray
    area_m2: np.ndarray
    kind: np.ndarray  # a position among the model's classes, or -1
    confidence: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Stand"]) -> "Stand":
        nothing = cls(*(np.empty(0, dtype) for dtype in (object, float, float, int, float)))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))


@dataclass(frozen=True)
class Inventory:
    canopy: Canopy
    min_height: float
    namer: "Namer | None" = None
    tuning: Tuning = field(default_factory=Tuning)
    # For each window: its cells that are too tall for a tree, and all that are not too low.
    cell_counts: list[list[Any]] = field(default_factory=list, init=False)

    def stands(self) -> Generator[Stand, None, None]:
        pieces, work = list(self.canopy.pieces()), in_this_call(self._stand)
        with self._pool() as (pool, workers):
            stands = in_order(lambda piece: pool.submit(work, piece), pieces, workers)
            yield from filter(None, track(stands, "Outlining crowns", len(pieces)))

    @contextmanager
    def _pool(self) -> Iterator[tuple[ThreadPoolExecutor, int]]:
        if self.namer:
            from qiemamba.mapping.threads import thread_pool  # which loads torch

            with thread_pool() as sized:
                yield sized
        else:
            workers = min(os.cpu_count() or 1, MOST_THREADS)
            with ThreadPoolExecutor(workers) as pool:
                yield pool, workers

    def _stand(self, piece: SheetWindow) -> Stand | None:
        seen = self.canopy.read(piece)
        grid = piece.sheet.part(seen.window)
        corner, own = first_pixel(grid), seen.heights[piece.window.within(seen.window)]
        self.cell_counts.append([np.sum(own >= TALLEST_M), np.sum(own >= self.min_height)])
        heights = np.where(seen.heights >= TALLEST_M, 0, seen.heights)
        crowns = find_crowns(heights, seen.spectra, self.min_height, corner, self.tuning)
        is_ours = np.zeros(grid.shape, bool)
        is_ours[piece.window.within(seen.window)] = True
        crowns = crowns.only(is_ours[crowns.rows, crowns.cols])
        used = bounding(crowns.numbers > 0)
        if used is None:
            return None
        numbers, grid = crowns.numbers[used.slices], grid.part(used)
        crs = self.canopy.tiles[0].grid.crs
        polygons = crown_polygons(numbers, lambda *at: convert(*grid.xy(*at), grid.crs, crs))
        areas = np.bincount(numbers.ravel(), grid.pixel_areas(grid.window).ravel())[1:]
        kind, confidence = np.full(len(areas), -1), np.full(len(areas), np.nan)
        if self.namer:
            kind, confidence = self.namer.species(grid, numbers, len(areas))
        return Stand(polygons, crowns.height_m, areas, kind, confidence)
