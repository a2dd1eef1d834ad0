# The public names. `__init__.py` imports each from here on first use.

from .api.change import change as change
from .api.description import Description as Description
from .api.evaluate import evaluate as evaluate
from .api.explain import explain as explain
from .api.finish import finish as finish
from .api.inspect import inspect as inspect
from .api.label import label as label
from .api.sample import SamplePoints as SamplePoints
from .api.sample import sample as sample
from .api.sample_crowns import SampleCrowns as SampleCrowns
from .api.suggest import Suggestions as Suggestions
from .api.suggest import suggest as suggest
from .api.train import train as train
from .api.trees import trees as trees
from .assessment.amount_evaluation import AmountEvaluation as AmountEvaluation
from .assessment.evaluation import Evaluation as Evaluation
from .assessment.metrics import Metrics as Metrics
from .changes.change_map import Change as Change
from .classifier.classifier import Classifier as Classifier
from .classifier.classifier import load as load
from .classifier.configuration import Settings as Settings
from .crowns.check import CrownCheck as CrownCheck
from .crowns.tally import Trees as Trees
from .errors import Cancelled as Cancelled
from .errors import InputError as InputError
from .errors import OutputError as OutputError
from .errors import QiemambaError as QiemambaError
from .explaining.explanation import Explanation as Explanation
from .finishing.as_polygons import Polygons as Polygons
from .formats.source import Source as Source
from .mapping.maps import Map as Map
from .models.catalogue import list_models as list_models
from .progress import Watch as Watch
from .qgis_plugin.archive import qgis as qgis
from .report.sections import Results as Results
from .research.compare import compare as compare
from .research.datasets import Benchmark as Benchmark
from .research.datasets import benchmark as benchmark
from .research.reproduce import reproduce as reproduce
from .research.tune import tune as tune
from .rules.result import Result as Result
from .rules.result import Table as Table
from .scene.scene import Scene as Scene

__version__: str
