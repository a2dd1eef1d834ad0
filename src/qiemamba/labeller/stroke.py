"""The pixels that one use of a tool covers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from rasterio.features import shapes

from qiemamba.formats.vectors import Features
from qiemamba.geo.crs import convert
from qiemamba.geo.grid import Grid
from qiemamba.geo.shapes import in_crs


@dataclass(frozen=True, eq=False)
class Stroke:
    """Some whole pixels: for each tile that it crosses, a small grid and which pixels of that."""

    parts: Sequence[tuple[Grid, np.ndarray]]
    crs: str | None  # the scene's, in which `area` and `centres` are given

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def grid(self) -> Grid:
        return self.parts[0][0]

    @cached_property
    def area(self) -> shapely.Geometry:
        areas = []
        for grid, chosen in self.parts:
            traced = shapes(chosen.astype("uint8"), chosen, transform=grid.transform)
            polygons = [shapely.geometry.shape(outline) for outline, _ in traced]
            areas += list(in_crs(np.array(polygons), grid.crs, self.crs))
        return shapely.union_all(areas)

    @cached_property
    def centres(self) -> np.ndarray:
        """(pixels, 2) of x and y."""
        centres = []
        for grid, chosen in self.parts:
            x, y = grid.xy(*np.add(np.nonzero(chosen), 0.5))
            centres.append(np.stack(convert(x, y, grid.crs, self.crs), axis=1))
        return np.concatenate(centres)

    def touched(self, features: Features) -> list[int]:
        """The features that label any of its pixels, or would if they had a class."""
        found = set()
        for grid, chosen in self.parts:
            covered = features.covered(grid)
            found.update(covered.feature[chosen[covered.row, covered.col]].tolist())
        return sorted(found)

    def without(self, features: Features, standing: Collection[int]) -> "Stroke":
        """Less the pixels of the features that are left `standing`."""
        parts = []
        for grid, chosen in self.parts:
            covered, left = features.covered(grid), chosen.copy()
            taken = np.isin(covered.feature, list(standing))
            left[covered.row[taken], covered.col[taken]] = False
            if left.any():
                parts.append((grid, left))
        return Stroke(parts, self.crs)
