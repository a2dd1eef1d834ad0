"""A stem map for a page: a disc for each crown. Plots that lie far apart are set side by side."""

import math
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from PIL import Image, ImageDraw

from qiemamba.checking.zones import Zones
from qiemamba.crowns.plots import metres_a_unit, plots_of
from qiemamba.geo.grid import Grid
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.classes import Classes
from qiemamba.report.overview import EMPTIEST, LONGEST_SIDE, Outline, Overview
from qiemamba.report.pictures import Picture

MARGIN_M = 6
RIMMED_FROM = 4  # pixels of radius
MOST_NAMES = 80


@dataclass(frozen=True)
class Inset:
    """Where a plot lies on the picture, and the zones on it."""

    x: int
    y: int
    outlines: list[Outline]


@dataclass(frozen=True, eq=False)
class StemMap:
    picture: Picture
    insets: list[Inset]
    scale_bar: tuple[str, float] | None

    @property
    def has_names(self) -> bool:
        return sum(len(inset.outlines) for inset in self.insets) <= MOST_NAMES

    @classmethod
    def of(
        cls,
        tops: np.ndarray,
        widths_m: np.ndarray,
        kinds: np.ndarray,
        legend: Classes,
        crs: str | None,
        zones: Zones | None,
    ) -> "StemMap":
        """`tops` are (n, 2), and `kinds` positions in the `legend`. Later crowns lie on top."""
        scale = metres_a_unit(tops, crs) * (1, -1)
        places = tops * scale  # metres east and south
        plots = _plots_apart(places, plots_of(tops, crs))
        starts = np.array([places[own].min(axis=0) for own in plots]) - MARGIN_M
        sizes = np.array([places[own].max(axis=0) for own in plots]) + MARGIN_M - starts
        corners = _in_rows(sizes)
        pixel_m = (corners + sizes).max() / LONGEST_SIDE
        corners, sizes = (np.ceil(own / pixel_m).astype(int) for own in (corners, sizes))

        canvas, insets = np.full((corners + sizes).max(axis=0)[::-1], -1, "int32"), []
        for own, start, (x, y), (cols, rows) in zip(plots, starts, corners, sizes, strict=True):
            centres, radii = (places[own] - start) / pixel_m, widths_m[own] / 2 / pixel_m
            drawn = canvas[y : y + rows, x : x + cols]
            drawn[:] = _discs(drawn.shape, centres, radii, kinds[own])
            transform = Affine.translation(*start / scale) @ Affine.scale(*pixel_m / scale)
            overview = Overview(drawn, Grid(rows, cols, transform, crs, placed=True), pixel_m)
            outlines = overview.outlines(zones)
            if len(plots) > 1 and len(outlines) == 1:  # its name goes above the trees
                outlines = [replace(outlines[0], y=MARGIN_M / 2 / pixel_m)]
            insets.append(Inset(x, y, outlines))
        picture = Picture("Stem map", legend.paint(canvas), legend.only(np.unique(kinds).tolist()))
        return cls(picture, insets, Overview(canvas, None, pixel_m).scale_bar())


def _plots_apart(places: np.ndarray, plot: np.ndarray) -> list[np.ndarray]:
    """Each plot's trees, from north to south; or all as one, if they fill enough of their box."""

    def ground(own: np.ndarray) -> float:
        return np.prod(np.ptp(places[own], axis=0) + 2 * MARGIN_M)

    plots, whole = indices_by_key(plot), np.arange(len(places))
    if ground(whole) <= EMPTIEST * sum(map(ground, plots)):
        return [whole]
    return sorted(plots, key=lambda own: places[own, 1].min())


def _in_rows(sizes: np.ndarray) -> np.ndarray:
    """The corner of each of (n, 2) widths and heights, when they are set like words on a page."""
    width = math.sqrt(1.7 * sizes.prod(axis=1).sum())
    corners, x, y, bottom = np.zeros(sizes.shape), 0.0, 0.0, 0.0
    for at in np.argsort(-sizes[:, 1] // 10, kind="stable"):
        if x and x + sizes[at, 0] > width:
            x, y = 0, bottom
        corners[at] = x, y
        x, bottom = x + sizes[at, 0], max(bottom, y + sizes[at, 1])
    return corners


def _discs(
    shape: tuple[int, ...], centres: np.ndarray, radii: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    image = Image.new("I", (shape[1], shape[0]), -1)
    pen = ImageDraw.Draw(image)
    for (x, y), radius, kind in zip(centres, radii.clip(0.7), kinds.tolist(), strict=True):
        rim = -1 if radius >= RIMMED_FROM else None
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), kind, rim)
    return np.asarray(image)
