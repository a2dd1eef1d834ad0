"""`qiemamba tune`."""

from typing import Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import print_study


@o.with_study
def tune(out: o.Folder, model: o.Model = None, **options: Any) -> None:
    """Search qie's or qie-paper's settings one after another, on validation labels."""
    print_study(qiemamba.tune(out=out, model=model, **o.open_study(options)), out)
    print(f"Train with: --config {out / 'config.toml'}")
