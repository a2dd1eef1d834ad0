"""Options that several commands share, and turning them into the library's arguments."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Option

import qiemamba
from qiemamba.errors import InputError
from qiemamba.rules.given import options_given, refuse_unused

if TYPE_CHECKING:
    from qiemamba.scene.scene import Scene

Command = TypeVar("Command", bound=Callable[..., None])

# The panels of `--help`.
SCENE = "The scene"
HOLDING_OUT = "Holding labels out"
BENCHMARK = "A benchmark, in place of files"
FURTHER_OUTPUTS = "Further outputs"
WHERE = "Where it runs"
SELDOM = "Seldom needed"


def option(value: str, meaning: str, panel: str | None = None, min: int | None = None) -> Any:
    """An option that takes a value. `value` is the word that stands for it in `--help`.

    That word also tells the QGIS plugin what to ask for. `qgis_plugin/declarations.py` lists those
    of inputs, such as RASTER. An output's shows its formats, as in MAP.tif|.gpkg, or ends in a
    slash if it is a folder. In QGIS, the options of a `panel` go under Advanced.
    """
    return Option(metavar=value, help=meaning, rich_help_panel=panel, min=min)


FILES = "a file, a folder or a quoted glob"
Paths = list[str] | None  # an option that may be repeated
Hsi = Annotated[
    Paths,
    option("RASTER", f"The cube: {FILES}. It may be repeated.", SCENE),
]
Lidar = Annotated[
    Paths,
    option("LIDAR", "LiDAR rasters or point clouds. It may be repeated.", SCENE),
]
Extra = Annotated[
    list[str] | None,
    option("NAME=RASTER", "A further raster, such as radar. It may be repeated.", SCENE),
]
MinHeight = Annotated[
    float | None,
    option("METRES", "Metres below which ground is left blank; 0 maps all of it."),
]
Labels = Annotated[Paths, option("LAYER", "Class rasters, polygons or points. It may be repeated.")]
LabelField = Annotated[str | None, option("COLUMNS", "The column of classes or of measurements.")]
GroupField = Annotated[
    str | None,
    option("COLUMN", "Keep features that share this column together.", HOLDING_OUT),
]
TestLabels = Annotated[
    Paths,
    option("LAYER", "Score on these, and never learn from them.", HOLDING_OUT),
]
Split = Annotated[
    str | None,
    option("KIND", "blocks (the default), random (the paper's) or none.", HOLDING_OUT),
]
TrainFraction = Annotated[
    float | None,
    option("SHARE", "Random split: each class's share to train on.", HOLDING_OUT),
]
TrainPerClass = Annotated[
    int | None,
    option("N", "Random split: pixels a class to train on.", HOLDING_OUT),
]
Folds = Annotated[
    int | None,
    option("N", "Spatial cross-validation with this many folds.", HOLDING_OUT),
]
Model = Annotated[str | None, option("NAME", "A name that `qiemamba models` lists.", SELDOM)]
Network = Annotated[
    str | None,
    option("FILE:CLASS", "The code of the run's network, if that is your own.", SELDOM),
]
Config = Annotated[
    str | None, option("CONFIG", "A TOML file of settings, or a preset of the paper.", SELDOM)
]
Epochs = Annotated[int | None, option("N", "Passes over the labels.", SELDOM, min=1)]
Seed = Annotated[int | None, option("N", "Seeds the split and the training.", SELDOM)]
Seeds = Annotated[int | None, option("N", "How many seeds each configuration runs with.", min=1)]
Heights = Annotated[
    str | None,
    option("KIND", "The LiDAR raster is: auto, above-ground or surface.", SCENE),
]
Offset = Annotated[
    str | None,
    option("SHIFT", "The LiDAR's shift: auto, none or ROWS,COLS.", SCENE),
]
Device = Annotated[str, option("NAME", "auto, cpu, cuda or cuda:N.", WHERE)]
Workers = Annotated[
    int | None,
    option("N", "Start this many Dask workers on this machine.", WHERE),
]
Scheduler = Annotated[
    str | None,
    option("ADDRESS", "Use the Dask cluster at this address.", WHERE),
]
TileSize = Annotated[
    int | None, option("PIXELS", "The side of each piece of work. It cannot change the map.", WHERE)
]
ZoneField = Annotated[str | None, option("COLUMN", "The column that names the zones.")]
Report = Annotated[Path | None, option("FILE.html", "Write one page to send on, as .html.")]
Title = Annotated[str | None, option("TEXT", "The report's title.")]
Author = Annotated[str | None, option("TEXT", "Who the report is from.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON.", rich_help_panel=SELDOM)]
Quick = Annotated[bool, Option("--quick", help="Cut every run short, and mark the output so.")]
Benchmark = Annotated[
    str | None,
    option("NAME", "houston2013, muufl, augsburg or trento.", BENCHMARK),
]
Data = Annotated[
    Path | None,
    option("FOLDER", "The folder that holds the benchmark's files.", BENCHMARK),
]
Official = Annotated[
    bool, Option("--official", help="Use the benchmark's own split.", rich_help_panel=BENCHMARK)
]
Folder = Annotated[Path, option("FOLDER/", "A folder for the results.")]
ClassMap = Annotated[str, typer.Argument(help=f"The class map: {FILES}.")]
MapOrCrowns = Annotated[
    str, typer.Argument(metavar="MAP|TREES", help=f"The map ({FILES}), or the crowns of `trees`.")
]
Run = Annotated[Path, typer.Argument(help="A run folder, or its model.safetensors.")]


def scene_options(hsi: Hsi = None, lidar: Lidar = None, extra: Extra = None) -> None:
    """What `open_scene` takes."""


def study_options(
    labels: Labels = None,
    label_field: LabelField = None,
    points: Annotated[
        str | None,
        option("KIND", "Labelled points are: auto, pixels, or stems of whole crowns.", SELDOM),
    ] = None,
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


def search_options(
    label_field: LabelField = None,
    mask: Annotated[
        str | None, option("LAYER", "Suggest only in these polygons or nonzero pixels.")
    ] = None,
    min_height: Annotated[
        float | None, option("METRES", "Suggest only ground this many metres tall.")
    ] = None,
    heights: Heights = None,
    offset: Offset = None,
) -> None:
    """What `suggest` and `label` take."""


def trial_options(
    seeds: Seeds = None,
    quick: Quick = False,
    target: Annotated[str | None, Option(hidden=True, help="Only classes: see `train`.")] = None,
) -> None:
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


with_study = with_options(scene_options, study_options, trial_options, cluster_options, run_options)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that the library's own defaults stand for the rest."""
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
    if not name:
        refuse_unused(options_given(data=folder, official=official), "there is no --benchmark")
    if official:
        test_labels = options_given(test_labels=options["test_labels"])
        refuse_unused(test_labels, "--official gives the test labels")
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
