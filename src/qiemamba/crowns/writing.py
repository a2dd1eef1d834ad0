"""An inventory as a GeoPackage, with one polygon for each crown."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qiemamba.crowns.inventory import Inventory, Stand
from qiemamba.crowns.tally import Trees
from qiemamba.labels.classes import Classes
from qiemamba.lidar.height_kind import TALLEST_M
from qiemamba.mapping.writing.batches import write_in_batches
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted

MOST_TOO_TALL = 0.05  # of the canopy
NULLABLE_CODES = np.dtype(object, metadata={"declared": "int64"})


def crowns_in_memory(inventory: Inventory) -> Trees:
    """They are held as a GeoPackage's content, so that they are the same as a file's."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "crowns.gpkg")
        found = write_crowns(inventory, file, file)
        return replace(found, path=None, _file=file.read_bytes())


def write_crowns(inventory: Inventory, partial: Path, path: Path) -> Trees:
    """Write to `partial`, which is to take the name `path`."""
    namer, crs = inventory.namer, inventory.canopy.tiles[0].grid.crs
    classes = namer.job.classes if namer else None
    areas_m2, mapped = [], np.zeros(len(classes or ()), int)

    def counted_columns(parts: list[Stand]) -> dict[str, np.ndarray]:
        batch = Stand.joined(parts)
        areas_m2.append(float(batch.area_m2.sum()))
        mapped[:] += np.bincount(batch.kind[batch.kind >= 0], minlength=len(mapped))
        return _fields(batch, classes)

    with closing(inventory.stands()) as stands:
        count = write_in_batches(partial, path, stands, counted_columns, crs, classes)
    _check_plausible(inventory, count)
    evidence = namer.evidence if namer else None
    area_m2, lowest = sum(areas_m2), inventory.min_height
    return Trees(path, count, area_m2, lowest, classes, mapped, evidence, path.absolute())


def _check_plausible(inventory: Inventory, count: int) -> None:
    """A few towers are left out. More, or no tree at all, mean that the heights are misread."""
    name = inventory.canopy.lidar.layer.rasters[0].name
    too_tall, canopy = np.reshape(inventory.cell_counts, (-1, 2)).sum(axis=0)
    if too_tall > MOST_TOO_TALL * canopy:
        raise implausible(
            f"{too_tall / canopy:.0%} of the canopy in {name} is {TALLEST_M} m or taller, which no "
            "tree is.",
            "its heights are not in metres, or are elevations, or include cloud",
            "Add #z-unit= or #dtm= to its name, or check --heights.",
        )
    if not count:
        raise implausible(
            f"{name} has no tree of {inventory.min_height:g} m or more.",
            "it is a ground model, or its heights are scaled, or --min-height is too high",
            "Give a canopy model, a surface model or all the points.",
        )
    if too_tall:
        leave_out(f"what is {TALLEST_M} m or taller, as no tree is", [counted(too_tall, "cell")])


def _fields(stand: Stand, classes: Classes | None) -> dict[str, np.ndarray]:
    fields = {"height_m": stand.height_m.round(2), "area_m2": stand.area_m2.round(3)}
    if classes:
        fields["class"] = np.array([*classes.names, None], object)[stand.kind]
        fields["class_code"] = np.array([*classes.codes, None], NULLABLE_CODES)[stand.kind]
        fields["confidence"] = stand.confidence.round(4)
    return fields
