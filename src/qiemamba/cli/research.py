"""The commands that compare models and reproduce the paper."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o


def models(
    bands: Annotated[int, Option(help="Bands of the cube.")] = 144,
    lidar_bands: Annotated[int, Option(help="Bands of the LiDAR.")] = 1,
    classes: Annotated[int, Option(help="Classes.")] = 15,
    as_json: o.AsJson = False,
) -> None:
    """List the models, with their sizes for a scene of this shape."""
    listing = qiemamba.list_models(bands, lidar_bands, classes)
    if as_json:
        return o.print_json(listing)
    rows = [
        [
            name,
            f"{m['parameters']:,}" if m["parameters"] else "",
            str(m["window"] or ""),
            m["summary"],
        ]
        for name, m in listing.items()
    ]
    o.print_table([["Model", "Parameters", "Window", ""], *rows], numbers=False)


def compare(
    out: o.Folder,
    models: Annotated[
        str, Option(help="Names, or package.module:Class for your own, separated by commas.")
    ] = "qie,forest,svm",
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    group_field: o.GroupField = None,
    test_labels: o.TestLabels = None,
    benchmark: o.Benchmark = None,
    data: o.Data = None,
    official: o.Official = False,
    split: o.Split = None,
    train_fraction: o.TrainFraction = None,
    train_per_class: o.TrainPerClass = None,
    folds: o.Folds = None,
    config: o.Config = None,
    epochs: o.Epochs = None,
    max_seconds: Annotated[float | None, Option(help="A time limit for each training.")] = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    quick: o.Quick = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Train several models on the same splits and seeds, and say which is better."""
    _show(qiemamba.compare(**o.study(locals())), out)


def tune(
    out: o.Folder,
    model: o.Model = None,
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    group_field: o.GroupField = None,
    benchmark: o.Benchmark = None,
    data: o.Data = None,
    official: o.Official = False,
    split: o.Split = None,
    train_fraction: o.TrainFraction = None,
    folds: o.Folds = None,
    config: o.Config = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    quick: o.Quick = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Search qie's or qie-paper's settings one after another, on validation labels."""
    _show(qiemamba.tune(**o.study(locals())), out)
    print(f"Train with: --config {out / 'config.toml'}")


def reproduce(
    out: o.Folder,
    items: Annotated[
        list[str] | None, Argument(help="Such as table-2 or figure-17; all if none are named.")
    ] = None,
    hsi: o.Hsi = None,
    lidar: o.Lidar = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    group_field: o.GroupField = None,
    benchmark: o.Benchmark = None,
    data: o.Data = None,
    split: o.Split = None,
    model: o.Model = None,
    config: o.Config = None,
    epochs: o.Epochs = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    quick: o.Quick = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Regenerate the paper's tables and figures, on a benchmark or on your own scene."""
    _show(qiemamba.reproduce(**o.study(locals())), out)


def _show(results: Any, out: Path) -> None:
    for section in results.sections:
        print(section.title)
        o.print_table(section.cells())
    print(*filter(None, [*results.remarks, results.budget]), sep="\n")
    print(f"Report: {out / 'report.html'}")


COMMANDS = (models, compare, tune, reproduce)
