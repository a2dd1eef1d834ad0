"""What training leaves: the parts that are saved, exported and mapped with."""

import pickle
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle
import numpy as np

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.calibration import Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.regression import PredictionInterval
from qiemamba.cache import digest
from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.weights import Weights
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.targets import AmountTarget, ClassTarget, MapTarget
from qiemamba.rules.declared import leave_out
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.offset import KeptOffset
from qiemamba.scene.sensor import Sensor

if TYPE_CHECKING:
    from qiemamba.classifier.doubtful import DoubtfulLabels
    from qiemamba.models.base import Model
    from qiemamba.models.prepare import Preparation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trained:
    """A trained model, and how it reads a scene. `Classifier` adds what users call."""

    settings: Settings
    classes: Classes
    sensor: Sensor
    weights: Weights
    amounts: AmountTarget | None = None  # what it maps, if that is not classes
    calibration: Calibration | None = None
    interval: PredictionInterval | None = None  # of a number
    applicability: Applicability | None = None
    metrics: Metrics | AmountScores = field(default_factory=Metrics)
    min_height: float = 0.0  # by default, lower ground is left without a class
    offset: KeptOffset | None = None
    reference: FlightSample | None = None  # spectra of its flight, to match others to
    learned_on: str | None = None  # the `Footprint` of its labels as text, if that is known
    report: Callable[[], str] | None = None  # makes the HTML page
    list_doubtful: Callable[[], "DoubtfulLabels | None"] | None = None
    path: Path | None = None  # where it was loaded from

    @property
    def preparation(self) -> "Preparation":
        return self.weights.modules.preparation

    @property
    def model(self) -> "Model":
        return self.weights.modules.model

    @property
    def radius(self) -> int:
        return (self.weights.traced or self.model).radius

    @property
    def patchwise(self) -> bool:
        return (self.weights.traced or self.model).patchwise

    @property
    def target(self) -> MapTarget:
        return self.amounts or ClassTarget(self.classes)

    @cached_property
    def key(self) -> str:
        """Differs between any two that could map differently."""
        described = self.settings, self.target, self.sensor, self.calibration or self.interval
        arrays = [array.tobytes() for _, array in sorted(self.arrays.items())]
        estimator = b"" if self.weights.is_network else cloudpickle.dumps(self.model)
        return digest(*described, *arrays, estimator)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, and what it keeps of its training ground, by their names in a model file."""
        arrays = dict(self.weights.arrays)
        of_ground = {"applicability": self.applicability, "reference": self.reference}
        for part, kept in of_ground.items():
            values = asdict(kept) if kept else {}
            arrays |= {f"{part}.{name}": np.array(each, order="C") for name, each in values.items()}
        return arrays

    def require_network(self) -> None:
        if not self.weights.is_network:
            raise not_savable(self.settings.model)

    def __getstate__(self) -> bytes:
        """Pickled with cloudpickle, because a user's model may hold a lambda or a local class.

        Like a model file, a pickle holds no label's place.
        """
        shared = {"key": self.key, "report": self._finished_report(), "list_doubtful": None}
        return cloudpickle.dumps(vars(self) | shared)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def _finished_report(self) -> Callable[[], str] | None:
        """The report, rendered now, so that a pickle need not hold the scene and the labels."""
        try:
            return self.report and partial(str, self.report())
        except InputError as error:
            leave_out("the report, whose scene cannot be read", [str(error).rstrip(".")])
            return None


def not_savable(model: str) -> InputError:
    return InputError(
        f"{model} cannot be saved, because a model file holds no code. "
        "Use it in `compare`, or train one of the networks that `models` lists. In Python, train "
        "it without `out`, and pickle the classifier."
    )
