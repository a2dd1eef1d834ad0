"""Options that several commands share, and how results are printed."""

import json
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Option

import qiemamba
from qiemamba.errors import InputError

if TYPE_CHECKING:
    from qiemamba.scene.scene import Scene

Command = TypeVar("Command", bound=Callable[..., None])

FILES = "a file, a folder or a quoted glob"
Paths = list[str] | None  # an option that may be repeated
Hsi = Annotated[Paths, Option(help=f"The cube: {FILES}. It may be repeated.")]
Lidar = Annotated[Paths, Option(help="LiDAR rasters or point clouds. It may be repeated.")]
Extra = Annotated[
    list[str] | None,
    Option(metavar="NAME=PATH", help="A further raster, such as radar. It may be repeated."),
]
MinHeight = Annotated[
    float | None, Option(help="Metres below which ground is left blank; 0 maps all of it.")
]
Labels = Annotated[Paths, Option(help="Class rasters, polygons or points. It may be repeated.")]
LabelField = Annotated[str | None, Option(help="The column that holds the class.")]
GroupField = Annotated[str | None, Option(help="Keep features that share this column together.")]
TestLabels = Annotated[Paths, Option(help="Score on these, and never learn from them.")]
Split = Annotated[str | None, Option(help="blocks (the default), random (the paper's) or none.")]
TrainFraction = Annotated[
    float | None, Option(help="Random split: each class's share to train on.")
]
TrainPerClass = Annotated[int | None, Option(help="Random split: pixels a class to train on.")]
Folds = Annotated[int | None, Option(help="Spatial cross-validation with this many folds.")]
Model = Annotated[str | None, Option(help="A name that `qiemamba models` lists.")]
Network = Annotated[
    str | None,
    Option(metavar="FILE:CLASS", help="The code of the run's network, if that is your own."),
]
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
ClassMap = Annotated[str, typer.Argument(help=f"The class map: {FILES}.")]
Run = Annotated[Path, typer.Argument(help="A run folder, or its model.safetensors.")]


def scene_options(hsi: Hsi = None, lidar: Lidar = None, extra: Extra = None) -> None:
    """What `open_scene` takes."""


def study_options(
    labels: Labels = None,
    label_field: LabelField = None,
    group_field: GroupField = None,
    test_labels: TestLabels = None,
    benchmark: Benchmark = None,
    data: Data = None,
    official: Official = False,
    split: Split = None,
    train_fraction: TrainFraction = None,
    train_per_class: TrainPerClass = None,
    folds: Folds = None,
    config: Config = None,
    epochs: Epochs = None,
    seed: Seed = None,
    heights: Heights = None,
    offset: Offset = None,
    min_height: MinHeight = None,
) -> None:
    """What every command that trains takes. With the scene's, `open_study` turns them to use."""


def trial_options(seeds: Seeds = None, quick: Quick = False) -> None:
    """What every command that trains many times takes."""


def cluster_options(workers: Workers = None, scheduler: Scheduler = None) -> None:
    """Where work is spread."""


def run_options(device: Device = "auto", overwrite: Overwrite = False) -> None:
    """What every command that runs a model and writes files takes."""


def with_options(*groups: Callable[..., None]) -> Callable[[Command], Command]:
    """Give a command the groups' options as well as its own. It receives them as `**options`."""

    def decorate(command: Command) -> Command:
        functions: list[Callable[..., None]] = [command, *groups]
        parameters = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for function in functions
            for parameter in signature(function).parameters.values()
            if parameter.kind is not Parameter.VAR_KEYWORD
        ]
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user set, so that the library's own defaults stand for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def one_or_more(paths: Paths) -> str | Paths:
    """A repeatable option as the library takes it: a lone path is not a list."""
    return paths[0] if paths and len(paths) == 1 else paths or None


def open_scene(options: dict[str, Any]) -> "Scene":
    """Take the scene's options out of `options`, and open it."""
    extra = _named(options.pop("extra") or [])
    hsi, lidar = one_or_more(options.pop("hsi")), one_or_more(options.pop("lidar"))
    return qiemamba.Scene.open(hsi, lidar, extra)


def open_study(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the library's arguments, with its files or benchmark opened."""
    name, folder, official = (options.pop(key) for key in ("benchmark", "data", "official"))
    has_files = any(options[key] for key in ("labels", "hsi", "lidar"))
    if (name and has_files) or not (name or options["labels"]):
        raise InputError("Give --labels with --hsi, --lidar or both; or else give --benchmark.")
    options |= {key: one_or_more(options[key]) for key in ("labels", "test_labels")}
    if name:
        known = qiemamba.benchmark(name, folder)
        options |= {key: [source] for key, source in known.scene.sources.items()}
        options["labels"] = known.labels
        if official:
            options["labels"], options["test_labels"] = known.official_split()
    scene = open_scene(options)
    return given(options) | {"scene": scene}


def _named(pairs: Sequence[str]) -> dict[str, str]:
    paths = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not path or name in paths:
            raise InputError(
                "Write --extra NAME=PATH, as in --extra radar=sar.tif, with each name once."
            )
        paths[name] = path
    return paths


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
