"""A run's labels, with the likeliest to be wrong first: `doubtful.gpkg`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from qiemamba.classifier.run_folder import DOUBTFUL_FILE
from qiemamba.errors import reading
from qiemamba.formats.columns import read_layer, write_layer
from qiemamba.formats.vectors.frames import frame_of
from qiemamba.geo.crs import usable_crs
from qiemamba.guard import finished, writing
from qiemamba.wording import counted

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

LIKELY, DOUBT, HELD_OUT = "likely", "doubt", "held_out"
MIXED_TYPES = {
    frozenset({"Point", "MultiPoint"}): "MultiPoint",
    frozenset({"Polygon", "MultiPolygon"}): "MultiPolygon",
}


@dataclass(frozen=True, eq=False, repr=False)
class DoubtfulLabels:
    """Shapes, and their `fields`: `class`, `likely`, `doubt`, `held_out` and the labels' own."""

    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: str | None

    def __len__(self) -> int:
        return len(self.geometries)

    def __repr__(self) -> str:
        return f"DoubtfulLabels({counted(len(self), 'label')}, the likeliest to be wrong first)"

    @classmethod
    def of_run(cls, run: Path) -> "DoubtfulLabels | None":
        """None if the folder has no list, as when its run held no labels out."""
        return cls.read(run / DOUBTFUL_FILE) if (run / DOUBTFUL_FILE).is_file() else None

    @classmethod
    def read(cls, path: Path, layer_name: str | None = None) -> "DoubtfulLabels":
        with reading(path, "a list of doubtful labels"):
            layer = read_layer(path, layer=layer_name)
            return cls(shapely.from_wkb(layer.wkb), layer.fields, usable_crs(layer.crs))

    def write(self, path: Path) -> None:
        kinds = frozenset(shape.geom_type for shape in self.geometries if shape is not None)
        kind = next(iter(kinds)) if len(kinds) == 1 else MIXED_TYPES.get(kinds, "Unknown")
        with finished(path) as partial, writing(path, RuntimeError):
            write_layer(partial, path.stem, self.geometries, self.fields, self.crs, kind)

    def to_geopandas(self) -> "GeoDataFrame":
        return frame_of(self.geometries, self.fields, self.crs)
