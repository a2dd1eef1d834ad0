"""`qiemamba reproduce`."""

from typing import Annotated, Any

from typer import Argument

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


@o.with_study
def reproduce(
    out: o.Folder,
    items: Annotated[
        list[str] | None, Argument(help="Such as table-2 or figure-17; all if none are named.")
    ] = None,
    model: o.Model = None,
    **options: Any,
) -> None:
    """Regenerate the paper's tables and figures, on a benchmark or on your own scene."""
    results = qiemamba.reproduce(out=out, items=items or (), model=model, **o.open_study(options))
    show(results, f"Report: {out / 'report.html'}")
