"""Delivering a finished map as a GeoPackage, with one polygon for each patch."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from qiemamba.finishing.finished import Finisher
from qiemamba.finishing.outlines import Outlines, outlines
from qiemamba.geo.shapes import placed
from qiemamba.guard import claim, finished
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.batches import write_in_batches
from qiemamba.rules.result import Result
from qiemamba.wording import counted


@dataclass(frozen=True, repr=False)
class Polygons(Result):
    """What `finish` returns for a GeoPackage."""

    path: Path
    classes: Classes
    count: int
    remarks: tuple[str, ...] = ()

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
    return Polygons(path, classes, count, finisher.remarks())


def _columns(classes: Classes, parts: list[Outlines]) -> dict[str, np.ndarray]:
    batch = Outlines.joined(parts)
    return {
        "class": np.array(classes.names, object)[batch.kinds],
        "class_code": np.array(classes.codes)[batch.kinds],
        "colour": np.array(classes.colours, object)[batch.kinds],
        "area_m2": batch.areas_m2,
    }


def _traced(finisher: Finisher, crs: str | None) -> Generator[Outlines]:
    for sheet in finisher.group_sheets():
        with closing(finisher.blocks(sheet)) as blocks:
            for traced in outlines(sheet.grid, blocks):
                yield traced._replace(polygons=placed(traced.polygons, sheet.grid, crs))
