"""The commands that show how far a map and its model can be trusted."""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o


def sample(
    map: o.ClassMap,
    count: Annotated[int, Option(help="How many points to draw.")],
    out: Annotated[Path, Option(help="A .gpkg or a .csv, with a class column to fill in.")],
    seed: Annotated[int, Option(help="Another seed draws another sample.")] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw random points that, once filled in, give a map's accuracy and true areas."""
    points = qiemamba.sample(map, count, out, seed=seed, overwrite=overwrite)
    o.print_table(points.table())
    print(points.summary())
    print(f"Fill in the class column of {out} from the top, without looking at the map.")
    print("Then give it to `qiemamba evaluate` as --labels.")


def evaluate(
    map: o.ClassMap,
    labels: Annotated[
        o.Paths, Option(help="The reference: a filled-in sample, or any other labels.")
    ] = None,
    label_field: o.LabelField = None,
    probability_sample: Annotated[
        bool,
        Option("--probability-sample", help="The labels are a random sample, drawn elsewhere."),
    ] = False,
    zones: Annotated[str | None, Option(help="Give areas within these polygons too.")] = None,
    zone_field: Annotated[str | None, Option(help="The column that names the zones.")] = None,
    report: Annotated[Path | None, Option(help="Write one page to send on, as .html.")] = None,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
) -> None:
    """Give each class's area, and score a map against labels."""
    result = qiemamba.evaluate(
        map,
        o.one_or_more(labels),
        label_field=label_field,
        probability_sample=probability_sample,
        zones=zones,
        zone_field=zone_field,
        report=report,
        overwrite=overwrite,
    )
    if as_json:
        return o.print_json(result)
    for table in result.tables():
        o.print_table(table)
    if report:
        print(f"Wrote {report}.")
    print(*result.remarks(), result.headline(), sep="\n")


def method_options(
    label_field: o.LabelField = None,
    network: o.Network = None,
    groups: Annotated[int, Option(help="How many groups the bands are cut into.")] = 16,
    no_sources: Annotated[
        bool, Option("--no-sources", help="Skip the fits that tell whether each source helped.")
    ] = False,
    seed: Annotated[int | None, Option(help="By default, the run's.")] = None,
    offset: o.Offset = None,
) -> None:
    """What `explain` takes."""


@o.with_options(o.scene_options, method_options, o.run_options)
def explain(
    run: o.Run,
    labels: Annotated[list[str], Option(help="Those that the run learned from, or others.")],
    report: Annotated[
        Path | None, Option(help="The page of plots. By default in the run, unless with --json.")
    ] = None,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Say which wavelengths mattered, and whether each source helped."""
    if not (report or as_json):
        report = _usual_page(run, options["overwrite"])
    scene = o.open_scene(options)
    found = qiemamba.explain(run, scene, o.one_or_more(labels), report=report, **o.given(options))
    if as_json:
        return o.print_json(found.data)
    tables = (found.band_table(), True), (found.class_table(), False), (found.source_table(), True)
    for rows, numbers in tables:
        if len(rows) > 1:
            o.print_table(rows, numbers)
    print(found.headline(), *found.remarks(), f"Page: {report}", sep="\n")


def _usual_page(run: Path, overwrite: bool) -> Path:
    """An earlier explanation is kept, and the new one numbered."""
    folder = run if run.is_dir() else run.parent
    names = itertools.chain(["explain"], (f"explain-{n}" for n in itertools.count(2)))
    pages = (folder / f"{name}.html" for name in names)
    return next(page for page in pages if overwrite or not page.exists())
