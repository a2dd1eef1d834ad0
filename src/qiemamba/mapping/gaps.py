"""Gaps: ground that a map leaves as nodata because it lies below a minimum height.

In the pixels, gaps and missing data look alike. The tags tell them apart by recording where data
is missing, since that is a few long runs of pixels and gaps are countless short ones.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qiemamba.errors import reading
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer, nearest
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.progress import note

GAP_TAGS = ("MIN_HEIGHT_M", "GAP_PIXELS", "GAP_AREA_M2", "MISSING_PIXELS", "MISSING_RUNS")
MOST_EDGES = 250_000  # about 0.5 MB of tags
BLOCK_SIDE = 1024


@dataclass(frozen=True, eq=False)
class Gaps:
    """How much of one map file lies below its minimum height. A height of 0 means no gaps."""

    min_height_m: float = 0.0
    pixels: int = 0
    area_m2: float | None = 0.0  # None without georeferencing
    missing_pixels: int | None = None  # None if gaps cannot be told from missing data
    # Where runs of missing data start and stop, in pixels counted north up and row by row.
    missing_edges: np.ndarray | None = field(default=None, repr=False)

    def among(self, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | None:
        """Which of these nodata pixels of `grid` are gaps. None if the file does not say."""
        if not self.min_height_m:
            return np.zeros(len(rows), bool)
        if self.missing_edges is None:
            return None
        places = rows.astype("int64") * grid.cols + cols
        return np.searchsorted(self.missing_edges, places, "right") % 2 == 0

    @property
    def tags(self) -> dict[str, str]:
        if not self.min_height_m:
            return {}
        tags = {"MIN_HEIGHT_M": f"{self.min_height_m:.9g}"}
        if self.missing_pixels is None:
            return tags
        tags |= {"GAP_PIXELS": str(self.pixels), "MISSING_PIXELS": str(self.missing_pixels)}
        if self.area_m2 is not None:
            tags["GAP_AREA_M2"] = f"{self.area_m2:.10g}"
        if self.missing_edges is not None and 0 < len(self.missing_edges) <= MOST_EDGES:
            runs = np.diff(self.missing_edges, prepend=0).astype("<i8").tobytes()
            tags["MISSING_RUNS"] = base64.b64encode(zlib.compress(runs)).decode()
        return tags

    @classmethod
    def of(cls, raster: Raster, nodata_pixels: int) -> "Gaps":
        """What a map's tags say, unless it has been cropped or edited since they were written."""
        tags = raster.tags
        if "MIN_HEIGHT_M" not in tags:
            return cls()
        with reading(raster.name, "a map with gaps"):
            min_height_m = float(tags["MIN_HEIGHT_M"])
            if "GAP_PIXELS" not in tags:
                return cls(min_height_m)
            pixels = int(tags["GAP_PIXELS"])
            missing = nodata_pixels - pixels
            if missing < 0 or missing != int(tags.get("MISSING_PIXELS", missing)):
                note(f"{raster.name} has changed since it was mapped, so its gaps count as nodata.")
                return cls(min_height_m)
            area_m2 = float(tags["GAP_AREA_M2"]) if "GAP_AREA_M2" in tags else None
            edges = _edges(tags.get("MISSING_RUNS")) if missing else np.empty(0, "int64")
        return cls(min_height_m, pixels, area_m2, missing, edges)


def _edges(text: str | None) -> np.ndarray | None:
    if text is None:
        return None
    runs = zlib.decompressobj().decompress(base64.b64decode(text), 8 * MOST_EDGES)
    return np.frombuffer(runs, "<i8").cumsum()


class GapTally:
    """Adds up a tile's windows, in any order, to its `Gaps`."""

    def __init__(self, grid: Grid, min_height_m: float) -> None:
        self.grid, self.min_height_m = grid, min_height_m
        self.pixels, self.area_m2 = 0, 0.0
        self.edges: list[np.ndarray] = []

    def add(self, window: Window, gaps: np.ndarray | None, nodata: np.ndarray) -> None:
        """`gaps` and `nodata` are masks of the window. Every gap is nodata."""
        missing = nodata
        if gaps is not None and gaps.any():
            missing = nodata & ~gaps
            self.pixels += int(gaps.sum())
            if self.grid.placed:
                self.area_m2 += float(self.grid.pixel_areas(window)[gaps].sum())
        rows, cols = np.nonzero(np.diff(missing, prepend=False, append=False))
        self.edges.append((rows + window.row) * self.grid.cols + cols + window.col)

    def total(self) -> Gaps:
        if not self.min_height_m:
            return Gaps()
        edges, times = np.unique_counts(np.concatenate(self.edges))
        edges = np.sort(edges[times == 1])  # a run that stops where the next starts goes on
        missing = int((edges[1::2] - edges[::2]).sum())
        area_m2 = self.area_m2 if self.grid.placed else None
        return Gaps(self.min_height_m, self.pixels, area_m2, missing, edges)


def joined_gaps(layer: Layer, gaps: Sequence[Gaps], grid: Grid) -> Gaps:
    """The gaps of several maps, when they are put on one grid."""
    min_height_m = max(each.min_height_m for each in gaps)
    if not min_height_m or any(each.min_height_m and each.missing_edges is None for each in gaps):
        return Gaps(min_height_m)
    tally = GapTally(grid, min_height_m)
    for window in grid.window.pieces(BLOCK_SIDE, BLOCK_SIDE):
        block = grid.part(window)
        is_gap, has_class = np.zeros((2, *block.shape), bool)
        for tile in layer.touching(block):
            raster = layer.rasters[tile]
            place = block.footprint(raster.grid).overlap(block.window)
            if place:
                read = partial(_read_gaps, raster, gaps[tile])
                found, mapped = nearest(read, raster.grid, block.part(place), 1, is_gap.dtype)
                is_gap[place.slices] |= found[0]
                has_class[place.slices] |= mapped
        tally.add(window, is_gap & ~has_class, ~has_class)
    return tally.total()


def _read_gaps(raster: Raster, gaps: Gaps, window: Window) -> Pixels:
    """Where a window has gaps, as one band, and where it has a class."""
    _, has_class = raster.pixels(window)
    rows, cols = np.nonzero(~has_class)
    is_gap = np.zeros((1, *has_class.shape), bool)
    is_gap[0, rows, cols] = gaps.among(raster.grid, rows + window.row, cols + window.col)
    return is_gap, has_class
