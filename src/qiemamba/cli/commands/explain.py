"""`qiemamba explain`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def method_options(
    label_field: o.LabelField = None,
    network: o.Network = None,
    groups: Annotated[int, o.option("N", "How many groups the bands are cut into.", o.SELDOM)] = 16,
    no_sources: Annotated[
        bool, Option("--no-sources", help="Skip the fits that tell whether each source helped.")
    ] = False,
    seed: Annotated[int | None, o.option("N", "By default, the run's.", o.SELDOM)] = None,
    offset: o.Offset = None,
) -> None:
    """What `explain` takes."""


@o.with_options(o.scene_options, method_options, o.run_options)
def explain(
    run: o.Run,
    labels: Annotated[list[str], o.option("LAYER", "Those that the run learned from, or others.")],
    report: Annotated[
        Path | None,
        o.option("FILE.html", "The page of plots. By default in the run, unless with --json."),
    ] = None,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Say which wavelengths mattered, and whether each source helped."""
    if not (report or as_json):
        report = _usual_page(run, options["overwrite"])
    scene = o.open_scene(options)
    known = o.one_or_more(labels) or labels
    found = qiemamba.explain(run, scene, known, report=report, **o.given(options))
    show(found, f"Page: {report}", as_json=as_json)


def _usual_page(run: Path, overwrite: bool) -> Path:
    """An earlier explanation is kept, and the new one numbered."""
    folder = run if run.is_dir() else run.parent
    names = itertools.chain(["explain"], (f"explain-{n}" for n in itertools.count(2)))
    pages = (folder / f"{name}.html" for name in names)
    return next(page for page in pages if overwrite or not page.exists())
