"""Point clouds to rasters on the cube's grid, in bounded memory, kept in a cache on disk.

Points are decoded once and sorted into square blocks on disk. Three passes over the blocks
follow, each reading its neighbours' results from the pass before: lowest returns, height
histograms above the ground model, and features.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from filelock import FileLock
from scipy import ndimage

from qiemamba.console import log, track
from qiemamba.errors import InputError
from qiemamba.files import cache_folder, digest, finished, stamp
from qiemamba.scene.grid import Grid, Tile, Window, metres_per_unit
from qiemamba.scene.ground import GROUND_REACH, estimated_ground, filled
from qiemamba.scene.las import CHUNK_POINTS, Cloud
from qiemamba.scene.layer import Layer, no_overlap
from qiemamba.scene.raster import Raster
from qiemamba.scene.structure import BINS, FEATURES, REACH, RECIPE, height_bins, structure

SIDE = 256  # so that a block's cells are numbered by 16 bits
CONTEXT = GROUND_REACH + 48  # cells around a tile that its ground model and halo can read
POINT = np.dtype([("cell", "u2"), ("ground", "?"), ("z", "f4")], align=True)
BANDS = (*FEATURES, "ground")
Key = tuple[int, int]


@dataclass(frozen=True)
class Blocks:
    """A sparse raster on disk, one .npy file a block."""

    folder: Path
    count: int
    fill: float = np.nan

    def write(self, key: Key, values: np.ndarray) -> None:
        self.folder.mkdir(exist_ok=True)
        np.save(self.folder / f"{key[0]}_{key[1]}.npy", values.reshape(self.count, SIDE, SIDE))

    def read(self, window: Window) -> np.ndarray:
        values = np.full((self.count, window.rows, window.cols), self.fill, "float32")
        for key in _keys(window):
            path, common = self.folder / f"{key[0]}_{key[1]}.npy", _window(key).overlap(window)
            if common and path.exists():
                values[common.within(window)] = np.load(path, "r")[common.within(_window(key))]
        return values


@dataclass(frozen=True)
class _Part:
    """The store of one tile: a window of the blocks."""

    blocks: Blocks
    place: Window

    def read(self, window: Window) -> np.ndarray:
        if not self.blocks.folder.is_dir():
            raise InputError(
                f"The point-cloud cache {self.blocks.folder} is missing on this machine. "
                "Open the scene again, with QIEMAMBA_CACHE on a disk that all workers share."
            )
        return self.blocks.read(window.moved(self.place.row, self.place.col))


def _window(key: Key) -> Window:
    return Window(key[0] * SIDE, key[1] * SIDE, SIDE, SIDE)


def _keys(window: Window) -> list[Key]:
    rows = range(window.row // SIDE, (window.row + window.rows - 1) // SIDE + 1)
    cols = range(window.col // SIDE, (window.col + window.cols - 1) // SIDE + 1)
    return [(row, col) for row in rows for col in cols]


def metre_tiles(clouds: Sequence[Cloud]) -> list[Tile]:
    """One tile of 1 m pixels for each cloud, for scenes without a cube."""
    crs = clouds[0].grid.crs
    size = 1 / metres_per_unit(crs)
    plane = Grid(1, 1, Affine.scale(size, -size), crs, placed=True)
    return [Tile(cloud.name, plane.part(plane.footprint(cloud.grid))) for cloud in clouds]


def cloud_layer(clouds: Sequence[Cloud], tiles: Sequence[Tile], dtm: Layer | None) -> Layer:
    """FEATURES for every tile. Each raster's last band, not selected, is the ground model."""
    if not any(_touches(tile.grid, cloud) for tile in tiles for cloud in clouds):
        raise no_overlap(clouds[0], tiles[0])
    lattices: dict[Grid, dict[int, Window]] = {}
    for index, tile in enumerate(tiles):
        cells = _cells(tile.grid)
        lattice = next((known for known in lattices if known.aligned(cells)), cells)
        lattices.setdefault(lattice, {})[index] = lattice.footprint(cells).grown(CONTEXT)
    rasters = {}
    for lattice, places in lattices.items():
        blocks = _cached(clouds, lattice, {k for p in places.values() for k in _keys(p)}, dtm)
        for index, place in places.items():
            rasters[index] = Raster(
                clouds[0].name,
                lattice.part(place),
                _Part(blocks, place),
                len(BANDS),
                "float32",
                selection=tuple(range(len(FEATURES))),
            )
    return Layer([rasters[index] for index in range(len(tiles))], alone=True)


def _touches(grid: Grid, cloud: Cloud) -> bool:
    return grid.footprint(cloud.grid).overlap(grid.window) is not None


def _cells(grid: Grid) -> Grid:
    """The grid itself, or its pixels joined or divided into cells of about a metre."""
    size = grid.pixel_m or 1
    if size > 3:
        return grid.finer(round(size / 2))
    joined = max(round(1 / size), 1)
    row, col = (round(at + 0.01) % joined for at in grid.pixels(0, 0, None))
    corner = Window(row - joined, col - joined, grid.rows + joined, grid.cols + joined)
    return grid.part(corner).finer(1 / joined) if joined > 1 else grid


def _cached(clouds: Sequence[Cloud], lattice: Grid, keys: set[Key], dtm: Layer | None) -> Blocks:
    places = {cloud: lattice.footprint(cloud.grid) for cloud in clouds}
    rows, cols = np.array(sorted(keys)).T * SIDE
    near = {
        cloud: at
        for cloud, at in places.items()
        if np.any(
            (rows < at.row + at.rows) & (at.row < rows + SIDE)
            & (cols < at.col + at.cols) & (at.col < cols + SIDE)
        )
    }  # fmt: skip
    files = [(cloud, stamp(Path(cloud.name))) for cloud in near]
    folder = cache_folder() / "clouds" / digest(RECIPE, lattice, sorted(keys), files, dtm)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with finished(folder) as partial:
                _Rasteriser(partial, lattice, near, dtm).run(keys)
    if (folder / "estimated").exists():
        log.info("Some of the cloud has no ground class, so its ground was estimated.")
    return Blocks(folder, len(BANDS))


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


class _Rasteriser:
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
        covered = [k for k in wanted if any(map(_window(k).overlap, self.places.values()))]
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
        window, around = _window(key), _window(key).grown(GROUND_REACH)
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
        window, around = _window(key), _window(key).grown(REACH)
        top, ground = self.heights.read(around)
        features = structure(self.counts.read(around), top)
        values = np.concatenate([features, ground[None][window.within(around)]])
        covered = np.zeros((SIDE, SIDE), bool)
        for common in filter(None, map(window.overlap, self.places.values())):
            covered[common.within(window)] = True
        values[:, ~covered] = np.nan
        Blocks(self.folder, len(BANDS)).write(key, values)
