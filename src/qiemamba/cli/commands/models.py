"""`qiemamba models`."""

from typing import Annotated

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import print_json
from qiemamba.rules.result import Table


def models(
    bands: Annotated[int, o.option("N", "Bands of the cube.")] = 144,
    lidar_bands: Annotated[int, o.option("N", "Bands of the LiDAR.")] = 1,
    classes: Annotated[int, o.option("N", "Classes.")] = 15,
    as_json: o.AsJson = False,
) -> None:
    """List the models, with their sizes for a scene of this shape."""
    listing = qiemamba.list_models(bands, lidar_bands, classes)
    if as_json:
        return print_json(listing)
    rows = []
    for name, model in listing.items():
        parameters = f"{model['parameters']:,}" if model["parameters"] else ""
        rows.append([name, parameters, str(model["window"] or ""), model["summary"]])
    print(Table([["Model", "Parameters", "Window", ""], *rows], numbers=False))
