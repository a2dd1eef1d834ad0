"""`qiemamba export`."""

from pathlib import Path
from typing import Annotated

import qiemamba
from qiemamba.cli import options as o


def export(
    run: o.Run,
    out: Annotated[Path, o.option("PATH", "The ONNX file.")],
    network: o.Network = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a trained model as ONNX, with its preprocessing inside."""
    print(f"Model: {qiemamba.load(run, network).export(out, overwrite=overwrite)}")
