"""`qiemamba evaluate`."""

from pathlib import Path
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
    zone_field: Annotated[
        str | None, o.option("COLUMN", "The column that names the zones.")
    ] = None,
    report: Annotated[
        Path | None, o.option("FILE.html", "Write one page to send on, as .html.")
    ] = None,
    title: Annotated[str | None, o.option("TEXT", "The report's title.")] = None,
    author: Annotated[str | None, o.option("TEXT", "Who the report is from.")] = None,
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
