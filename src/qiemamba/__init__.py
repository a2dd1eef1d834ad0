"""Land-cover and tree-species maps from a hyperspectral image, LiDAR and some labels.

Names are imported on first use, so that the command starts without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiemamba.assessment.metrics import Metrics as Metrics
    from qiemamba.classifier import Classifier as Classifier
    from qiemamba.classifier import load as load
    from qiemamba.errors import QiemambaError as QiemambaError
    from qiemamba.evaluation import evaluate as evaluate
    from qiemamba.experiments.comparison import compare as compare
    from qiemamba.experiments.datasets import benchmark as benchmark
    from qiemamba.experiments.reproduction import reproduce as reproduce
    from qiemamba.experiments.search import tune as tune
    from qiemamba.inspection import inspect as inspect
    from qiemamba.mapping.maps import Map as Map
    from qiemamba.models.catalogue import list_models as list_models
    from qiemamba.scene.scene import Scene as Scene
    from qiemamba.scene.source import Source as Source
    from qiemamba.settings import Settings as Settings
    from qiemamba.workflow import train as train

__version__ = "0.2.0"

_HOMES = {
    "Classifier": "classifier",
    "Map": "mapping.maps",
    "Metrics": "assessment.metrics",
    "QiemambaError": "errors",
    "Scene": "scene.scene",
    "Settings": "settings",
    "Source": "scene.source",
    "benchmark": "experiments.datasets",
    "compare": "experiments.comparison",
    "evaluate": "evaluation",
    "inspect": "inspection",
    "list_models": "models.catalogue",
    "load": "classifier",
    "reproduce": "experiments.reproduction",
    "train": "workflow",
    "tune": "experiments.search",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qiemamba' has no attribute {name!r}")
    return getattr(import_module(f"qiemamba.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
