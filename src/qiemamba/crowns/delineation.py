"""Crowns from the canopy's height and, where there is a cube, its spectra.

A crown is high, bright and of one colour in the middle, and its rim is the opposite. These add up
to a relief, whose local maxima are the treetops. Crowns are then grown from them: each cell joins
the top with the least-cost path to it.

Every step looks a fixed distance, so a crown depends only on the cells within REACH of its top.
Distances are in cells of about a metre.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from skimage.measure import label

from qiemamba.lidar.neighbours import STEPS, blurred, highest_around, pairs

PIT_M, SPIKE_M = 2, 10  # how far one cell may lie below, or above, all its neighbours
OVERTOPPED_M = 3  # below a cell nearby; any lower is simply another storey
PEAK_REACH = 6  # how far a top looks for a higher one
WIDE_STEPS = (1, 2, 4)  # of the broad blur that finds the middle of a level crown
MOST_COST = 14  # the most that a path from a top may cost; a step costs at least 1
EDGE = sum(WIDE_STEPS) + 1  # an array's border is felt this far in
REACH = 2 * MOST_COST + PEAK_REACH + EDGE
COST_UNITS = 64  # to a step; costs are whole numbers, so that no rounding can differ
TOP_BITS = 19
SMALLEST_CELLS = 3


@dataclass(frozen=True)
class Tuning:
    """`benchmarks/crowns.py` shows how these were chosen."""

    blur: float = 0.09  # the weight of each neighbour along a row or column
    brightness_m: float = 5  # relief for a factor of e in brightness
    contrast_m: float = 35  # relief lost for a unit of Hellinger distance to the neighbours
    overtopped: float = 0.8  # relief lost for each metre below the highest of 5 x 5 cells
    shelter_m: float = 4  # relief for lying far from any gap
    prominence_m: float = 0.14  # the dip that parts two tops
    climb_cost: float = 0.8  # of a metre uphill
    colour_cost: float = 7  # of a unit of Hellinger distance
    lowest_share: float = 0.6  # of the top's height, for a cell of its crown
    radius: float = 1.9  # of a crown with no clear rim; it grows with height
    radius_a_metre: float = 0.08
    smallest_share: float = 0.15  # of the disc of that radius
    roundness: float = 1.3  # a crown keeps all within this many radii of the circle that fits in it


class Crowns(NamedTuple):
    numbers: np.ndarray  # (rows, cols): 0 for none, else 1 more than a position in the rest
    rows: np.ndarray  # of the relief's peaks
    cols: np.ndarray
    height_m: np.ndarray

    def only(self, kept: np.ndarray) -> "Crowns":
        renumbered = np.append(0, kept.cumsum() * kept).astype("int32")
        return Crowns(
            renumbered[self.numbers], self.rows[kept], self.cols[kept], self.height_m[kept]
        )


def highest_cells(crowns: Crowns, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each crown's top: its cell nearest in height to `height_m`.

    Of equal cells it is the nearest to the peak, which need not lie in the crown itself.
    """
    cells = np.flatnonzero(crowns.numbers)
    owner = crowns.numbers.ravel()[cells] - 1
    shortfall = np.abs(crowns.height_m[owner] - heights.ravel()[cells])
    least = np.full(len(crowns.height_m), np.inf, shortfall.dtype)
    np.minimum.at(least, owner, shortfall)
    is_highest = shortfall == least[owner]
    owner, (rows, cols) = owner[is_highest], np.divmod(cells[is_highest], heights.shape[1])
    distance = np.hypot(rows - crowns.rows[owner], cols - crowns.cols[owner])
    order = np.lexsort([distance, owner])
    first = order[np.unique(owner[order], return_index=True)[1]]
    return rows[first], cols[first]


def find_crowns(
    heights: np.ndarray,
    spectra: np.ndarray | None,
    min_height: float,
    corner: tuple[int, int] = (0, 0),
    tuning: Tuning = Tuning(),
) -> Crowns:
    """Crowns in (rows, cols) of heights, NaN without data, and (bands, rows, cols) of spectra.

    `corner` is where the first cell lies among all cells, which settles ties. No crown reaches
    the outermost cells.
    """
    valid = np.pad(np.isfinite(heights)[1:-1, 1:-1], 1)
    heights = _without_pits_and_spikes(np.where(valid, heights, 0).clip(0, 150))
    canopy = valid & (heights >= min_height) & (heights > 0)
    overtopped = np.minimum(highest_around(highest_around(heights)) - heights, OVERTOPPED_M)
    relief = heights - tuning.overtopped * overtopped
    contrasts = None
    if spectra is not None:
        brightness, contrasts = _brightness_and_contrasts(spectra, valid)
        contrast = _mean_contrast(contrasts, valid)
        relief += tuning.brightness_m * brightness - tuning.contrast_m * contrast
    relief = _smoothed(relief, canopy, valid, tuning)
    tops = _tops(relief, canopy, corner, tuning.prominence_m)
    numbers = _grown(tops, relief, contrasts, canopy, tuning)
    return _trimmed(numbers, tops, heights, tuning)


def _without_pits_and_spikes(heights: np.ndarray) -> np.ndarray:
    """A pulse that slipped through a crown, or hit a bird, takes its neighbours' height."""
    beside = heights[:-2, 1:-1], heights[2:, 1:-1], heights[1:-1, :-2], heights[1:-1, 2:]
    low, high, inner = np.min(beside, axis=0), np.max(beside, axis=0), heights[1:-1, 1:-1]
    np.copyto(inner, low, where=inner < low - PIT_M)
    np.copyto(inner, high, where=inner > high + SPIKE_M)
    return heights


def _brightness_and_contrasts(
    spectra: np.ndarray, valid: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Log brightness, and for each of STEPS the Hellinger distances between neighbours' spectra."""
    spectra = np.where(valid, spectra, 1).clip(1e-20)
    total = spectra.sum(axis=0)
    colours = np.sqrt(spectra / total).reshape(len(spectra), -1)
    contrasts = []
    for step in STEPS:
        here, there = pairs(step, valid.shape[1])
        squares = np.zeros_like(colours[0, here])
        for colour in colours:
            squares += np.square(colour[here] - colour[there])
        contrasts.append(np.sqrt(squares))
    return np.log(total), contrasts


def _mean_contrast(contrasts: list[np.ndarray], valid: np.ndarray) -> np.ndarray:
    """Against the four neighbours, or those of them that have data."""
    total, count = np.zeros((2, valid.size), "float32")
    for step, contrast in zip(STEPS[:2], contrasts, strict=False):
        here, there = pairs(step, valid.shape[1])
        both = valid.ravel()[here] & valid.ravel()[there]
        for side in (here, there):
            total[side] += contrast * both
            count[side] += both
    return (total / count.clip(1)).reshape(valid.shape)


def _smoothed(
    relief: np.ndarray, canopy: np.ndarray, valid: np.ndarray, tuning: Tuning
) -> np.ndarray:
    weights, blur = valid.astype("float32"), tuning.blur
    wide = (canopy | ~valid).astype("float32")
    for distance in WIDE_STEPS:
        wide = blurred(wide, 0.25, distance)
    near = blurred(relief * weights, blur) / blurred(weights, blur).clip(1e-3)
    return near + tuning.shelter_m * wide


def _tops(
    relief: np.ndarray, canopy: np.ndarray, corner: tuple[int, int], prominence_m: float
) -> np.ndarray:
    """Flat indices of the cells from which no higher one is reached without a dip."""
    rows, cols = np.ix_(*(np.arange(length, dtype="int32") for length in canopy.shape))
    place = 16 * ((rows + corner[0] % 16) % 16) + (cols + corner[1] % 16) % 16  # breaks all ties
    rank = 256 * (relief * 1000).astype("int32") + place
    rank[~canopy] = -(2**30)
    passable, flood = rank + 256 * round(prominence_m * 1000), highest_around(rank)
    for _ in range(PEAK_REACH - 1):
        flood = highest_around(np.minimum(flood, passable))
    return np.flatnonzero(canopy & (flood == rank))


def _grown(
    tops: np.ndarray,
    relief: np.ndarray,
    contrasts: list[np.ndarray] | None,
    canopy: np.ndarray,
    tuning: Tuning,
) -> np.ndarray:
    """For each cell, the number of the top with the cheapest path to it, or 0.

    One integer holds a path's cost above its top's number, so a minimum settles both.
    """
    assert len(tops) < 2**TOP_BITS
    barred = np.where(canopy.ravel(), np.float32(0), np.float32(MOST_COST))
    moves = []
    for index, step in enumerate(STEPS):
        here, there = pairs(step, canopy.shape[1])
        level = float(np.hypot(*step)) + (tuning.colour_cost * contrasts[index] if contrasts else 0)
        climb = tuning.climb_cost * (relief.ravel()[there] - relief.ravel()[here])
        for start, end, rise in ((here, there, climb), (there, here, -climb)):
            cost = np.minimum(level + np.maximum(rise, 0) + barred[end], MOST_COST)
            moves.append((start, end, (cost * COST_UNITS).astype("int32") << TOP_BITS))
    paths = np.full(canopy.size, (MOST_COST * COST_UNITS) << TOP_BITS, "int32")
    paths[tops] = np.arange(1, len(tops) + 1)
    before = np.empty(0, "int32")
    while not np.array_equal(paths, before):
        before = paths.copy()
        for start, end, cost in moves:
            np.minimum(paths[end], paths[start] + cost, out=paths[end])
    return (paths & (2**TOP_BITS - 1)).reshape(canopy.shape)


def _trimmed(numbers: np.ndarray, tops: np.ndarray, heights: np.ndarray, tuning: Tuning) -> Crowns:
    """Cut off what is too low or too far out to be the same tree, and drop the scraps.

    In a closed canopy a top also gathers the cells of neighbours whose own tops are hidden.
    """
    width, count = numbers.shape[1], len(tops)
    top_m = highest_around(heights).ravel()[tops]
    radius = tuning.radius + tuning.radius_a_metre * top_m
    cells = np.flatnonzero(numbers)
    owner = numbers.ravel()[cells].astype(int) - 1
    is_high = heights.ravel()[cells] >= tuning.lowest_share * top_m[owner]
    distance = _from_middle(cells, owner, is_high, tops, width)
    is_rim = np.zeros(numbers.size, bool)
    for step in STEPS[:2]:
        here, there = pairs(step, width)
        differs = numbers.ravel()[here] != numbers.ravel()[there]
        is_rim[here] |= differs
        is_rim[there] |= differs
    inner = np.full(count, np.inf, "float32")
    np.minimum.at(inner, owner, np.where(is_rim[cells], distance, np.float32(np.inf)))
    kept = (is_high & (distance <= radius[owner])) | (distance <= tuning.roundness * inner[owner])
    numbers.ravel()[cells[~kept]] = 0
    smallest = np.maximum(tuning.smallest_share * np.pi * radius**2, SMALLEST_CELLS)
    numbers, survivors = _largest_pieces(numbers, smallest)
    height_m = np.zeros(len(survivors) + 1, "float32")
    np.maximum.at(height_m, numbers.ravel(), heights.ravel())
    rows, cols = np.divmod(tops[survivors], width)
    return Crowns(numbers, rows, cols, height_m[1:])


def _from_middle(
    cells: np.ndarray, owner: np.ndarray, is_high: np.ndarray, tops: np.ndarray, width: int
) -> np.ndarray:
    """Each cell's distance from the centroid of its crown's high cells."""
    rows, top_rows = cells // width, tops // width
    down = rows - top_rows[owner]
    across = cells - tops[owner] - down * width
    count = np.bincount(owner, is_high, len(tops)).clip(1)
    squares = np.zeros(len(cells), "float32")
    for offset in (down, across):
        middle = np.bincount(owner, offset * is_high, len(tops)) / count
        squares += np.square(offset - middle[owner])
    return np.sqrt(squares)


def _largest_pieces(numbers: np.ndarray, smallest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each crown's largest piece, if large enough, numbered anew; and whose pieces they are."""
    pieces, count = label(numbers, connectivity=1, return_num=True)
    sizes, owner = np.bincount(pieces.ravel())[1:], np.zeros(count + 1, int)
    owner[pieces] = numbers
    owner = owner[1:] - 1
    by_size = np.argsort(-sizes, kind="stable")
    largest = by_size[np.unique(owner[by_size], return_index=True)[1]]
    largest = largest[sizes[largest] >= smallest[owner[largest]]]
    renumbered = np.zeros(count + 1, "int32")
    renumbered[largest + 1] = np.arange(1, len(largest) + 1)
    return renumbered[pieces], owner[largest]
