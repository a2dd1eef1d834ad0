"""Delivering a finished map as a GeoPackage, with one polygon for each patch."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qiemamba.finishing.finished import Finisher
from qiemamba.finishing.outlines import PatchOutlines, outlines
from qiemamba.formats.vectors.frames import frame_of_geopackage
from qiemamba.geo.shapes import placed
from qiemamba.guard import claim, finished
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.batches import write_in_batches
from qiemamba.rules.result import Result
from qiemamba.wording import counted

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, repr=False)
class Polygons(Result):
    """What `finish` returns for a GeoPackage: its `path`, `classes` and `count` of polygons.

    >>> qiemamba.finish(mapped, "patches.gpkg", min_area=50).count > 0
    True
    """

    path: Path
    classes: Classes
    count: int
    _file: Path  # wherever the working folder is later
    remarks: tuple[str, ...] = ()

    def to_geopandas(self) -> "GeoDataFrame":
        """Return the file's polygons as a GeoDataFrame. It needs the extra `geopandas`.

        >>> list(qiemamba.finish(mapped, "patches.gpkg", min_area=50).to_geopandas())
        ['class', 'class_code', 'colour', 'area_m2', 'geometry']
        """
        return frame_of_geopackage(self._file)

    def summary(self) -> str:
        return "\n".join([f"Wrote {counted(self.count, 'polygon')}.", *self.remarks])

    def _data(self) -> dict[str, object]:
        classes = [{"code": code, "name": name} for code, name, _ in self.classes.legend]
        return {"path": str(self.path), "polygons": self.count, "classes": classes}


def write_polygons(finisher: Finisher, path: Path, overwrite: bool) -> Polygons:
    classes, crs = finisher.classes, finisher.layer.rasters[0].grid.crs
    with (
        claim([path], overwrite),
        finished(path) as file,
        closing(_traced(finisher, crs)) as traced,
    ):
        count = write_in_batches(file, path, traced, partial(_columns, classes), crs, classes)
        finisher.layer.check_unchanged()
    return Polygons(path, classes, count, path.absolute(), finisher.remarks())


def _columns(classes: Classes, parts: list[PatchOutlines]) -> dict[str, np.ndarray]:
    batch = PatchOutlines.joined(parts)
    return {
        "class": np.array(classes.names, object)[batch.kinds],
        "class_code": np.array(classes.codes)[batch.kinds],
        "colour": np.array(classes.colours, object)[batch.kinds],
        "area_m2": batch.areas_m2,
    }


def _traced(finisher: Finisher, crs: str | None) -> Generator[PatchOutlines]:
    for sheet in finisher.group_sheets():
        with closing(finisher.blocks(sheet)) as blocks:
            for traced in outlines(sheet.grid, blocks):
                yield traced._replace(polygons=placed(traced.polygons, sheet.grid, crs))
