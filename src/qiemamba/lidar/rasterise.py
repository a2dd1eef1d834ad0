"""Points to features in bounded memory.

Points are decoded once and sorted into square blocks on disk. Three passes over the blocks
follow, each reading its neighbours' results from the pass before: lowest returns, height
histograms above the ground model, and features.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy import ndimage

from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer
from qiemamba.lidar.blocks import SIDE, Blocks, Key, block_window
from qiemamba.lidar.ground import GROUND_REACH, estimated_ground, filled
from qiemamba.lidar.las import CHUNK_POINTS, Cloud
from qiemamba.lidar.structure import BINS, FEATURES, REACH, height_bins, structure
from qiemamba.progress import track

POINT = np.dtype([("cell", "u2"), ("ground", "?"), ("z", "f4")], align=True)
BANDS = (*FEATURES, "ground")


class _Cover:
    """Where a file has points, coarsely, so that later files can leave that ground to it."""

    def __init__(self, lattice: Grid, cloud: Cloud) -> None:
        steps = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
        corners = np.array(lattice.pixels(*cloud.grid.xy(*steps), cloud.grid.crs))
        self.low, self.high = corners.min(axis=1)[:, None], corners.max(axis=1)[:, None]
        self.square = max(4, np.max(self.high - self.low) / 2048)
        self.seen = np.zeros(((self.high - self.low) // self.square + 1).astype(int).ravel(), bool)

    def overlaps(self, other: "_Cover") -> bool:
        return bool(np.all(np.minimum(self.high, other.high) - np.maximum(self.low, other.low) > 1))

    def _squares(self, at: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        inside = ((at >= self.low) & (at <= self.high)).all(axis=0)
        return inside, tuple(((at[:, inside] - self.low) // self.square).astype(int))

    def add(self, at: np.ndarray) -> None:
        self.seen[self._squares(at)[1]] = True

    def holds(self, at: np.ndarray) -> np.ndarray:
        inside, squares = self._squares(at)
        solid = ndimage.minimum_filter(ndimage.maximum_filter(self.seen, 3), 5)
        inside[inside] = solid[squares]
        return inside


class Rasteriser:
    def __init__(
        self, folder: Path, lattice: Grid, places: dict[Cloud, Window], dtm: Layer | None
    ) -> None:
        self.folder, self.lattice, self.places, self.dtm = folder, lattice, places, dtm
        self.scratch = folder / "scratch"
        self.lowest = Blocks(self.scratch / "lowest", 2)
        self.counts = Blocks(self.scratch / "counts", BINS, 0)
        self.heights = Blocks(self.scratch / "heights", 2, -np.inf)

    def run(self, wanted: set[Key]) -> None:
        self.scratch.mkdir(parents=True)
        self._sort_points(wanted)
        keys = [key for key in sorted(wanted) if self._spill(key).exists()]
        covered = [k for k in wanted if any(map(block_window(k).overlap, self.places.values()))]
        passes: list[tuple[Callable[[Key], None], list[Key]]] = [
            (self._find_lowest, keys),
            (self._count_heights, keys),
            (self._derive, covered),
        ]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 6)) as pool:
            for step, blocks in passes:
                list(track(pool.map(step, blocks), "Rasterising points", len(blocks)))
        shutil.rmtree(self.scratch)

    def _spill(self, key: Key) -> Path:
        return self.scratch / f"{key[0]}_{key[1]}.points"

    def _points(self, key: Key) -> Iterator[np.ndarray]:
        for offset in range(0, self._spill(key).stat().st_size, CHUNK_POINTS * POINT.itemsize):
            yield np.fromfile(self._spill(key), POINT, CHUNK_POINTS, offset=offset)

    def _sort_points(self, wanted: set[Key]) -> None:
        covers = [_Cover(self.lattice, cloud) for cloud in self.places]
        for index, cloud in enumerate(track(self.places, "Reading points")):
            earlier = [cover for cover in covers[:index] if cover.overlaps(covers[index])]
            contested = any(cover.overlaps(covers[index]) for cover in covers[index + 1 :])
            for x, y, z, ground in cloud.points():
                at = np.array(self.lattice.pixels(x, y, cloud.grid.crs))
                if contested:
                    covers[index].add(at)
                for cover in earlier:
                    free = ~cover.holds(at)
                    at, z, ground = at[:, free], z[free], ground[free]
                if len(z):
                    self._append(np.floor(at + 1e-6).astype("int64"), z, ground, wanted)

    def _append(self, at: np.ndarray, z: np.ndarray, ground: np.ndarray, wanted: set[Key]) -> None:
        points = np.empty(len(z), POINT)
        points["cell"], points["ground"], points["z"] = (at[0] << 8) | (at[1] & 255), ground, z
        at >>= 8
        block = (at[0] << 32) + at[1]
        order = np.argsort(block, kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(block[order])) + 1):
            if (key := (int(at[0, run[0]]), int(at[1, run[0]]))) in wanted:
                with self._spill(key).open("ab") as file:
                    file.write(points.view("u8")[run].data)

    def _find_lowest(self, key: Key) -> None:
        """Each cell's mean ground return and lowest return."""
        total, count = np.zeros((2, SIDE**2))
        lowest = np.full(SIDE**2, np.inf, "float32")
        for points in self._points(key):
            np.minimum.at(lowest, points["cell"].astype(int), points["z"].copy())
            ground = points[points["ground"]]
            total += np.bincount(ground["cell"], ground["z"], SIDE**2)
            count += np.bincount(ground["cell"], minlength=SIDE**2)
        mean = total / np.where(count, count, np.nan)
        self.lowest.write(key, np.stack([mean, np.where(lowest < np.inf, lowest, np.nan)]))

    def _ground(self, key: Key) -> np.ndarray:
        window, around = block_window(key), block_window(key).grown(GROUND_REACH)
        classified, lowest = self.lowest.read(around)
        ground = filled(classified)[window.within(around)]
        if self.dtm:
            given, valid = self.dtm.read_mean(self.lattice.part(window))
            ground = np.where(valid, given[0], ground)
        if np.any(np.isnan(ground) & np.isfinite(lowest[window.within(around)])):
            (self.folder / "estimated").touch()
            estimate = np.where(np.isnan(estimate := estimated_ground(lowest)), lowest, estimate)
            ground = np.where(np.isnan(ground), estimate[window.within(around)], ground)
        return ground.astype("float32").ravel()

    def _count_heights(self, key: Key) -> None:
        ground = self._ground(key)
        counts, top = np.zeros(BINS * SIDE**2, "int64"), np.full(SIDE**2, -np.inf, "float32")
        for points in self._points(key):
            cells = points["cell"].astype(int)
            heights = (points["z"] - ground[cells]).round(2) + np.float32(0.004)  # off bin edges
            counts += np.bincount(height_bins(heights) * SIDE**2 + cells, minlength=len(counts))
            np.maximum.at(top, cells, heights)
        self.counts.write(key, counts.clip(0, 65535).astype("uint16"))
        self.heights.write(key, np.stack([top, ground]))

    def _derive(self, key: Key) -> None:
        window, around = block_window(key), block_window(key).grown(REACH)
        top, ground = self.heights.read(around)
        features = structure(self.counts.read(around), top)
        values = np.concatenate([features, ground[None][window.within(around)]])
        covered = np.zeros((SIDE, SIDE), bool)
        for common in filter(None, map(window.overlap, self.places.values())):
            covered[common.within(window)] = True
        values[:, ~covered] = np.nan
        Blocks(self.folder, len(BANDS)).write(key, values)
