"""Points with an empty class column, for someone to fill in."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from qiemamba.formats.columns import write_layer
from qiemamba.formats.vectors.frames import frame_of
from qiemamba.geo.crs import crs_name
from qiemamba.guard import finished, write_text, writing
from qiemamba.labeller.geopackage import opened
from qiemamba.labels.classes import Classes
from qiemamba.report.page import csv_text
from qiemamba.rules.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, eq=False, repr=False)
class BlankPoints(Result):
    """What `sample` and `suggest` both return: pixel centres, in the order to visit them."""

    x: np.ndarray
    y: np.ndarray
    crs: str | None

    def __len__(self) -> int:
        return len(self.x)

    def to_geopandas(self) -> "GeoDataFrame":
        """Return the points with the file's columns. It needs the extra `geopandas`.

        Fill in `class`, keep the other columns, and give the frame as labels.

        >>> points = qiemamba.sample(mapped, 100).to_geopandas()
        >>> points["class"] = "Grass"  # what is truly there, point by point
        >>> qiemamba.evaluate(mapped, points).sample["answered"]
        100
        """
        return frame_of(shapely.points(self.x, self.y), self._columns(), self.crs)

    @abstractmethod
    def _columns(self) -> dict[str, np.ndarray]:
        """The columns to write: the points' numbers, then the empty `class`, then any others."""

    def _numbered(self, counter: str) -> dict[str, np.ndarray]:
        numbers = np.arange(1, len(self) + 1, dtype="int32")
        return {counter: numbers, "class": np.full(len(self), None)}

    def _data(self) -> dict[str, object]:
        return {"x": self.x.tolist(), "y": self.y.tolist(), "crs": _epsg(self.crs) or self.crs}


def _epsg(crs: str | None) -> str | None:
    return name if (name := crs_name(crs)).startswith("EPSG:") else None


def write_points(path: Path, points: BlankPoints, classes: Classes | None) -> None:
    """Write the points as a CSV file or a GeoPackage, which also lists `classes` for `label`."""
    x, y, crs, columns = points.x, points.y, points.crs, points._columns()
    if path.suffix.lower() == ".csv":
        counter, blank, *others = columns.items()
        codes = np.full(len(x), _epsg(crs))
        columns = dict([counter, ("x", x), ("y", y), blank, ("crs", codes), *others])
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return write_text(path, csv_text([list(columns), *map(list, rows)]))
    with writing(path, RuntimeError), finished(path) as partial:
        write_layer(partial, path.stem, shapely.points(x, y), columns, crs, "Point")
        if classes:
            with opened(partial, None, write=True) as table:
                table.set_legend(dict(zip(classes.names, classes.colours, strict=True)))
