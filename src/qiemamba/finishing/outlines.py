"""The patches of a class map as polygons, traced window by window and joined across the seams."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from qiemamba.finishing.sieve import NODATA, label_patches
from qiemamba.formats.gdal_opening import quietly
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.indexing import connected_components


class PatchOutlines(NamedTuple):
    """The polygon, class and area of each of some patches."""

    polygons: np.ndarray  # with columns as x and rows as y
    kinds: np.ndarray  # positions of classes
    areas_m2: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["PatchOutlines"]) -> "PatchOutlines":
        nothing = cls(np.empty(0, object), np.empty(0, int), np.empty(0))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def only(self, kept: np.ndarray) -> "PatchOutlines":
        return PatchOutlines(self.polygons[kept], self.kinds[kept], self.areas_m2[kept])


def outlines(grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]]) -> Iterator[PatchOutlines]:
    """`blocks` are the pieces of `grid`, row by row, with the positions of their pixels' classes.

    Those without a class may be left out. A patch is given as soon as all of it has been seen.
    """
    seams = _Seams()
    for _, row in groupby(blocks, lambda block: block[0].row):
        for window, kinds in row:
            labels = label_patches(kinds)
            yield seams.hold_back(window, labels, _patches(grid, window, kinds, labels))
        yield seams.release(frontier=window.row + window.rows)
    yield seams.release(frontier=None)


def traced(labels: np.ndarray, window: Window) -> np.ndarray:
    """A polygon for each of the labels from 1 up, with columns as x and rows as y.

    The pixels of a label must join by their sides.
    """
    if not labels.any():
        return np.empty(0, object)
    coordinates: list[float] = []
    ring_sizes: list[int] = []
    ring_counts, found = [], []
    corner = Affine.translation(window.col, window.row)
    with quietly():
        for shape, number in shapes(labels.astype("int32"), labels > 0, 4, corner):
            rings = shape["coordinates"]
            coordinates.extend(chain.from_iterable(chain.from_iterable(rings)))
            ring_sizes.extend(map(len, rings))
            ring_counts.append(len(rings))
            found.append(number)
    offsets = np.cumsum([0, *ring_sizes]), np.cumsum([0, *ring_counts])
    points = np.array(coordinates).reshape(-1, 2)
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    return polygons[np.argsort(found)]


def _patches(grid: Grid, window: Window, kinds: np.ndarray, labels: np.ndarray) -> PatchOutlines:
    areas = np.bincount(labels.ravel(), grid.pixel_areas(window).ravel())
    patch_kinds = np.empty(len(areas), int)
    patch_kinds[labels] = kinds
    return PatchOutlines(traced(labels, window), patch_kinds[1:], areas[1:])


class _Edge(NamedTuple):
    """The pixels along one side of a window."""

    pieces: np.ndarray  # the number of the piece that each lies in
    kinds: np.ndarray


class _Seams:
    """Pieces of patches that touch a window's edge, and so may go on in the next window."""

    def __init__(self) -> None:
        self.pieces: list[PatchOutlines] = []
        self.numbers: list[np.ndarray] = []  # of the pieces, rising
        self.links: list[np.ndarray] = []  # (2, n): numbers of pieces of one patch
        self.issued = 0
        # By the row and column at which the window that they face begins.
        self.bottoms: dict[tuple[int, int], _Edge] = {}
        self.rights: dict[tuple[int, int], _Edge] = {}

    def hold_back(
        self, window: Window, labels: np.ndarray, patches: PatchOutlines
    ) -> PatchOutlines:
        """Keep what touches the window's edge, and give back the rest."""
        sides = labels[0], labels[:, 0], labels[-1], labels[:, -1]
        kinds = np.append([NODATA], patches.kinds)
        top, left, bottom, right = (_Edge(side + self.issued, kinds[side]) for side in sides)
        self._link(top, self.bottoms.pop((window.row, window.col), None))
        self._link(left, self.rights.pop((window.row, window.col), None))
        self.bottoms[window.row + window.rows, window.col] = bottom
        self.rights[window.row, window.col + window.cols] = right

        numbers = np.arange(1, len(kinds))
        on_edge = np.isin(numbers, np.concatenate(sides))
        self.pieces.append(patches.only(on_edge))
        self.numbers.append(numbers[on_edge] + self.issued)
        self.issued += len(numbers)
        return patches.only(~on_edge)

    def _link(self, edge: _Edge, facing: _Edge | None) -> None:
        if facing is not None:
            alike = (edge.kinds == facing.kinds) & (edge.kinds != NODATA)
            self.links.append(np.unique([edge.pieces[alike], facing.pieces[alike]], axis=1))

    def release(self, frontier: int | None) -> PatchOutlines:
        """The whole patches that cannot go on in windows which begin at the row `frontier`."""
        self.rights.clear()
        self.bottoms = {at: edge for at, edge in self.bottoms.items() if at[0] == frontier}
        pieces = PatchOutlines.joined(self.pieces)
        if not len(pieces.kinds):
            return pieces
        numbers = np.concatenate(self.numbers)
        links = np.hstack([np.empty((2, 0), int), *self.links])
        ends = np.searchsorted(numbers, links)
        patch = connected_components(len(numbers), *ends)
        count = patch.max() + 1

        is_open = np.zeros(count, bool)
        for edge in self.bottoms.values():
            is_open[patch[np.searchsorted(numbers, edge.pieces[edge.kinds != NODATA])]] = True
        waiting = is_open[patch]
        self.pieces, self.numbers = [pieces.only(waiting)], [numbers[waiting]]
        self.links = [links[:, waiting[ends[0]]]]
        return _assembled(pieces.only(~waiting), patch[~waiting])


def _assembled(pieces: PatchOutlines, patch: np.ndarray) -> PatchOutlines:
    """One outline for each distinct value of `patch`."""
    order = np.argsort(patch, kind="stable")
    pieces = pieces.only(order)
    _, starts = np.unique(patch[order], return_index=True)
    if not len(starts):
        return pieces
    polygons = [_union(parts) for parts in np.split(pieces.polygons, starts[1:])]
    areas = np.add.reduceat(pieces.areas_m2, starts)
    return PatchOutlines(np.array(polygons, object), pieces.kinds[starts], areas)


def _union(parts: np.ndarray) -> shapely.Polygon:
    """The parts as one polygon. Only outer rings are merged, since no hole reaches a seam."""
    if len(parts) == 1:
        return parts[0]
    rings, part = shapely.get_rings(parts, return_index=True)
    is_outer = np.diff(part, prepend=-1) > 0
    merged = shapely.union_all(shapely.polygons(rings[is_outer]))
    outer, *new_holes = map(_corners_only, shapely.get_rings(merged))
    holes = [*new_holes, *rings[~is_outer]]
    return shapely.polygons(outer, holes or None)


def _corners_only(ring: shapely.LinearRing) -> shapely.LinearRing:
    """Without the points that a seam has left along straight sides."""
    points = shapely.get_coordinates(ring)[:-1]
    is_corner = (np.roll(points, 1, axis=0) != np.roll(points, -1, axis=0)).all(axis=1)
    return shapely.linearrings(points[is_corner])
