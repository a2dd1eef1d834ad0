"""One training and its score, in a form that can be sent to a worker and kept on disk."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.metrics import SUMMARY, Metrics
from qiemamba.cache import digest
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.predictor import Predictor
from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.mapping.engine import Job
from qiemamba.mapping.preview_map import map_preview
from qiemamba.models.catalogue import declaration_for
from qiemamba.models.declaration import Declaration
from qiemamba.models.device import Seeded
from qiemamba.models.user import OwnModel
from qiemamba.research.probes import PROBES, DomainWatcher
from qiemamba.scene.preview import Preview
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.training.fitter import Fitter
from qiemamba.training.fitting.cropping import Cropping
from qiemamba.training.protocol.cross_validation import HeldOut

MOST_PROBED = 1000  # windows
SCORES = {"OA %": "OA SD", "AA %": "AA SD", "Kappa x100": "Kappa SD"}  # headings, as in SUMMARY
SCORE_HEADINGS = [heading for pair in SCORES.items() for heading in pair]

Draw = tuple[int, Split]  # a seed, and one of its splits


@dataclass(frozen=True)
class ModelSpec:
    """A built-in model, or a user's `own`, with its settings."""

    settings: Settings
    own: OwnModel | None = None

    @property
    def declared(self) -> Declaration:
        return declaration_for(self.settings.model, self.own)

    def seeded(self, seed: int) -> "ModelSpec":
        return replace(self, settings=replace(self.settings, seed=seed))


@dataclass(frozen=True, eq=False)
class Trial:
    """One training, scored on the split's test side."""

    spec: ModelSpec
    split: Split
    probe: str | None = None  # a name in PROBES, "domain" or "map"

    @property
    def settings(self) -> Settings:
        return self.spec.settings


@dataclass(frozen=True, eq=False)
class Outcome:
    trial: Trial
    found: dict[str, Any]

    @property
    def mapped(self) -> np.ndarray:
        """A class position for each test pixel."""
        return np.array(self.found["mapped"])

    @property
    def metrics(self) -> Metrics:
        return Metrics.of(self.trial.split.test.target, self.mapped, self.trial.split.test.classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkerState:
    """What every trial shares, and so what a worker is sent once."""

    sensors: dict[str, Sensor]  # by the setting `heights`
    views: dict[str, View]
    preview: Preview
    min_height: float
    device: str
    checkpoints: Path | None

    def fitter(self, spec: ModelSpec) -> Fitter:
        heights = spec.settings.heights
        return Fitter(
            view=self.views[heights],
            sensor=self.sensors[heights],
            settings=spec.settings,
            declared=spec.declared,
            device=self.device,
            checkpoints=self.checkpoints,
        )


def run_trial(worker_state: WorkerState, trial: Trial) -> dict[str, Any]:
    fitter, split = worker_state.fitter(trial.spec), trial.split
    watcher = DomainWatcher() if trial.probe == "domain" else None
    held = HeldOut.of(fitter, split, watcher)
    classifier, history = held.fitted
    found: dict[str, Any] = {
        "mapped": held.mapped.tolist(),
        "parameters": classifier.model.parameter_count(),
        "radius": classifier.model.radius,
        "history": vars(history),
    }
    if watcher:
        found["probe"] = watcher.curves
    elif trial.probe == "map":
        found |= _timed_map(worker_state, classifier, fitter.view)
    elif trial.probe:
        sample = split.test.evenly(MOST_PROBED)
        crops, _ = Cropping(fitter.view, sample, 1, classifier.model.radius).crops(
            classifier.preparation
        )
        with Seeded(trial.settings.seed).turn():
            found["probe"] = PROBES[trial.probe](classifier.model, crops.batch())
    return found


def _timed_map(worker_state: WorkerState, classifier: Classifier, view: View) -> dict[str, Any]:
    started = time.perf_counter()
    min_height = worker_state.min_height if classifier.sensor.has_heights else 0.0
    job = Job(Predictor(classifier, worker_state.device), view, min_height=min_height)
    canvas = map_preview(job, worker_state.preview)["map"]
    speed = np.sum(canvas >= 0) / (time.perf_counter() - started)
    return {"probe": canvas.tolist(), "pixels_a_second": float(speed)}


def spread(values: Sequence[float]) -> tuple[float, float | None]:
    """Mean and sample standard deviation, in percent."""
    percents = 100 * np.array(values, float)
    return float(percents.mean()), float(percents.std(ddof=1)) if len(percents) > 1 else None


def score_cells(runs: Sequence[Outcome]) -> list[float | None]:
    """The mean and SD of each score over the runs, in the order of SCORE_HEADINGS."""
    metrics = [run.metrics for run in runs]
    defined = ([own[key] for own in metrics if own[key] is not None] for key in SUMMARY)
    return [cell for values in defined for cell in (spread(values) if values else (None, None))]


def seeds_from(first: int, count: int) -> range:
    if count < 1:
        raise InputError(f"The number of seeds is {count}. It must be at least 1.")
    return range(first, first + count)


def labels_key(*parts: Labels) -> str:
    return digest(*(np.stack([part.tile, part.row, part.col, part.target]).data for part in parts))
