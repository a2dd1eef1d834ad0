"""`qiemamba trees`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def crown_options(
    min_height: Annotated[
        float | None,
        o.option("METRES", "No crown reaches lower. By default the run's, or else 2 m."),
    ] = None,
    cell_size: Annotated[
        float,
        o.option("METRES", "In metres. Larger suits wider crowns, and smaller narrower ones."),
    ] = 1.0,
    heights: o.Heights = None,
    offset: o.Offset = None,
    match: Annotated[
        str | None,
        o.option("HOW", "With a run: as in `predict`.", o.SCENE),
    ] = None,
    heights_out: Annotated[
        str | None,
        o.option("PATH", "Also write the canopy's height.", o.FURTHER_OUTPUTS),
    ] = None,
) -> None:
    """How crowns are found."""


@o.with_options(o.scene_options, crown_options, o.run_options)
def trees(
    out: Annotated[Path, o.option("PATH", "The GeoPackage of crowns.")],
    run: Annotated[Path | None, Argument(help="A run that gives each crown a class.")] = None,
    network: o.Network = None,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Outline each crown and, given a run, name its species and count the stems."""
    scene = o.open_scene(options)
    found = qiemamba.trees(scene, out, run=run, network=network, **o.given(options))
    show(found, f"Crowns: {out}", as_json=as_json)
