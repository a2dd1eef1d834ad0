"""`qiemamba sample`."""

from pathlib import Path
from typing import Annotated

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import print_table


def sample(
    map: o.ClassMap,
    count: Annotated[int, o.option("N", "How many points to draw.")],
    out: Annotated[Path, o.option("PATH", "A .gpkg or a .csv, with a class column to fill in.")],
    seed: Annotated[int, o.option("N", "Another seed draws another sample.")] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw random points that, once filled in, give a map's accuracy and true areas."""
    points = qiemamba.sample(map, count, out, seed=seed, overwrite=overwrite)
    print_table(points.table())
    print(points.summary())
    print(f"Fill in the class column of {out} from the top, without looking at the map.")
    print("Then give it to `qiemamba evaluate` as --labels.")
