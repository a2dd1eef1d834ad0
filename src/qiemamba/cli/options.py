"""Options that several commands share, and how results are printed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from qiemamba.errors import InputError

FILES = "a file, a folder or a quoted glob"
Hsi = Annotated[str | None, Option(help=f"The cube: {FILES}.")]
Lidar = Annotated[str | None, Option(help=f"LiDAR rasters or point clouds: {FILES}.")]
Labels = Annotated[str | None, Option(help="A raster of classes, or polygons or points.")]
LabelField = Annotated[str | None, Option(help="The column that holds the class.")]
GroupField = Annotated[str | None, Option(help="Keep features that share this column together.")]
TestLabels = Annotated[str | None, Option(help="Score on these, and never learn from them.")]
Split = Annotated[str | None, Option(help="blocks, random (the paper's) or none.")]
TrainFraction = Annotated[
    float | None, Option(help="Random split: each class's share to train on.")
]
TrainPerClass = Annotated[int | None, Option(help="Random split: pixels a class to train on.")]
Folds = Annotated[int | None, Option(help="Spatial cross-validation with this many folds.")]
Model = Annotated[str | None, Option(help="A name that `qiemamba models` lists.")]
Config = Annotated[str | None, Option(help="A TOML file of settings, or a preset of the paper.")]
Epochs = Annotated[int | None, Option(help="Passes over the labels.", min=1)]
Seed = Annotated[int | None, Option(help="Seeds the split and the training.")]
Seeds = Annotated[int | None, Option(help="How many seeds each configuration runs with.", min=1)]
Heights = Annotated[str | None, Option(help="The LiDAR raster is: auto, above-ground or surface.")]
Offset = Annotated[str | None, Option(help="The LiDAR's shift: auto, none or ROWS,COLS.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, Option(help="Start this many Dask workers on this machine.")]
Scheduler = Annotated[str | None, Option(help="Use the Dask cluster at this address.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON.")]
Quick = Annotated[bool, Option("--quick", help="Cut every run short, and mark the output so.")]
Benchmark = Annotated[str | None, Option(help="houston2013, muufl, augsburg or trento.")]
Data = Annotated[Path | None, Option(help="The folder that holds the benchmark's files.")]
Official = Annotated[bool, Option("--official", help="Use the benchmark's own split.")]
Folder = Annotated[Path, Option(help="A folder for the results.")]
Run = Annotated[Path, typer.Argument(help="A run folder, or its model.safetensors.")]


def study(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the library's arguments, with its files or benchmark opened."""
    import qiemamba

    options = {name: value for name, value in options.items() if value is not None}
    hsi, lidar = options.pop("hsi", None), options.pop("lidar", None)
    name, folder, official = (options.pop(key, None) for key in ("benchmark", "data", "official"))
    if bool(name) == ("labels" in options) or (name and (hsi or lidar)):
        raise InputError("Give --labels with --hsi, --lidar or both; or else give --benchmark.")
    if not name:
        return options | {"scene": qiemamba.Scene.open(hsi, lidar)}
    known = qiemamba.benchmark(name, folder)
    labels, test = (
        known.official_split() if official else (known.labels, options.get("test_labels"))
    )
    return options | {"scene": known.scene, "labels": labels, "test_labels": test}


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=1, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table, console = Table(box=SIMPLE_HEAD, pad_edge=False), Console()
    for index, name in enumerate(rows[0]):
        table.add_column(
            Text(name), justify="right" if index and numbers else "left", overflow="fold"
        )
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    (console if console.is_terminal else Console(width=160)).print(table)
