"""What a layer of crowns records of the run that named them. It holds no path and no label."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine

from qiemamba.errors import reading
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Window
from qiemamba.labels.classes import Classes
from qiemamba.labels.sketch import Sketch, Sums

KEY = "QIEMAMBA_RUN"


@dataclass(frozen=True)
class RunRecord:
    classes: Classes
    label_sketch: str  # of the pixels that it learned from
    pixels: Affine  # of the scene

    def metadata(self) -> dict[str, str]:
        legend, textual = self.classes.legend, self.classes.textual
        return {KEY: json.dumps([legend, textual, self.label_sketch, self.pixels[:6]])}

    @classmethod
    def of(cls, metadata: Mapping[str, str], file: str) -> "RunRecord | None":
        if KEY not in metadata:
            return None
        with reading(file, "a layer with qiemamba's metadata"):
            legend, textual, sketch, terms = json.loads(metadata[KEY])
            return cls(Classes.from_legend(legend, textual), sketch, Affine(*terms))

    def trained_share(self, features: Features) -> float:
        """About how much of these labels the run learned from."""
        plane = Grid(1, 1, self.pixels, features.crs, placed=True)
        x, y = np.reshape(shapely.total_bounds(features.geometries), (2, 2)).T
        grid = plane.part(Window.around(*plane.pixels(x[:, None], y, None)).grown(1))
        rows, cols = np.unique(features.covered(grid)[1:], axis=1)
        share = 0.0
        for word in self.label_sketch.split():
            sums = Sums(Sketch.parse(word))
            sums.add(grid, rows, cols)
            share += sums.shared()
        return min(share, 1.0)
