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
        o.option("FILE.tif", "Also write the canopy's height.", o.FURTHER_OUTPUTS),
    ] = None,
) -> None:
    """How crowns are found."""


def inventory_options(
    zones: Annotated[
        str | None, o.option("LAYER", "Plots or stands: give each one's stems, cover and heights.")
    ] = None,
    zone_field: o.ZoneField = None,
    labels: Annotated[
        o.Paths, o.option("LAYER", "Field stems or crowns, to learn --estimate from.")
    ] = None,
    estimate: Annotated[
        list[str] | None,
        o.option("COLUMN", "Their measurement to give every tree. It may be repeated."),
    ] = None,
    report: o.Report = None,
    title: o.Title = None,
    author: o.Author = None,
) -> None:
    """What is said of them."""


@o.with_options(o.scene_options, inventory_options, crown_options, o.run_options)
def trees(
    out: Annotated[Path, o.option("TREES.gpkg", "The GeoPackage of crowns, tops and zones.")],
    run: Annotated[Path | None, Argument(help="A run that gives each crown a class.")] = None,
    network: o.Network = None,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Outline and measure each tree, and count the stems by species and by stand."""
    scene = o.open_scene(options)
    options["labels"] = o.one_or_more(options["labels"])
    found = qiemamba.trees(scene, out, run=run, network=network, **o.given(options))
    page = [f"Report: {options['report']}"] if options["report"] else []
    show(found, f"Crowns: {out}", *page, as_json=as_json)
