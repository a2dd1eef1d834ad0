"""`qiemamba predict`."""

from pathlib import Path
from typing import Annotated, Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def mapping_options(
    mask: Annotated[
        str | None, o.option("LAYER", "Map only these polygons or nonzero pixels.")
    ] = None,
    offset: o.Offset = None,
    match: Annotated[
        str | None,
        o.option(
            "HOW",
            "Fit the cube to the model's flight: auto, none, or as in this earlier map.",
            o.SCENE,
        ),
    ] = None,
    min_height: o.MinHeight = None,
    confidence: Annotated[
        str | None,
        o.option("FILE.tif", "Write the mapped class's probability.", o.FURTHER_OUTPUTS),
    ] = None,
    sets: Annotated[
        str | None,
        o.option("FILE.tif", "Write 90% prediction sets.", o.FURTHER_OUTPUTS),
    ] = None,
    probabilities: Annotated[
        str | None,
        o.option("FILE.tif", "Write every class's probability.", o.FURTHER_OUTPUTS),
    ] = None,
    applicability: Annotated[
        str | None,
        o.option(
            "FILE.tif", "Write 1 where the ground is unlike that learned from.", o.FURTHER_OUTPUTS
        ),
    ] = None,
    interval: Annotated[
        str | None,
        o.option("FILE.tif", "Write a number's 90% interval, as two bands.", o.FURTHER_OUTPUTS),
    ] = None,
    polygons: Annotated[
        str | None,
        o.option("POLYGONS", "Crowns or parcels to give a class.", o.FURTHER_OUTPUTS),
    ] = None,
    polygons_out: Annotated[
        Path | None,
        o.option("FILE.gpkg", "The GeoPackage for --polygons.", o.FURTHER_OUTPUTS),
    ] = None,
    heights_out: Annotated[
        str | None,
        o.option("FILE.tif", "Write the height above ground.", o.FURTHER_OUTPUTS),
    ] = None,
    tile_size: o.TileSize = None,
) -> None:
    """What `Classifier.predict` takes."""


@o.with_options(o.scene_options, mapping_options, o.cluster_options, o.run_options)
def predict(
    run: o.Run,
    out: Annotated[str, o.option("MAP.tif", "A GeoTIFF or, for several cubes, a folder.")],
    network: o.Network = None,
    **options: Any,
) -> None:
    """Map a scene with a trained model."""
    classifier, scene = qiemamba.load(run, network), o.open_scene(options)
    show(classifier.predict(scene, out, **o.given(options)), f"Map: {out}")
