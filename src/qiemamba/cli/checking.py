"""The commands that check a map."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o

ClassMap = Annotated[str, Argument(help=f"The class map: {o.FILES}.")]


def sample(
    map: ClassMap,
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
    map: ClassMap,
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
