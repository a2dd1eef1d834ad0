"""Running trials: it estimates their time, spreads them over workers, and resumes."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba import __version__
from qiemamba.assessment.metrics import Metrics
from qiemamba.cache import digest
from qiemamba.classifier.file import MODEL_FILE
from qiemamba.errors import InputError, OutputError
from qiemamba.guard import write_text
from qiemamba.labels.splits import Split
from qiemamba.mapping.canvas import map_preview
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.engine import Job
from qiemamba.models.catalogue import CLASSICAL, Factory, count_parameters
from qiemamba.progress import note, track
from qiemamba.report.sections import Results
from qiemamba.research.probes import PROBES, DomainWatcher
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.settings import Settings
from qiemamba.training.device import choose_device
from qiemamba.training.fitter import Fitter, labelled_logits
from qiemamba.training.loop import default_steps
from qiemamba.training.study import Study
from qiemamba.wording import counted

QUICK_STEPS, QUICK_BATCH, QUICK_TEST_PIXELS = 20, 32, 500
MAP_PIXELS, QUICK_MAP_PIXELS = 1_000_000, 2500
_STARTED = time.time_ns()


@dataclass(frozen=True, eq=False)
class Trial:
    """One training, scored on the split's test side."""

    settings: Settings
    split: Split
    probe: str | None = None  # a name in PROBES, or "map"
    factory: Factory | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    trial: Trial
    mapped: np.ndarray  # a class position for each test pixel
    found: dict[str, Any]

    @property
    def metrics(self) -> Metrics:
        return Metrics.of(self.trial.split.test.target, self.mapped, self.trial.split.test.classes)


@dataclass(frozen=True, eq=False)
class Bench:
    """What every trial shares, and so what a worker is sent once."""

    scene: Scene
    sensors: dict[str, Sensor]  # by the setting `heights`
    preview: Preview
    device: str
    checkpoints: Path | None

    def fitter(self, settings: Settings, factory: Factory | None = None) -> Fitter:
        sensor, device = self.sensors[settings.heights], choose_device(self.device)
        scene = sensor.applied(self.scene)
        return Fitter(scene, sensor, settings, device, factory, None, self.checkpoints)


def run_trial(bench: Bench, trial: Trial) -> dict[str, Any]:
    fitter, split = bench.fitter(trial.settings, trial.factory), trial.split
    watcher = DomainWatcher() if trial.probe == "domain" else None
    model, history = fitter.fit(split.train, watcher)
    logits = labelled_logits(model, fitter.scene, split.test, fitter.device)
    found: dict[str, Any] = {
        "mapped": logits.argmax(axis=1).tolist(),
        "parameters": count_parameters(model.network),
        "history": vars(history),
    }
    if watcher:
        found["probe"] = watcher.curves
    elif trial.probe == "map":
        started = time.perf_counter()
        canvas = map_preview(Job(model, fitter.scene, device=bench.device), bench.preview)["map"]
        found["pixels_a_second"] = float(np.sum(canvas >= 0) / (time.perf_counter() - started))
        found["probe"] = canvas.tolist()
    elif trial.probe:
        found["probe"] = PROBES[trial.probe](model.network, fitter.windows(model, split.test))
    return found


class Runner:
    """With a folder `out`, finished trials are kept there until the results are saved."""

    def __init__(
        self,
        study: Study,
        out: str | PathLike[str] | None,
        quick: bool,
        device: str,
        cluster: Cluster,
        overwrite: bool,
    ) -> None:
        choose_device(device)
        self.study, self.quick, self.device, self.cluster = study, quick, device, cluster
        self.out = Path(out) if out else None
        if self.out and (self.out / "report.html").exists() and not overwrite:
            raise OutputError(f"{out} holds results. Choose another --out, or --overwrite.")
        if self.out and (self.out / MODEL_FILE).exists():
            raise OutputError(f"{out} is a trained run. Choose another --out.")
        self.kept = self.out and self.out / ".trials"
        preview = Preview.of(study.scene, study.labels, QUICK_MAP_PIXELS if quick else MAP_PIXELS)
        self.bench = Bench(study.scene, {}, preview, device, self.kept)
        self._done: dict[str, dict[str, Any]] = {}

    @property
    def budget(self) -> str:
        return self.quick * (
            f"Quick budget: at most {QUICK_STEPS} steps a run and {QUICK_TEST_PIXELS} test pixels. "
            "This shows that everything runs. It does not show how accurate any model is."
        )

    def budgeted(self, settings: Settings) -> Settings:
        if not self.quick:
            return settings
        steps = min(settings.max_steps or QUICK_STEPS, QUICK_STEPS)
        return replace(settings, max_steps=steps, batch_size=min(settings.batch_size, QUICK_BATCH))

    def radius(self, settings: Settings, factory: Factory | None = None) -> int:
        return self._fitter(settings, factory).radius()

    def splits(self, settings: Settings, radius: int, study: Study | None = None) -> list[Split]:
        splits = (study or self.study).splits(settings, radius)
        if not splits:
            raise InputError(
                f"The labels of {self.study.labels} are too few or too close together to hold any "
                "out. Label more ground, or use --split random, which leaks."
            )
        if not self.quick:
            return splits
        random = np.random.default_rng(settings.seed)
        picks = (np.sort(random.permutation(len(s.test))[:QUICK_TEST_PIXELS]) for s in splits)
        return [Split(s.train, s.test[pick]) for s, pick in zip(splits, picks, strict=True)]

    def estimate(self, trials: Sequence[Trial]) -> float:
        """Say roughly how many seconds the trials will take, from a few steps of each model."""
        pending = {self._key(t): t for t in trials if self._recall(self._key(t)) is None}.values()
        seconds, rates = 0.0, {}
        for trial in pending:
            settings, split = trial.settings, trial.split
            if settings.model not in rates:
                rates[settings.model] = self._rates(trial)
            per_item, per_pixel = rates[settings.model]
            steps = settings.epochs * len(split.train) / settings.batch_size
            if settings.model == "qie":
                usual = default_steps(len(split.train), len(split.train.classes))
                steps = steps / 200 or usual  # a crop holds many labels
            training = min(steps, settings.max_steps or steps) * settings.batch_size * per_item
            pixels = len(split.test) + np.prod(self.bench.preview.shape) * (trial.probe == "map")
            seconds += 1 + min(training, settings.max_seconds or training) + pixels * per_pixel
        runs, minutes = counted(len(pending), "run"), counted(max(seconds / 60, 1), "minute")
        note(f"{runs} to do: roughly {minutes} on one worker.")
        return seconds

    def _rates(self, trial: Trial) -> tuple[float, float]:
        """Seconds for each item of a batch, and for each pixel classified."""
        if trial.settings.model in CLASSICAL:
            return 0.0, 1e-4
        settings = replace(trial.settings, max_steps=3)
        _, history = self._fitter(settings, trial.factory).fit(trial.split.train.evenly(256))
        per_item = history.seconds / 3 / settings.batch_size
        return per_item, per_item / (1000 if settings.model == "qie" else 4)

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        keys = [self._key(trial) for trial in trials]
        pending = {k: t for k, t in zip(keys, trials, strict=True) if self._recall(k) is None}
        for trial in pending.values():
            self._sense(trial.settings)
        results: Any = (run_trial(self.bench, trial) for trial in pending.values())
        if self.cluster and pending:
            results = self.cluster.map(run_trial, self.bench, pending.values(), "runs")
        for found, key in zip(track(results, "Runs", len(pending)), pending, strict=True):
            self._done[key] = found
            if self.kept:
                write_text(self.kept / f"{key}.json", json.dumps(found))
        founds = (self._done[key] for key in keys)
        return [Outcome(t, np.array(f["mapped"]), f) for t, f in zip(trials, founds, strict=True)]

    def finish(self, results: Results, files: dict[str, str] | None = None) -> Results:
        if self.out and self.kept:
            for name, text in (files or {}).items():
                write_text(self.out / name, text)
            results.save(self.out)
            shutil.rmtree(self.kept, ignore_errors=True)
        return results

    def _fitter(self, settings: Settings, factory: Factory | None) -> Fitter:
        self._sense(settings)
        return self.bench.fitter(settings, factory)

    def _sense(self, settings: Settings) -> None:
        if settings.heights not in self.bench.sensors:
            self.bench.sensors[settings.heights] = Sensor.of(self.study.scene, settings.heights)

    def _key(self, trial: Trial) -> str:
        sides = (trial.split.train, trial.split.test)
        labels = [np.stack([s.tile, s.row, s.col, s.target]).data for s in sides]
        # A user's own module may have been edited, so its trials are never taken from disk.
        own = trial.factory and (id(trial.factory), _STARTED)
        shared = __version__, self.study.scene.key, self.quick, self.device
        return digest(*shared, trial.settings, trial.probe, own, *labels)

    def _recall(self, key: str) -> dict[str, Any] | None:
        if key not in self._done and self.kept and (self.kept / f"{key}.json").exists():
            self._done[key] = json.loads((self.kept / f"{key}.json").read_text("utf-8"))
            note("Resuming: some runs are already done.")
        return self._done.get(key)


def spread(values: Sequence[float], factor: float = 100) -> tuple[float, float | None]:
    """Mean and sample standard deviation, in percent."""
    scaled = factor * np.array(values, float)
    return float(scaled.mean()), float(scaled.std(ddof=1)) if len(scaled) > 1 else None
