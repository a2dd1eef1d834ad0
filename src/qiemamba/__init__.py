"""Land-cover and tree-species maps from a hyperspectral image, LiDAR and some labels.

Names are imported on first use, so that the command starts without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiemamba.api.evaluate import evaluate as evaluate
    from qiemamba.api.explain import explain as explain
    from qiemamba.api.finish import finish as finish
    from qiemamba.api.inspect import inspect as inspect
    from qiemamba.api.label import label as label
    from qiemamba.api.sample import sample as sample
    from qiemamba.api.suggest import suggest as suggest
    from qiemamba.api.train import train as train
    from qiemamba.api.trees import trees as trees
    from qiemamba.assessment.metrics import Metrics as Metrics
    from qiemamba.classifier.classifier import Classifier as Classifier
    from qiemamba.classifier.classifier import load as load
    from qiemamba.classifier.configuration import Settings as Settings
    from qiemamba.errors import Cancelled as Cancelled
    from qiemamba.errors import QiemambaError as QiemambaError
    from qiemamba.formats.source import Source as Source
    from qiemamba.mapping.maps import Map as Map
    from qiemamba.models.catalogue import list_models as list_models
    from qiemamba.progress import Watch as Watch
    from qiemamba.research.compare import compare as compare
    from qiemamba.research.datasets import benchmark as benchmark
    from qiemamba.research.reproduce import reproduce as reproduce
    from qiemamba.research.tune import tune as tune
    from qiemamba.scene.scene import Scene as Scene

__version__ = "0.3.0"

_HOMES = {
    "Cancelled": "errors",
    "Classifier": "classifier.classifier",
    "Map": "mapping.maps",
    "Metrics": "assessment.metrics",
    "QiemambaError": "errors",
    "Scene": "scene.scene",
    "Settings": "classifier.configuration",
    "Source": "formats.source",
    "Watch": "progress",
    "benchmark": "research.datasets",
    "compare": "research.compare",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "inspect": "api.inspect",
    "list_models": "models.catalogue",
    "load": "classifier.classifier",
    "reproduce": "research.reproduce",
    "train": "api.train",
    "finish": "api.finish",
    "label": "api.label",
    "sample": "api.sample",
    "suggest": "api.suggest",
    "trees": "api.trees",
    "tune": "research.tune",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qiemamba' has no attribute {name!r}")
    return getattr(import_module(f"qiemamba.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
