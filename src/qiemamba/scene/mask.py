"""The area to be mapped, from polygons or from a raster's nonzero pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from affine import Affine
from rasterio.features import rasterize

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.opening import RASTERS, open_rasters, paired
from qiemamba.formats.source import open_input
from qiemamba.formats.vectors import Features, is_vector, read_features
from qiemamba.geo.grid import Grid, Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import refuse_unused


class Mask:
    """Says which pixels of any grid are to be mapped. Its `key` changes when they do."""

    def __init__(self, given: Any, tiles: Sequence[Tile]) -> None:
        self.area: Features | Layer
        with open_input(given, "a mask") as source:
            refuse_unused(["#join="] if source.join is not None else [], "a mask has no columns")
            if is_vector(source, RASTERS | PICTURES):
                self.area = features = read_features(source, tiles)
                self.key = digest([shape and shape.wkb for shape in features.geometries])
            else:
                expected = Expected("mask", {tile.stored.shape for tile in tiles})
                self.area = Layer(paired(open_rasters(source, expected), tiles))
                self.area.require_overlap(tiles)
                self.key = digest(self.area)
                leave_out("further bands of the mask", range(2, self.area.count + 1))
                if not any(map(_selects_any, self.area.rasters)):
                    raise InputError(
                        f"{source} has no pixel but 0 and nodata, so it leaves nothing to map. "
                        "Give the ground to be mapped a 1, or give its polygons."
                    )

    def check_unchanged(self) -> None:
        if isinstance(self.area, Layer):  # features were read whole at the start
            self.area.check_unchanged()

    def read(self, grid: Grid) -> np.ndarray:
        if isinstance(self.area, Layer):
            values, valid = self.area.read(grid)
            return valid & (values[0] != 0)
        shapes = self.area.in_pixels(grid, self.area.near(grid))
        if not len(shapes):
            return np.zeros(grid.shape, bool)
        return rasterize(shapes, grid.shape, transform=Affine.translation(1e-6, 1e-6)) > 0


def _selects_any(mask: Raster) -> bool:
    parts = map(mask.pixels, mask.grid.window.pieces(*mask.part_shape))
    return any(values[0][valid].any() for values, valid in parts)
