"""Delivering a finished map as a GeoPackage, with one polygon for each patch."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiemamba.finishing.finished import Finisher
from qiemamba.finishing.outlines import Outlines, outlines
from qiemamba.formats.columns import write_layer
from qiemamba.geo.shapes import placed
from qiemamba.guard import claim, finished, writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.batches import in_batches
from qiemamba.mapping.writing.styles import add_polygon_style
from qiemamba.wording import counted


@dataclass(frozen=True)
class Polygons:
    """What `finish` returns for a GeoPackage."""

    path: Path
    classes: Classes
    count: int
    remarks: tuple[str, ...] = ()

    def summary(self) -> str:
        return "\n".join([f"Wrote {counted(self.count, 'polygon')}.", *self.remarks])


def write_polygons(finisher: Finisher, path: Path, overwrite: bool) -> Polygons:
    classes, crs = finisher.classes, finisher.layer.rasters[0].grid.crs
    count = 0
    with claim([path], overwrite), finished(path) as file, writing(path, RuntimeError):
        for index, parts in enumerate(in_batches(_traced(finisher, crs))):
            batch = Outlines.joined(parts)
            fields = {
                "class": np.array(classes.names, object)[batch.kinds],
                "class_code": np.array(classes.codes)[batch.kinds],
                "colour": np.array(classes.colours, object)[batch.kinds],
                "area_m2": batch.areas_m2,
            }
            write_layer(file, path.stem, batch.polygons, fields, crs, "Polygon", append=index > 0)
            count += len(batch.polygons)
        add_polygon_style(file, path.stem, classes)
        finisher.layer.check_unchanged()
    return Polygons(path, classes, count, finisher.remarks())


def _traced(finisher: Finisher, crs: str | None) -> Iterator[Outlines]:
    for sheet in finisher.group_sheets():
        for traced in outlines(sheet.grid, finisher.blocks(sheet)):
            yield traced._replace(polygons=placed(traced.polygons, sheet.grid, crs))
