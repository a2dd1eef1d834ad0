"""A layer of crowns against field stems or reference crowns: found, missed and extra trees."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from qiemamba.assessment.intervals import block_intervals
from qiemamba.checking.zones import Zones
from qiemamba.crowns.crown_layer import CrownLayer
from qiemamba.crowns.field import FieldTrees
from qiemamba.crowns.partners import REACH_M
from qiemamba.crowns.plots import metres_a_unit, plots_of
from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.indexing import indices_by_key

FURTHEST_M = 30  # from every crown, a reference tree is taken to stand where there was no data
BEYOND_STEMS_M, BEYOND_CROWNS_M = 2, 1  # a plot reaches about so far past its outermost trees
BLOCK_M = 20  # trees in one such square are taken to err together


class Fate(IntEnum):
    FOUND = 0
    MISSED = 1
    EXTRA = 2
    HIDDEN = 3
    BEYOND = 4  # a reference tree off the layer's ground
    UNCHECKED = 5  # a crown off the reference's


class Share(NamedTuple):
    value: float | None
    interval: list[float] | None  # of 95%

    @classmethod
    def of(cls, is_right: np.ndarray, block: np.ndarray) -> "Share":
        if not len(is_right):
            return cls(None, None)
        found = block_intervals(np.zeros(len(block), int), (~is_right).astype(int), block)
        return cls(float(is_right.mean()), found["overall_accuracy"] if found else None)


@dataclass(frozen=True, eq=False)
class Matches:
    """An entry for each distinct reference tree, and then for each crown that has none."""

    fate: np.ndarray
    tree: np.ndarray  # its row of the reference, or -1
    crown: np.ndarray  # its row of the layer, or -1
    place: np.ndarray  # (entries, 2): the crown's top, or else the tree's own place
    block: np.ndarray
    by: str
    by_chance: float | None  # for stems: the share that would be found at random places

    @classmethod
    def of(cls, layer: CrownLayer, reference: Features, zones: Zones | None) -> "Matches":
        trees, tops = FieldTrees.of(reference), layer.outlines.tops
        scale, rows = metres_a_unit(tops, reference.crs), trees.distinct
        shapes = reference.geometries[rows]
        partners = layer.paired_with(trees)
        if partners is None:
            raise InputError(
                f"No tree of {reference.name} lies within {REACH_M} m of a crown of "
                f"{layer.features.name}. Check its place and CRS."
            )
        trees = replace(trees, height_m=partners.height_m)
        crown, places = partners.crown[rows], shapely.get_coordinates(shapely.centroid(shapes))
        fate = np.select(
            [crown >= 0, _beyond(shapes, layer.index, scale.min()), partners.is_hidden[rows]],
            [Fate.FOUND, Fate.BEYOND, Fate.HIDDEN],
            Fate.MISSED,
        )
        spare = np.setdiff1d(np.arange(len(layer)), crown)
        hulls = _hulls(shapes, plots_of(places, reference.crs), scale.min())
        is_checked = shapely.intersects_xy(_surveyed(hulls, zones), *tops[spare].T)
        place = np.r_[np.where(crown[:, None] >= 0, tops[crown], places), tops[spare]]
        x, y = (place * scale // BLOCK_M).T
        return cls(
            fate=np.r_[fate, np.where(is_checked, Fate.EXTRA, Fate.UNCHECKED)],
            tree=np.r_[rows, np.full(len(spare), -1)],
            crown=np.r_[crown, spare],
            place=place,
            block=np.unique(x + 1j * y, return_inverse=True)[1],
            by=partners.by,
            by_chance=_found_by_chance(layer, trees, rows[fate <= Fate.MISSED]),
        )


def _found_by_chance(layer: CrownLayer, trees: FieldTrees, rows: np.ndarray) -> float | None:
    """Of these stems, if each stood anywhere in its plot. In a closed canopy, that is most."""
    features = trees.features
    if not (len(rows) and features.are_points[rows].all()):
        return None
    places, random = shapely.get_coordinates(features.geometries[rows]), np.random.default_rng(0)
    narrowest = BLOCK_M / 2 / metres_a_unit(places, features.crs)
    for own in indices_by_key(plots_of(places, features.crs)):
        low, high = places[own].min(axis=0), places[own].max(axis=0)
        reach = np.maximum(high - low, narrowest) / 2
        places[own] = (low + high) / 2 + random.uniform(-reach, reach, (len(own), 2))
    strewn = np.full(len(features), None)
    strewn[rows] = shapely.points(places)
    partners = layer.paired_with(replace(trees, features=replace(features, geometries=strewn)))
    return float(partners.is_paired[rows].mean()) if partners else 0.0


def _beyond(shapes: np.ndarray, crowns: shapely.STRtree, unit_m: float) -> np.ndarray:
    """Which trees lie outside the box around all crowns, or far from any."""
    box = shapely.box(*shapely.total_bounds(crowns.geometries))
    is_near = np.zeros(len(shapes), bool)
    is_near[crowns.query_nearest(shapes, FURTHEST_M / unit_m)[0]] = True
    return ~(is_near & shapely.intersects(box, shapes))


def _hulls(shapes: np.ndarray, plot: np.ndarray, unit_m: float) -> np.ndarray:
    """The convex hull of each plot's trees, with a margin."""
    margins = np.where(shapely.get_dimensions(shapes) == 0, BEYOND_STEMS_M, BEYOND_CROWNS_M)
    grown = shapely.buffer(shapes, margins / unit_m, quad_segs=2)
    return shapely.convex_hull(
        [shapely.geometrycollections(grown[own]) for own in indices_by_key(plot)]
    )


def _surveyed(hulls: np.ndarray, zones: Zones | None) -> shapely.Geometry:
    """A zone that the hulls mostly fill is a plot, and replaces those that it mostly holds."""
    around_trees = shapely.union_all(hulls)
    if zones is None or not isinstance(zones.shapes, Features):
        return around_trees
    shapes = zones.shapes.geometries
    plots = shapely.union_all(shapes[_share_within(shapes, around_trees) > 0.5])
    return shapely.union_all([plots, *hulls[_share_within(hulls, plots) <= 0.5]])


def _share_within(shapes: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    inside = shapely.area(shapely.intersection(shapes, ground))
    return inside / shapely.area(shapes).clip(np.finfo(float).tiny)


@dataclass(frozen=True)
class Detection:
    """Counts of trees. Only the first three are scored."""

    found: int
    missed: int
    extra: int
    hidden: int  # stems under taller trees
    beyond: int  # reference trees off the layer's ground
    unchecked: int  # crowns off the reference's ground
    recall: float | None
    recall_interval: list[float] | None
    precision: float | None
    precision_interval: list[float] | None
    f1: float | None

    @classmethod
    def of(cls, fate: np.ndarray, block: np.ndarray) -> "Detection":
        counts = np.bincount(fate, minlength=len(Fate)).tolist()
        found, missed, extra, hidden, beyond, unchecked = counts
        is_found = fate == Fate.FOUND
        trees, crowns = is_found | (fate == Fate.MISSED), is_found | (fate == Fate.EXTRA)
        recall = Share.of(is_found[trees], block[trees])
        precision = Share.of(is_found[crowns], block[crowns])
        f1 = 2 * found / (2 * found + missed + extra) if found + missed else None
        return cls(found, missed, extra, hidden, beyond, unchecked, *recall, *precision, f1)
