"""A minimum mapping unit, applied window by window with the result of one pass over the whole map.

A patch is pixels of one class joined by their sides. Smallest first, each patch under the unit
takes the class with which it shares the longest border. It goes by rounds: of the patches under 2
pixels, then under 4, 8 and so on, all those move that have no smaller neighbour.

GDAL's sieve cannot do this by window, since a choice there depends on the sizes of whole patches
however far they reach. Here a window is read with a halo, whose rim is marked UNKNOWN. Any patch
whose fate depends on what lies beyond becomes UNKNOWN too, and if that reaches the window, the halo
is widened.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from skimage.measure import label

from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.indexing import connected_components
from qiemamba.limits import check_limit
from qiemamba.progress import stop_if_cancelled

NODATA, UNKNOWN = -1, -2  # in place of a class's position
LEAST_HALO = 16
HALO_PER_SIDE = 5  # of a square of the minimum area; this is seldom too little
BYTES_PER_PIXEL = 64
ROUNDING = 1e-9  # a patch of exactly the minimum area stays


class Sieved(NamedTuple):
    """A window after sieving, as arrays of (rows, cols)."""

    kinds: np.ndarray  # positions of classes, or NODATA
    stranded: np.ndarray  # in a patch that is still too small, having only nodata around it


class Sieve:
    """Merges small patches into their neighbours. `read` gives class positions within `extent`."""

    def __init__(
        self, read: Callable[[Window], np.ndarray], grid: Grid, extent: Window, min_area_m2: float
    ) -> None:
        self.read, self.grid, self.extent = read, grid, extent
        self.min_area_m2 = min_area_m2 * (1 - ROUNDING)
        side = math.sqrt(min_area_m2) / (grid.pixel_m or 1)
        self.halo = max(math.ceil(HALO_PER_SIDE * side), LEAST_HALO)
        self._last: tuple[Window, Sieved] | None = None

    def __call__(self, window: Window) -> Sieved:
        halo = self.halo
        sieved = self._known(window)
        while sieved is None:
            wide = window.grown(halo).overlap(self.extent.grown(1))
            assert wide
            self._last = None  # to free its memory first
            self._last = wide, self._sieve(wide)
            sieved = self._known(window)
            halo *= 2
        return sieved

    def _known(self, window: Window) -> Sieved | None:
        if self._last is None:
            return None
        wide, sieved = self._last
        if window.overlap(wide) != window:
            return None
        part = Sieved(*(values[window.within(wide)] for values in sieved))
        return None if (part.kinds == UNKNOWN).any() else part

    def _sieve(self, wide: Window) -> Sieved:
        needed = wide.rows * wide.cols * BYTES_PER_PIXEL
        check_limit("The sieve", "bytes to load at once", needed, "Give a smaller --min-area.")
        kinds = self.read(wide)
        for rim in (kinds[0], kinds[-1], kinds[:, 0], kinds[:, -1]):
            rim[rim != NODATA] = UNKNOWN
        return sieve(kinds, self.grid.pixel_areas(wide), self.min_area_m2)


def label_patches(kinds: np.ndarray) -> np.ndarray:
    """Each pixel's patch, numbered from 1. Nodata is 0."""
    return label(kinds, background=NODATA, connectivity=1)


def sieve(kinds: np.ndarray, areas: np.ndarray, min_area: float) -> Sieved:
    labels = label_patches(kinds)
    patches = _Patches.of(kinds, labels, areas, min_area)
    owner = np.arange(len(patches.kinds))  # the patch that each of `labels` now belongs to
    most_pixels = 1
    while patches.borders.nnz:
        stop_if_cancelled()
        due = patches.can_move & (patches.pixels <= most_pixels)
        if due.any():
            patches, successor = patches.joined(patches.next_kinds(due))
            owner = successor[owner]
        else:
            most_pixels = 2 * most_pixels + 1
    return Sieved(patches.kinds[owner][labels], patches.too_small[owner][labels])


@dataclass(frozen=True, eq=False)
class _Patches:
    """The patches of one window, as arrays with a value for each."""

    kinds: np.ndarray
    pixels: np.ndarray
    too_small: np.ndarray
    areas: np.ndarray
    borders: sparse.csr_array  # lengths, from each patch that is too small to its neighbours
    min_area: float

    @classmethod
    def of(
        cls, kinds: np.ndarray, labels: np.ndarray, areas: np.ndarray, min_area: float
    ) -> "_Patches":
        pixels = np.bincount(labels.ravel())
        patch_kinds = np.full(len(pixels), NODATA, kinds.dtype)
        patch_kinds[labels] = kinds
        here, there = _facing(labels)
        borders = sparse.coo_array((np.ones(len(here), "int32"), (here, there)), (len(pixels),) * 2)
        patch_areas = np.bincount(labels.ravel(), areas.ravel())
        return cls._pruned(patch_kinds, pixels, patch_areas, borders, min_area)

    @classmethod
    def _pruned(
        cls,
        kinds: np.ndarray,
        pixels: np.ndarray,
        areas: np.ndarray,
        borders: sparse.coo_array,
        min_area: float,
    ) -> "_Patches":
        too_small = (areas < min_area) & (kinds >= 0)
        kept = too_small[borders.row] & (borders.row != borders.col)
        ends = borders.row[kept], borders.col[kept]
        needed = sparse.csr_array((borders.data[kept], ends), borders.shape)
        return cls(kinds, pixels, too_small, areas, needed, min_area)

    @property
    def can_move(self) -> np.ndarray:
        return np.diff(self.borders.indptr) > 0

    def next_kinds(self, due: np.ndarray) -> np.ndarray:
        """The classes after one round, in which only the `due` patches may move."""
        numbers = np.flatnonzero(due)
        borders = self.borders[numbers].tocoo()
        patch, neighbour = numbers[borders.row], borders.col

        def any_of(edges: np.ndarray) -> np.ndarray:
            return np.bincount(patch[edges], minlength=len(due)) > 0

        # Neighbours differ in class, so of two with as many pixels, one still goes first.
        rank = self.pixels * (int(self.kinds.max()) + 1) - self.kinds
        goes_first = due[neighbour] & (rank[neighbour] < rank[patch])
        may_be_larger = any_of(self.kinds[neighbour] == UNKNOWN)
        waits = any_of(goes_first & ~may_be_larger[neighbour])
        may_wait = may_be_larger | any_of(goes_first)

        kinds = self.kinds.copy()
        kinds[due & may_wait & ~waits] = UNKNOWN
        moving = ~may_wait[patch]
        movers, chosen = _longest(
            patch[moving], self.kinds[neighbour[moving]], borders.data[moving]
        )
        kinds[movers] = chosen
        return kinds

    def joined(self, kinds: np.ndarray) -> tuple["_Patches", np.ndarray]:
        """The patches that these form when given `kinds`, and which one each becomes part of."""
        borders = self.borders.tocoo()
        alike = kinds[borders.row] == kinds[borders.col]
        successor = connected_components(len(kinds), borders.row[alike], borders.col[alike])
        count = int(successor.max()) + 1
        new_kinds = np.empty(count, kinds.dtype)
        new_kinds[successor] = kinds
        ends = successor[borders.row], successor[borders.col]
        patches = self._pruned(
            new_kinds,
            np.bincount(successor, self.pixels).astype("int64"),
            np.bincount(successor, self.areas),
            sparse.coo_array((borders.data, ends), (count, count)),
            self.min_area,
        )
        return patches, successor


def _facing(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two patches at each pixel edge that parts them. Each edge is listed both ways round."""
    here, there = [], []
    for first, second in ((labels[:-1], labels[1:]), (labels[:, :-1], labels[:, 1:])):
        parted = (first != second) & (first > 0) & (second > 0)
        here.append(first[parted].astype("int32"))
        there.append(second[parted].astype("int32"))
    return np.concatenate(here + there), np.concatenate(there + here)


def _longest(
    patches: np.ndarray, kinds: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `patches`, and the class that has most of each one's border, or the first."""
    movers, index = np.unique(patches, return_inverse=True)
    if not len(movers):
        return movers, kinds
    totals = sparse.csr_array((lengths, (index, kinds)))
    count = totals.shape[1]
    scores = totals.data.astype("int64") * count - totals.indices
    return movers, -np.maximum.reduceat(scores, totals.indptr[:-1]) % count
