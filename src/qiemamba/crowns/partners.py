"""Pairing field trees with crowns, one to one.

A stem pairs by distance, and by its height or diameter if known. A drawn crown pairs by overlap.
Of all the ways to pair them, the one of least total cost is taken.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from qiemamba.crowns.field import FieldTrees
from qiemamba.crowns.measures import Columns, crown_width
from qiemamba.crowns.plots import metres_a_unit
from qiemamba.rules.declared import leave_out
from qiemamba.wording import counted

REACH_M = 3  # from a stem to the rim of its crown
OFFSET_M, OFFSET_A_WIDTH = 1.5, 0.25  # how far a stem usually is from the middle of its crown
HEIGHT_ERROR_M, HEIGHT_ERROR_SHARE = 1.5, 0.1
SLENDERNESS_ERROR = 0.35  # of the logarithm of a crown's height over its stem's diameter
MOST_ERRORS = 2.5  # a stem whose size is further from a crown's is another tree
HIDDEN_ERRORS = 1.5  # an unpaired stem that is so much smaller than the crown above it is hidden
UNPAIRED_COST = 3.5  # that of a pair which is 2.6 usual errors apart
LEAST_OVERLAP = 0.4  # of two boxes' union, as in the NEON tree benchmark
LIKE_HEIGHTS = (0.5, 2)  # the tall stems' height over the tall crowns', if both are in metres


class Outlines(NamedTuple):
    """Crowns in the CRS of the field trees."""

    polygons: np.ndarray
    tops: np.ndarray  # (crowns, 2)
    height_m: np.ndarray  # NaN where it is not known

    @classmethod
    def of(cls, polygons: np.ndarray, columns: Columns) -> "Outlines":
        return cls(polygons, np.c_[columns["top_x"], columns["top_y"]], columns["height_m"])


class _Candidates(NamedTuple):
    tree: np.ndarray
    crown: np.ndarray
    cost: np.ndarray


@dataclass(frozen=True)
class Paired:
    """What became of some field trees."""

    trees: int
    paired: int
    hidden: int
    by: str

    def __str__(self) -> str:
        lost = self.trees - self.paired - self.hidden
        fates = {"hidden under taller trees": self.hidden, "with no crown of their own": lost}
        rest = " and ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
        text = f"Paired {self.paired:,} of {counted(self.trees, 'field tree')} with crowns"
        return f"{text}, by {self.by}." + f" That leaves {rest}." * bool(rest)


@dataclass(frozen=True, eq=False)
class Partners:
    """An entry for each field tree."""

    crown: np.ndarray  # its position among the outlines, or -1
    is_hidden: np.ndarray  # its size shows that it stands under another tree
    is_distinct: np.ndarray  # it has a shape, and is not a repeat of another row's
    height_m: np.ndarray  # as measured, or NaN if the crowns show that the column is no height
    by: str  # what paired them, such as "distance and height"

    @property
    def is_paired(self) -> np.ndarray:
        return self.crown >= 0

    def among(self, chosen: np.ndarray) -> Paired:
        chosen = chosen & self.is_distinct
        paired, hidden = self.is_paired[chosen].sum(), self.is_hidden[chosen].sum()
        return Paired(int(chosen.sum()), int(paired), int(hidden), self.by)


def pair(trees: FieldTrees, outlines: Outlines) -> Partners:
    features, rows = trees.features, trees.distinct
    scale = metres_a_unit(outlines.tops, features.crs)
    shapes, polygons = (
        shapely.transform(own, lambda places: places * scale)
        for own in (features.geometries, outlines.polygons)
    )
    crowns = Outlines(polygons, outlines.tops * scale, outlines.height_m)
    index = shapely.STRtree(polygons)

    stems, drawn = rows[features.are_points[rows]], rows[~features.are_points[rows]]
    at, near = index.query(shapes[stems], "dwithin", REACH_M)
    stem = stems[at]
    heights = _trusted_heights(trees, stem, crowns.height_m[near])
    thinness = _thinness(trees.diameter[stem], near)
    shortfall = _shortfalls(heights[stem], trees.diameter[stem], thinness, crowns.height_m[near])
    misfit = _distances(shapes[stem], crowns, near) ** 2 + shortfall**2  # as of Gaussian errors
    cost = misfit / 2 + thinness
    fits = (np.abs(shortfall) <= MOST_ERRORS) & (cost < UNPAIRED_COST)
    candidates = _Candidates(stem[fits], near[fits], cost[fits]), _by_overlap(drawn, shapes, index)
    crown = _cheapest(_Candidates(*map(np.concatenate, zip(*candidates, strict=True))), len(shapes))

    is_beneath = (shortfall > HIDDEN_ERRORS) & shapely.intersects(shapes[stem], polygons[near])
    everyone = np.arange(len(shapes))
    used = {
        "distance": len(stems),
        "height": np.isfinite(heights[stems]).any(),
        "diameter": np.isfinite(trees.diameter[stems]).any(),
        "overlap": len(drawn),
    }
    *others, last = (name for name, is_used in used.items() if is_used)
    return Partners(
        crown=crown,
        is_hidden=np.isin(everyone, stem[is_beneath]) & (crown < 0),
        is_distinct=np.isin(everyone, rows),
        height_m=heights,
        by=f"{', '.join(others)} and {last}" if others else last,
    )


def _trusted_heights(trees: FieldTrees, stem: np.ndarray, near_m: np.ndarray) -> np.ndarray:
    """The field heights, unless the crowns beside them show that they are something else."""
    both = np.isfinite(trees.height_m[stem]) & np.isfinite(near_m)
    if both.any():
        field, seen = np.percentile([trees.height_m[stem][both], near_m[both]], 90, axis=1)
        if LIKE_HEIGHTS[0] < field / seen < LIKE_HEIGHTS[1]:
            return trees.height_m
        leave_out(
            f"heights that are not those of trees in metres, as they reach {field:.3g} where the "
            f"crowns reach {seen:.3g} m",
            [f"the column {trees.height_column}"],
        )
    return np.full(len(trees.height_m), np.nan)


def _shortfalls(
    heights: np.ndarray, diameters: np.ndarray, thinness: np.ndarray, crown_m: np.ndarray
) -> np.ndarray:
    """How many usual errors each stem is too small for a crown, or 0 if it was not measured.

    Without a height, its diameter is held against those of the crowns' thickest stems.
    """
    by_height = (crown_m - heights) / (HEIGHT_ERROR_M + HEIGHT_ERROR_SHARE * crown_m)
    slenderness = np.log(crown_m.clip(0.1) / diameters)
    is_thickest = np.isfinite(slenderness) & (thinness == 0)
    if is_thickest.any():
        slenderness -= np.median(slenderness[is_thickest])
    by_diameter = slenderness.clip(0) / SLENDERNESS_ERROR
    return np.nan_to_num(np.where(np.isfinite(by_height), by_height, by_diameter))


def _distances(points: np.ndarray, crowns: Outlines, crown: np.ndarray) -> np.ndarray:
    """How many usual errors each stem is from a crown: from halfway between its top and middle."""
    polygons = crowns.polygons[crown]
    middles = (crowns.tops[crown] + shapely.get_coordinates(shapely.centroid(polygons))) / 2
    width = crown_width(shapely.area(polygons))
    usual = np.hypot(OFFSET_M, OFFSET_A_WIDTH * width)
    return np.hypot(*(shapely.get_coordinates(points) - middles).T) / usual


def _thinness(diameters: np.ndarray, crown: np.ndarray) -> np.ndarray:
    """A cost for being thinner than another stem near the same crown."""
    thickest = np.full(crown.max(initial=0) + 1, np.nan)
    np.fmax.at(thickest, crown, diameters)
    return np.nan_to_num(np.log(thickest[crown] / diameters))


def _by_overlap(drawn: np.ndarray, shapes: np.ndarray, index: shapely.STRtree) -> _Candidates:
    """Boxes are compared, since reference crowns are often drawn as boxes."""
    at, crown = index.query(shapes[drawn])
    theirs, ours = shapely.envelope(shapes[drawn[at]]), shapely.envelope(index.geometries[crown])
    shared = shapely.area(shapely.intersection(theirs, ours))
    overlap = shared / (shapely.area(theirs) + shapely.area(ours) - shared)
    fits = overlap >= LEAST_OVERLAP
    return _Candidates(drawn[at][fits], crown[fits], 1 - overlap[fits])


def _cheapest(candidates: _Candidates, trees: int) -> np.ndarray:
    """Each tree's crown, or -1. Every tree has a column of its own, for staying unpaired."""
    crowns, own = candidates.crown.max(initial=-1) + 1, np.arange(trees)
    costs = 1 + np.r_[candidates.cost, np.full(trees, UNPAIRED_COST)]  # a 0 would be no edge
    edges = np.r_[candidates.tree, own], np.r_[candidates.crown, crowns + own]
    _, chosen = min_weight_full_bipartite_matching(csr_array((costs, edges)))
    return np.where(chosen < crowns, chosen, -1)
