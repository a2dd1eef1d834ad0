"""Points to features in bounded memory.

Returns are decoded once and sorted into square blocks on disk. Three passes over the blocks
follow, each reading its neighbours' results from the pass before: lowest returns, height
histograms above the ground model, and features.
"""

import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer
from qiemamba.geo.store import Origin
from qiemamba.lidar.blocks import SIDE, BlockRaster, Key, block_keys
from qiemamba.lidar.cells import bounding
from qiemamba.lidar.flown import COARSE, GAP, flown, with_holes_filled
from qiemamba.lidar.ground import (
    FILL_REACH,
    GROUND_REACH,
    NOISE_REACH,
    ceilings,
    filled,
    ground_cells,
)
from qiemamba.lidar.height_kind import DEEPEST_M
from qiemamba.lidar.las import Cloud, Returns
from qiemamba.lidar.neighbours import highest_around
from qiemamba.lidar.sorting import BUILT_BIT, GROUND_BIT, SortedPoints
from qiemamba.lidar.structure import BINS, EDGES_M, FEATURES, REACH, height_bins, structure
from qiemamba.parallel import side_by_side
from qiemamba.progress import track
from qiemamba.rules.plausibility import implausible

BANDS = (*FEATURES, "highest return")  # the last is for crowns: it keeps dips, and nothing built
OFF_BIN_EDGES_M = np.float32(0.004)
MOST_RAISED = 0.9  # of the points of a cloud with no ground class, for the rest to show its ground
MOST_QUERIED = 0.5  # of a COPC file's area; more of it is read faster from end to end


@dataclass(frozen=True)
class Request:
    """What to rasterise: `places` of the lattice or, without any, wherever there are points."""

    clouds: tuple[Cloud, ...]
    lattice: Grid
    places: tuple[Window, ...]
    dtm: Layer | None
    # As models of formats 1 to 3 read points: strays stay, and estimated ground climbs no ridge.
    is_plain: bool = False

    @cached_property
    def files(self) -> tuple[Origin, ...]:
        own = [file for cloud in self.clouds for file in (cloud.file, cloud.prj) if file]
        return *own, *(self.dtm.origins if self.dtm else ())

    @cached_property
    def wanted(self) -> dict[Key, Window] | None:
        """The part of each block that the places need."""
        wanted: dict[Key, Window] = {}
        for place in self.places:
            for key in block_keys(place):
                part = key.window.overlap(place)
                assert part is not None
                wanted[key] = Window.hull([part, wanted.get(key, part)])
        return wanted or None

    def points_of(self, cloud: Cloud) -> Iterator[Returns]:
        """At least those points of the cloud that lie on the places."""
        if self.wanted is None:
            return cloud.points()
        claimed = self.lattice.footprint(cloud.grid)
        parts = [part for part in self.wanted.values() if part.overlap(claimed)]
        share = sum(each.area for each in filter(None, map(claimed.overlap, parts))) / claimed.area
        can_skip_some = share == 0 or (cloud.is_copc and share < MOST_QUERIED)
        if not can_skip_some or cloud.strays_from_header:
            return cloud.points()
        return cloud.points_on(map(self.lattice.part, parts)) if parts else iter(())


class Rasterised(NamedTuple):
    keys: list[Key]  # the blocks that were written
    extents: list[Window | None]  # the cells that each cloud's points span, if any were read
    ground_was_estimated: bool
    strays: int  # the returns that were dropped as such


def counts_in(folder: Path) -> BlockRaster:
    """Each cell's returns in each bin of height. They are kept, as crowns are measured by them."""
    return BlockRaster(folder / "counts", BINS, 0, "uint16")


class Rasteriser:
    def __init__(self, folder: Path, request: Request) -> None:
        self.request, self.scratch = request, folder / "scratch"
        several_files = len(request.clouds) > 1
        self.points = SortedPoints(self.scratch, request.lattice, request.wanted, several_files)
        self.lowest = BlockRaster(self.scratch / "lowest", 1)
        self.highest = BlockRaster(self.scratch / "highest", 1)
        self.classified = BlockRaster(self.scratch / "classified", 1)
        self.counts = counts_in(folder)
        self.top = BlockRaster(self.scratch / "top", 2, -np.inf)  # of all returns, and of crowns
        self.surrounded = BlockRaster(self.scratch / "surrounded", 1, False, "bool")
        self.features = BlockRaster(folder, len(BANDS))
        self.extents: list[Window | None] = []
        self.ground_was_estimated = False
        self.strays: list[int] = []
        self.misfits: list[tuple[int, int]] = []  # cells far from the given ground, and all cells

    def run(self) -> Rasterised:
        self.scratch.mkdir(parents=True)
        for file, cloud in enumerate(track(self.request.clouds, "Reading points")):
            pieces = self.request.points_of(cloud)
            self.extents.append(self.points.add(file, cloud, pieces))
        self._each(self._find_lowest, self.points.files)
        self._each(self._count_heights, self.points.files)
        self._check_given_ground()
        self._check_estimated_ground()
        keys = self._mark_surrounded()
        self._each(self._derive, keys)
        shutil.rmtree(self.scratch)
        written = list(filter(self.features.has, keys))
        return Rasterised(written, self.extents, self.ground_was_estimated, sum(self.strays))

    def _each(self, step: Callable[[Key], None], keys: Collection[Key]) -> None:
        list(track(side_by_side(step, sorted(keys)), "Rasterising points", len(keys)))

    def _find_lowest(self, key: Key) -> None:
        """Each cell's mean ground return, and its lowest and highest returns."""
        self.points.drop_copies(key)
        total, count = np.zeros((2, SIDE**2))
        lowest = np.full(SIDE**2, np.inf, "float32")
        highest = -lowest
        for points in self.points.read(key):
            cells, z = points["cell"].astype(int), points["z"].copy()
            np.minimum.at(lowest, cells, z)
            np.maximum.at(highest, cells, z)
            ground = np.flatnonzero((points["tag"] & GROUND_BIT) > 0)
            np.add.at(total, cells[ground], z[ground].astype(float))
            np.add.at(count, cells[ground], 1.0)
        self.classified.write(key, total / np.where(count, count, np.nan))
        self.lowest.write(key, np.where(lowest < np.inf, lowest, np.nan))
        self.highest.write(key, np.where(lowest < np.inf, highest, np.nan))

    def _ground(self, part: Window) -> np.ndarray:
        """The ground's elevation: from the given model, or the ground class, or estimated."""
        around, fillable = part.grown(GROUND_REACH), part.grown(FILL_REACH)
        if self.request.clouds[0].height_field:
            return np.zeros((part.rows, part.cols))
        lowest = self.lowest.read(part)[0]
        ground = filled(self.classified.read(fillable)[0])
        if self.request.dtm:
            (given,), valid = self.request.dtm.read_mean(self.request.lattice.part(part))
            ground = np.where(valid, given, ground)
            above = (lowest - given)[valid & np.isfinite(lowest)]
            self.misfits.append((np.sum((above < -DEEPEST_M) | (above > EDGES_M[-1])), len(above)))
        if np.any(np.isnan(ground) & np.isfinite(lowest)):
            self.ground_was_estimated = True
            cells = ground_cells(self.lowest.read(around)[0], climbs=not self.request.is_plain)
            estimate = filled(cells[fillable.within(around)])
            ground = np.where(np.isnan(ground), estimate, ground)
            ground = np.where(np.isnan(ground), lowest, ground)
        return ground

    def _check_given_ground(self) -> None:
        misfits, cells = np.reshape(self.misfits, (-1, 2)).sum(axis=0)
        if self.request.dtm and misfits > cells / 2:
            raise InputError(
                f"{self.request.dtm.rasters[0].name} is not the ground of "
                f"{self.request.clouds[0].name}: in {misfits / cells:.0%} of the cells the points "
                "lie well below it or far above any tree. Check that both state their unit and "
                "share a vertical datum, or leave out #dtm=."
            )

    def _check_estimated_ground(self) -> None:
        points, is_only_source = self.points, self.ground_was_estimated and not self.request.dtm
        share = points.raised_count / max(points.count, 1)
        if is_only_source and not points.ground_count and share > MOST_RAISED:
            raise implausible(
                f"{self.request.clouds[0].name} has no ground points, and {share:.0%} of its "
                "points are classed as vegetation or buildings, so their heights are not known.",
                "the ground was filtered out",
                "Give the whole cloud, or add #dtm=GROUND.tif to its name.",
            )

    def _count_heights(self, key: Key) -> None:
        used = bounding(np.isfinite(self.lowest.read(key.window)[0]))
        assert used is not None
        ground = np.zeros((SIDE, SIDE), "float32")
        ground[used.slices] = self._ground(used.moved(key.window.row, key.window.col))
        counts = np.zeros(BINS * SIDE**2, "uint32")
        unbuilt, built = tops = np.full((2, SIDE**2), -np.inf, "float32")
        for points in self._without_strays(key):
            cells = points["cell"].astype(int)
            heights = (points["z"] - ground.take(cells)).round(2) + OFF_BIN_EDGES_M
            np.add.at(counts, height_bins(heights) * SIDE**2 + cells, np.uint32(1))
            is_built = (points["tag"] & BUILT_BIT) > 0
            np.maximum.at(tops.ravel(), cells + is_built * SIDE**2, heights)
        self.counts.write(key, np.minimum(counts, 2**16 - 1, out=counts))
        crown_top = np.where(np.isfinite(built), unbuilt.clip(0), unbuilt)
        self.top.write(key, np.stack([tops.max(axis=0), crown_top]))

    def _without_strays(self, key: Key) -> Iterator[np.ndarray]:
        around = key.window.grown(NOISE_REACH)
        highest, inside = self.highest.read(around)[0], key.window.within(around)
        ceiling = ceilings(highest)[inside].ravel()
        has_strays = not self.request.is_plain and np.any(highest[inside].ravel() > ceiling)
        for points in self.points.read(key):
            if has_strays:
                is_stray = points["z"] > ceiling[points["cell"]]
                is_stray &= (points["tag"] & (BUILT_BIT | GROUND_BIT)) == 0
                self.strays.append(int(is_stray.sum()))
                points = points[~is_stray]
            yield points

    def _mark_surrounded(self) -> list[Key]:
        """Returns the wanted blocks that could hold flown ground."""
        keys, wanted = set(), self.request.wanted
        for key, coarse in with_holes_filled(self.points.seen).items():
            near = block_keys(key.window.grown(GAP))
            near = [other for other in near if wanted is None or other in wanted]
            if near:
                self.surrounded.write(key, coarse.repeat(COARSE, axis=0).repeat(COARSE, axis=1))
                keys.update(near)
        return [key for key in sorted(keys) if self._spanned(key.window).any()]

    def _spanned(self, window: Window) -> np.ndarray:
        spanned = np.zeros((window.rows, window.cols), bool)
        for common in filter(None, map(window.overlap, filter(None, self.extents))):
            spanned[common.within(window)] = True
        return spanned

    def _derive(self, key: Key) -> None:
        wide = key.window.grown(GAP)
        (top, crown_top), (surrounded,) = self.top.read(wide), self.surrounded.read(wide)
        has_data = flown(np.isfinite(top), surrounded, self._spanned(wide))[key.window.within(wide)]
        used = bounding(has_data)
        if used is None:
            return
        part = used.moved(key.window.row, key.window.col)
        around = part.grown(REACH)
        bands = np.full((len(BANDS), SIDE, SIDE), np.nan, "float32")
        features, highest = bands[:-1][used.slices], bands[-1][used.slices]
        features[:] = structure(self.counts.read(around), top[around.within(wide)])
        nearby = around.within(wide)
        highest[:] = _crown_heights(crown_top[nearby], top[nearby], features[0])
        np.copyto(bands, np.nan, where=~has_data)
        self.features.write(key, bands)


def _crown_heights(crown_top: np.ndarray, top: np.ndarray, canopy: np.ndarray) -> np.ndarray:
    """Each cell's highest return that is not built. A cell without returns takes the `canopy`.

    Near anything built, that would be a roof's, so it takes its neighbours' instead. The tops
    are REACH cells larger on each side.
    """
    inside, is_near_built = np.s_[REACH:-REACH, REACH:-REACH], crown_top < top
    if is_near_built.any():
        for _ in range(REACH):
            is_near_built = highest_around(is_near_built)
        closed = -highest_around(-highest_around(crown_top))
        canopy = np.where(is_near_built[inside], closed[inside], canopy)
    return np.where(np.isfinite(top[inside]), crown_top[inside], canopy).clip(0, EDGES_M[-1])
