"""Writing points with an empty class column, for someone to fill in."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from qiemamba.formats.columns import write_layer
from qiemamba.geo.crs import crs_name
from qiemamba.guard import finished, write_text, writing
from qiemamba.labeller.geopackage import opened
from qiemamba.labels.classes import Classes
from qiemamba.report.page import csv_text


def write_points(
    path: Path,
    x: np.ndarray,
    y: np.ndarray,
    crs: str | None,
    fields: Mapping[str, np.ndarray],
    classes: Classes | None = None,
) -> None:
    """The first of `fields` numbers the points. `classes` are those that `label` will offer."""
    (counter, numbers), *others = fields.items()
    blank = np.full(len(x), None)
    if path.suffix.lower() == ".csv":
        code = crs_name(crs) if crs_name(crs).startswith("EPSG:") else None
        columns = {counter: numbers, "x": x, "y": y, "class": blank, "crs": np.full(len(x), code)}
        columns |= others
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return write_text(path, csv_text([list(columns), *map(list, rows)]))
    with writing(path, RuntimeError), finished(path) as partial:
        columns = {counter: numbers, "class": blank, **dict(others)}
        write_layer(partial, path.stem, shapely.points(x, y), columns, crs, "Point")
        if classes:
            with opened(partial, None, write=True) as table:
                table.set_legend(dict(zip(classes.names, classes.colours, strict=True)))
