"""The commands that check a map."""

from typing import Annotated

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o


def evaluate(
    map: Annotated[str, Argument(help=f"The class map: {o.FILES}.")],
    labels: Annotated[str, Option(help="The reference: a raster, polygons or points.")],
    label_field: o.LabelField = None,
    probability_sample: Annotated[
        bool, Option("--probability-sample", help="The labels are a random sample of the map.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Score a map against labels, and give each class's area."""
    metrics = qiemamba.evaluate(
        map, labels, label_field=label_field, probability_sample=probability_sample
    )
    if as_json:
        return o.print_json(metrics)
    o.print_table(metrics.table())
    if probability_sample:
        o.print_table(metrics.estimates_table())
    print(metrics.headline())


COMMANDS = (evaluate,)
