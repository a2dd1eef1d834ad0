"""`qiemamba label`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o


@o.with_options(o.scene_options, o.search_options)
def label(
    labels: Annotated[
        str, o.option("GEOPACKAGE", "The GeoPackage to edit. It is made if it is not there.")
    ],
    backdrop: Annotated[
        str | None, o.option("RASTER", "Sharper imagery to look at, in any CRS. No model reads it.")
    ] = None,
    doubtful: Annotated[
        Path | None, o.option("RUN", "Go through the labels that this run doubts.")
    ] = None,
    port: Annotated[int | None, o.option("PORT", "By default, any that is free.", o.SELDOM)] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the address.", rich_help_panel=o.SELDOM)
    ] = False,
    out: Annotated[
        Path | None,
        o.option(
            "FOLDER/", "A folder for the page's runs. By default, beside the labels.", o.SELDOM
        ),
    ] = None,
    config: o.Config = None,
    **options: Any,
) -> None:
    """Label in a browser, with a draft map that follows each edit."""
    scene = o.open_scene(options)
    own = {"backdrop": backdrop, "doubtful": doubtful, "port": port, "out": out, "config": config}
    arguments = o.given(options | own)
    qiemamba.label(scene, labels, browser=not no_browser, **arguments)
