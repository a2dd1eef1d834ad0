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
    rows = []
    for name, model in listing.items():
        parameters = f"{model['parameters']:,}" if model["parameters"] else ""
        rows.append([name, parameters, str(model["window"] or ""), model["summary"]])
    o.print_table([["Model", "Parameters", "Window", ""], *rows], numbers=False)


with_study = o.with_options(
    o.scene_options, o.study_options, o.trial_options, o.cluster_options, o.run_options
)


@with_study
def compare(
    out: o.Folder,
    models: Annotated[
        str, Option(help="Names, or FILE.py:Class for your own, separated by commas.")
    ] = "qie,forest,svm",
    max_seconds: Annotated[float | None, Option(help="A time limit for each training.")] = None,
    **options: Any,
) -> None:
    """Train several models on the same splits and seeds, and say which is better.

    If --out holds the same study, the models that it lacks are added to it.
    """
    arguments = o.open_study(options)
    _show(qiemamba.compare(out=out, models=models, max_seconds=max_seconds, **arguments), out)


@with_study
def tune(out: o.Folder, model: o.Model = None, **options: Any) -> None:
    """Search qie's or qie-paper's settings one after another, on validation labels."""
    _show(qiemamba.tune(out=out, model=model, **o.open_study(options)), out)
    print(f"Train with: --config {out / 'config.toml'}")


@with_study
def reproduce(
    out: o.Folder,
    items: Annotated[
        list[str] | None, Argument(help="Such as table-2 or figure-17; all if none are named.")
    ] = None,
    model: o.Model = None,
    **options: Any,
) -> None:
    """Regenerate the paper's tables and figures, on a benchmark or on your own scene."""
    _show(qiemamba.reproduce(out=out, items=items or (), model=model, **o.open_study(options)), out)


def _show(results: Any, out: Path) -> None:
    for section in results.sections:
        print(section.title)
        o.print_table(section.cells())
    print(*(f"{name}: {results.facts[name]}" for name in ("Labels", "Split", "Seeds")), sep="\n")
    print(*filter(None, [*results.remarks, results.budget]), sep="\n")
    print(f"Report: {out / 'report.html'}")


COMMANDS = (compare, tune, reproduce, models)
