"""`qiemamba compare`."""

from typing import Annotated, Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


@o.with_study
def compare(
    out: o.Folder,
    models: Annotated[
        str,
        o.option("MODELS", "Names, or FILE.py:Class for your own, separated by commas."),
    ] = "qie,forest,svm",
    max_seconds: Annotated[
        float | None, o.option("SECONDS", "A time limit for each training.")
    ] = None,
    **options: Any,
) -> None:
    """Train several models on the same splits and seeds, and say which is better.

    If --out holds the same study, the models that it lacks are added to it.
    """
    arguments = o.open_study(options)
    results = qiemamba.compare(out=out, models=models, max_seconds=max_seconds, **arguments)
    show(results, f"Report: {out / 'report.html'}")
