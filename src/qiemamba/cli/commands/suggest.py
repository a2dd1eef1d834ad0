"""`qiemamba suggest`."""

from pathlib import Path
from typing import Annotated, Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


@o.with_options(o.scene_options, o.search_options)
def suggest(
    count: Annotated[int, o.option("N", "How many places to choose.")],
    out: Annotated[
        Path, o.option("PLACES.gpkg|.csv", "A .gpkg or a .csv, with a class column to fill in.")
    ],
    labels: o.Labels = None,
    seed: Annotated[int, o.option("N", "Another seed chooses other places.", o.SELDOM)] = 0,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Choose the places that are most worth labelling next."""
    scene, known = o.open_scene(options), o.one_or_more(labels)
    arguments = o.given(options | {"count": count, "seed": seed, "overwrite": overwrite})
    show(qiemamba.suggest(scene, known, out=out, **arguments))
    print(f"Fill in the class column of {out} from the top, in a GIS or with `qiemamba label`.")
    print("Then give it as --labels, alone or with earlier ones, to `suggest` or `train`.")
    print("They are not random, so they cannot tell a map's accuracy: `qiemamba sample` can.")
