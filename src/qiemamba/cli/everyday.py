"""The commands that take files to a map."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o


@o.with_options(o.scene_options)
def inspect(
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    heights: o.Heights = None,
    picture: Annotated[Path | None, Option(help="Write a quick look to this PNG file.")] = None,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Show what is understood of the inputs, and every guess made."""
    scene, known = o.open_scene(options), o.one_or_more(labels)
    found = qiemamba.inspect(scene, known, label_field=label_field, heights=heights or "auto")
    if picture:
        found.save_picture(picture, overwrite=overwrite)
    if as_json:
        return o.print_json(found.data)
    for index, table in enumerate(found.tables()):
        o.print_table(table, numbers=index > 0)


@o.with_options(o.scene_options, o.study_options, o.run_options)
def train(
    out: Annotated[Path, Option(help="A folder for the model, its scores and its report.")],
    model: Annotated[
        str | None,
        Option(help="A name that `qiemamba models` lists, or FILE.py:Class for your own."),
    ] = None,
    start_from: Annotated[Path | None, Option("--from", help="Adapt this trained run.")] = None,
    network: o.Network = None,
    **options: Any,
) -> None:
    """Train a model, score it on held-out labels, and write its report."""
    from qiemamba.assessment.verdict import verdict

    arguments = o.open_study(options)
    arguments |= {"start_from": start_from, "network": network}
    metrics = qiemamba.train(out=out, model=model, **arguments).metrics
    if metrics["pixels"]:
        o.print_table(metrics.table())
        print(metrics.headline())
    print(*verdict(metrics), sep="\n")
    print(f"Report: {out / 'report.html'}" if out.is_dir() else f"Model: {out}")


def mapping_options(
    mask: Annotated[str | None, Option(help="Map only these polygons or nonzero pixels.")] = None,
    offset: o.Offset = None,
    match: Annotated[
        str | None,
        Option(help="Fit the cube to the model's flight: auto, none, or as in this earlier map."),
    ] = None,
    min_height: o.MinHeight = None,
    confidence: Annotated[str | None, Option(help="Write the mapped class's probability.")] = None,
    sets: Annotated[str | None, Option(help="Write 90% prediction sets.")] = None,
    probabilities: Annotated[str | None, Option(help="Write every class's probability.")] = None,
    applicability: Annotated[
        str | None, Option(help="Write 1 where the ground is unlike that learned from.")
    ] = None,
    polygons: Annotated[str | None, Option(help="Crowns or parcels to give a class.")] = None,
    polygons_out: Annotated[Path | None, Option(help="The GeoPackage for --polygons.")] = None,
    heights_out: Annotated[str | None, Option(help="Write the height above ground.")] = None,
    tile_size: Annotated[
        int | None, Option(help="The side of each piece of work. It cannot change the map.")
    ] = None,
) -> None:
    """What `Classifier.predict` takes."""


@o.with_options(o.scene_options, mapping_options, o.cluster_options, o.run_options)
def predict(
    run: o.Run,
    out: Annotated[str, Option(help="A GeoTIFF or, for several cubes, a folder.")],
    network: o.Network = None,
    **options: Any,
) -> None:
    """Map a scene with a trained model."""
    classifier, scene = qiemamba.load(run, network), o.open_scene(options)
    print(classifier.predict(scene, out, **o.given(options)).summary(), f"Map: {out}", sep="\n")


def export(
    run: o.Run,
    out: Annotated[Path, Option(help="The ONNX file.")],
    network: o.Network = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a trained model as ONNX, with its preprocessing inside."""
    print(f"Model: {qiemamba.load(run, network).export(out, overwrite=overwrite)}")
