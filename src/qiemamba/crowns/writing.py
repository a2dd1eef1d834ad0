"""An inventory as a GeoPackage, with one polygon for each crown."""

from contextlib import closing
from pathlib import Path

import numpy as np

from qiemamba.crowns.inventory import Inventory, Stand
from qiemamba.crowns.tally import Trees
from qiemamba.formats.columns import write_layer
from qiemamba.guard import writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.batches import in_batches
from qiemamba.mapping.writing.styles import add_polygon_style

NULLABLE_CODES = np.dtype(object, metadata={"declared": "int64"})


def write_crowns(inventory: Inventory, partial: Path, path: Path) -> Trees:
    """Write to `partial`, which is to take the name `path`."""
    namer, crs = inventory.namer, inventory.canopy.tiles[0].grid.crs
    classes = namer.job.classes if namer else None
    count, area_m2, mapped = 0, 0.0, np.zeros(len(classes or ()), int)
    with closing(inventory.stands()) as stands:
        for index, parts in enumerate(in_batches(stands)):
            batch = Stand.joined(parts)
            fields = _fields(batch, classes)
            with writing(path, RuntimeError):
                write_layer(partial, path.stem, batch.polygons, fields, crs, "Polygon", index > 0)
            count += len(batch.polygons)
            area_m2 += float(batch.area_m2.sum())
            mapped += np.bincount(batch.kind[batch.kind >= 0], minlength=len(mapped))
    if classes:
        with writing(path, RuntimeError):
            add_polygon_style(partial, path.stem, classes)
    evidence = namer.evidence if namer else None
    return Trees(path, count, area_m2, inventory.min_height, classes, mapped, evidence)


def _fields(stand: Stand, classes: Classes | None) -> dict[str, np.ndarray]:
    fields = {"height_m": stand.height_m.round(2), "area_m2": stand.area_m2.round(3)}
    if classes:
        fields["class"] = np.array([*classes.names, None], object)[stand.kind]
        fields["class_code"] = np.array([*classes.codes, None], NULLABLE_CODES)[stand.kind]
        fields["confidence"] = stand.confidence.round(4)
    return fields
