"""`qiemamba train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show
from qiemamba.wording import counted


@o.with_options(o.scene_options, o.study_options, o.run_options)
def train(
    out: Annotated[Path, o.option("RUN/", "A folder for the model, its scores and its report.")],
    target: Annotated[
        str | None,
        o.option("KIND", "Map classes (the default), their fractions, or a measured number."),
    ] = None,
    model: Annotated[
        str | None,
        o.option(
            "NAME", "A name that `qiemamba models` lists, or FILE.py:Class for your own.", o.SELDOM
        ),
    ] = None,
    window: Annotated[
        int | None,
        o.option("N", "The widest window: 15 pixels, 7, 3, or 1 for the pixel alone.", o.SELDOM),
    ] = None,
    start_from: Annotated[
        Path | None,
        Option("--from", help="Adapt this trained run.", metavar="RUN", rich_help_panel=o.SELDOM),
    ] = None,
    network: o.Network = None,
    **options: Any,
) -> None:
    """Train a model, score it on held-out labels, and write its report."""
    arguments = o.open_study(options)
    arguments |= {"start_from": start_from, "network": network, "target": target, "window": window}
    metrics = qiemamba.train(out=out, model=model, **arguments).metrics
    show(metrics)
    if metrics["doubtful"] and out.is_dir():
        print(*_of_doubtful_labels(metrics["doubtful"], out), sep="\n")
    print(f"Report: {out / 'report.html'}" if out.is_dir() else f"Model: {out}")


def _of_doubtful_labels(counts: dict[str, int], run: Path) -> list[str]:
    advice = f" To go through them, run `qiemamba label` with --doubtful {run}."
    return [
        f"Worth checking: {counts['worth_checking']:,} of {counted(counts['labels'], 'label')}, "
        f"which come first in {run / 'doubtful.gpkg'}.{advice if counts['worth_checking'] else ''}",
        "That file holds the labels' places, so share only the model and the report.",
    ]
