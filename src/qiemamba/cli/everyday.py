"""The commands that take files to a map."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

import qiemamba
from qiemamba.cli import options as o
from qiemamba.errors import OutputError


def inspect(
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    picture: Annotated[Path | None, Option(help="Write a quick look to this PNG file.")] = None,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
) -> None:
    """Show what is understood of the inputs, and every guess made."""
    found = qiemamba.inspect(qiemamba.Scene.open(hsi, lidar), labels, label_field=label_field)
    if picture:
        found.save_picture(picture, overwrite=overwrite)
    if as_json:
        return o.print_json(found.data)
    for index, table in enumerate(found.tables()):
        o.print_table(table, numbers=index > 0)


def train(
    out: Annotated[Path, Option(help="A folder for the model, its scores and its report.")],
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    group_field: o.GroupField = None,
    test_labels: o.TestLabels = None,
    split: o.Split = None,
    train_fraction: o.TrainFraction = None,
    train_per_class: o.TrainPerClass = None,
    folds: o.Folds = None,
    model: o.Model = None,
    start_from: Annotated[Path | None, Option("--from", help="Adapt this trained run.")] = None,
    config: o.Config = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    heights: o.Heights = None,
    offset: o.Offset = None,
    benchmark: o.Benchmark = None,
    data: o.Data = None,
    official: o.Official = False,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model, score it on held-out labels, and write its report."""
    metrics = qiemamba.train(**o.study(locals())).metrics
    from qiemamba.assessment.verdict import verdict

    o.print_table(metrics.table())
    print(metrics.headline(), *verdict(metrics), f"Report: {out / 'report.html'}", sep="\n")


def predict(
    run: o.Run,
    out: Annotated[str, Option(help="A GeoTIFF or, for several cubes, a folder.")],
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    mask: Annotated[str | None, Option(help="Map only these polygons or nonzero pixels.")] = None,
    offset: o.Offset = None,
    confidence: Annotated[str | None, Option(help="Write the mapped class's probability.")] = None,
    sets: Annotated[str | None, Option(help="Write 90% prediction sets.")] = None,
    probabilities: Annotated[str | None, Option(help="Write every class's probability.")] = None,
    applicability: Annotated[str | None, Option(help="Write 1 where unlike training.")] = None,
    polygons: Annotated[str | None, Option(help="Crowns or parcels to give a class.")] = None,
    polygons_out: Annotated[Path | None, Option(help="The GeoPackage for --polygons.")] = None,
    overwrite: o.Overwrite = False,
    tile_size: Annotated[
        int | None, Option(help="Pixels a side. It cannot change the map.")
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
) -> None:
    """Map a scene with a trained model."""
    options = {name: value for name, value in locals().items() if value is not None}
    classifier = qiemamba.load(options.pop("run"))
    scene = qiemamba.Scene.open(options.pop("hsi", None), options.pop("lidar", None))
    print(classifier.predict(scene, **options).summary(), f"Map: {out}", sep="\n")


def export(
    run: o.Run,
    out: Annotated[Path, Option(help="The ONNX file.")],
    overwrite: o.Overwrite = False,
) -> None:
    """Write a trained model as ONNX, with its preprocessing inside."""
    print(f"Model: {qiemamba.load(run).export(out, overwrite=overwrite)}")


def demo_commands(out: str) -> Iterator[list[str]]:
    """Write the simulated scene, then announce and yield each command for the caller to run."""
    from qiemamba.api.demo import FILES, write_scene

    folder = Path(out)
    run, map_file, confidence = (
        str(folder / name) for name in ("run", "map.tif", "confidence.tif")
    )
    again = (folder / FILES[0]).exists()
    if not again and any(Path(path).exists() for path in (run, map_file, confidence)):
        raise OutputError(f"{folder} holds results that are not the demo's. Choose another --out.")
    hsi, lidar, labels = map(str, write_scene(folder))
    print(f"Wrote a simulated scene to {folder}. Its scores say nothing about real data.")
    scene = ["--hsi", hsi, "--lidar", lidar]
    for arguments in (
        ["train", *scene, "--labels", labels, "--label-field", "cover", "--out", run],
        ["predict", run, *scene, "--out", map_file, "--confidence", confidence],
    ):
        arguments += ["--overwrite"] * again
        print(f"\n$ qiemamba {shlex.join(arguments)}", flush=True)
        yield arguments
    print(f"\nThe data is simulated. Open {Path(run) / 'report.html'} in a browser.")


COMMANDS = (inspect, train, predict, export)
