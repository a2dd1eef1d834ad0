"""How much ground some rasters have in common."""

from collections.abc import Sequence

import numpy as np

from qiemamba.geo.raster import Raster


class Footprints:
    """The rasters as boxes in pixels of the first. Unplaced ones coincide if their shapes do."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        if all(raster.stored.placed for raster in rasters):
            first = rasters[0].grid
            windows = np.array([first.footprint(raster.grid) for raster in rasters], float)
        else:
            shapes = [raster.stored.shape for raster in rasters]
            windows = np.array([(shapes.index(shape), 0, 1, 1) for shape in shapes], float)
        self.starts, self.ends = windows[:, :2], windows[:, :2] + windows[:, 2:]
        self.areas = windows[:, 2:].prod(axis=1)

    def shared(self, index: int) -> np.ndarray:
        """The area that each raster has in common with this one."""
        starts = np.maximum(self.starts, self.starts[index])
        ends = np.minimum(self.ends, self.ends[index])
        return (ends - starts).clip(0).prod(axis=1)

    def of_smaller(self, index: int) -> np.ndarray:
        """Each raster's area in common with this one, as a share of the smaller of the two."""
        return self.shared(index) / np.minimum(self.areas, self.areas[index])

    def of_larger(self, index: int) -> np.ndarray:
        return self.shared(index) / np.maximum(self.areas, self.areas[index])

    def edges_apart(self, index: int) -> np.ndarray:
        """How far the most distant edge of each raster lies from the same edge of this one."""
        edges = np.hstack([self.starts, self.ends])
        return np.abs(edges - edges[index]).max(axis=1)
