"""`qiemamba tune`."""

from typing import Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


@o.with_study
def tune(out: o.Folder, model: o.Model = None, **options: Any) -> None:
    """Search qie's or qie-paper's settings one after another, on validation labels."""
    results = qiemamba.tune(out=out, model=model, **o.open_study(options))
    show(results, f"Report: {out / 'report.html'}", f"Train with: --config {out / 'config.toml'}")
