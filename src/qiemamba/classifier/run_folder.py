"""The files of a run folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from qiemamba.errors import OutputError
from qiemamba.guard import claim

MODEL_FILE = "model.safetensors"
CONFIG_FILE, METRICS_FILE, REPORT_FILE = "config.toml", "metrics.json", "report.html"
DOUBTFUL_FILE = "doubtful.gpkg"


def model_file(run: Path) -> Path:
    """A path that ends in .safetensors stands for a model alone."""
    return run if run.suffix == ".safetensors" else run / MODEL_FILE


def claim_run(run: Path, overwrite: bool = False) -> AbstractContextManager[None]:
    model = model_file(run)
    if model.exists() and not overwrite:
        raise OutputError(
            f"{run} already holds a model. Choose another --out, or replace it with --overwrite."
        )
    others = [] if run == model else [CONFIG_FILE, METRICS_FILE, REPORT_FILE, DOUBTFUL_FILE]
    return claim([model, *(run / name for name in others)], overwrite)
