"""`qiemamba evaluate`."""

from typing import Annotated

from typer import Option

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def evaluate(
    map: o.MapOrCrowns,
    labels: Annotated[
        o.Paths,
        o.option("LAYER", "The reference: a filled-in sample, other labels, or measurements."),
    ] = None,
    label_field: o.LabelField = None,
    probability_sample: Annotated[
        bool,
        Option("--probability-sample", help="The labels are a random sample, drawn elsewhere."),
    ] = False,
    zones: Annotated[str | None, o.option("LAYER", "Give areas and accuracy in these too.")] = None,
    zone_field: o.ZoneField = None,
    report: o.Report = None,
    title: o.Title = None,
    author: o.Author = None,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
) -> None:
    """Give each class's area or a map's mean, and score it against labels."""
    result = qiemamba.evaluate(
        map,
        o.one_or_more(labels),
        label_field=label_field,
        probability_sample=probability_sample,
        zones=zones,
        zone_field=zone_field,
        report=report,
        title=title,
        author=author,
        overwrite=overwrite,
    )
    show(result, *([f"Report: {report}"] if report else []), as_json=as_json)
