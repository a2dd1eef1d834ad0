"""`qiemamba sample`."""

from pathlib import Path
from typing import Annotated

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def sample(
    map: o.MapOrCrowns,
    out: Annotated[
        Path, o.option("POINTS.gpkg|.csv", "A .gpkg or a .csv, with a class column to fill in.")
    ],
    count: Annotated[int | None, o.option("N", "How many points to draw.")] = None,
    margin: Annotated[
        float | None,
        o.option("SHARE", "Or draw enough for this margin of overall accuracy: 0.05 by default."),
    ] = None,
    zones: Annotated[str | None, o.option("LAYER", "Give each of these its own points.")] = None,
    zone_field: o.ZoneField = None,
    seed: Annotated[int, o.option("N", "Another seed draws another sample.", o.SELDOM)] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw random points that, once filled in, give a map's true areas or counts of trees."""
    points = qiemamba.sample(
        map,
        count,
        out,
        margin=margin,
        zones=zones,
        zone_field=zone_field,
        seed=seed,
        overwrite=overwrite,
    )
    show(points)
    print(f"Fill in the class column of {out} from the top, without looking at the map.")
    print("Then give it to `qiemamba evaluate` as --labels.")
