"""Recognising a set of labelled pixels again, from a text that is too short to give their places.

The text is a SimHash (Charikar 2002). Each place adds a pseudo-random number to each of some
sums, and only the sums' signs are kept. The share of signs on which two sets differ is the angle
between them, over pi. A polygon sways about eight signs, and naming its place would take twenty.
A point sways one, so that even with the model's coarse footprint its pixel cannot be found.
"""

import math
from dataclasses import dataclass

import numpy as np

from qiemamba.geo.grid import Grid
from qiemamba.geo.indexing import indices_by_key
from qiemamba.geo.sampling import splitmix64
from qiemamba.labels.pixels import Labels
from qiemamba.labels.point_pixels import as_given

BITS_A_GROUP = 8  # for the largest polygon or patch; smaller ones get fewer
USUAL_BITS, MOST_BITS = 48, 2048
LARGE_PIXELS, LARGE_BITS = 2000, 96  # a few shapes so large are fields, and not plots to hide
FEWEST_PIXELS = 16  # a sketch has at most one bit a pixel, and fewer bits would agree by chance
MOST_SUMMED = 4000  # of more pixels, their hashes choose about so many
SURE = 3.5  # standard deviations from chance: unrelated labels pass once in 4,000 times
MOST_DILUTION = 20  # among so many times more labels, those that were sketched no longer matter
NUDGE = 0.237  # of a pixel, so that no usual grid has its centres on the edge of a cell
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Sketch:
    pixels: int
    signs: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "Sketch | None":
        """Sketch the labels. None if they are so few that a sketch could give them away."""
        labels = as_given(labels).once()
        if len(labels) < FEWEST_PIXELS:
            return None
        groups = len(labels) // np.unique_counts(labels.group).counts.max()
        fewest = LARGE_BITS if len(labels) >= LARGE_PIXELS else USUAL_BITS
        bits = min(max(BITS_A_GROUP * int(groups), fewest), MOST_BITS, len(labels) // 8 * 8)
        sums = Sums(cls(len(labels), np.zeros(bits, bool)))
        sums.add_labels(labels)
        return cls(len(labels), sums.values > 0)

    def text(self) -> str:
        """The sketch as one word, so that several can be joined by spaces."""
        return f"{self.pixels}:{np.packbits(self.signs).tobytes().hex()}"

    @classmethod
    def parse(cls, word: str) -> "Sketch":
        pixels, digits = word.split(":")
        signs = np.unpackbits(np.frombuffer(bytes.fromhex(digits), "uint8")).astype(bool)
        if int(pixels) < FEWEST_PIXELS or not FEWEST_PIXELS <= len(signs) <= MOST_BITS:
            raise ValueError(f"{word[:40]} is no sketch of labels")
        return cls(int(pixels), signs)


class Sums:
    """Sketches other labels a part at a time, to compare them with a saved `sketch`."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.pixels = sketch, 0
        self.values = np.zeros(len(sketch.signs))

    def add_labels(self, labels: Labels) -> None:
        for members in indices_by_key(labels.tile):
            grid = labels.tiles[labels.tile[members[0]]].grid
            self.add(grid, labels.row[members], labels.col[members])

    def add(self, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> None:
        self.pixels += len(rows)
        if self.pixels > MOST_DILUTION * self.sketch.pixels:
            return
        places = _hashed_places(grid, rows, cols)
        places = places[places < 2.0**64 * MOST_SUMMED / self.sketch.pixels]
        steps = np.arange(1, len(self.values) // 8 + 1, dtype="uint64") * GOLDEN
        for start in range(0, len(places), MOST_SUMMED):
            hashes = splitmix64(places[start : start + MOST_SUMMED, None] + steps)
            numbers = hashes.astype("<u8", copy=False).view("uint8")
            self.values += numbers.sum(axis=0, dtype="int32") - 127.5 * len(numbers)

    def shared(self) -> float:
        """About what share of these pixels were sketched. 0 if chance could explain as much."""
        if not self.values.any() or self.pixels > MOST_DILUTION * self.sketch.pixels:
            return 0.0
        differing = np.mean((self.values > 0) != self.sketch.signs)
        if (1 - 2 * differing) * math.sqrt(len(self.values)) < SURE:
            return 0.0
        cosine = math.cos(math.pi * differing)  # the shared pixels, over both counts' mean
        return min(cosine * math.sqrt(self.sketch.pixels / self.pixels), 1.0)


def _hashed_places(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """A hash of each pixel's coordinates, so that it does not depend on how files are cut."""
    side = math.sqrt(abs(grid.transform.determinant))
    cells = np.floor(np.array(grid.xy(rows + 0.5, cols + 0.5)) / side + NUDGE)
    east, north = cells.astype("int64").view("uint64")
    return splitmix64(splitmix64(east + GOLDEN) + north)
