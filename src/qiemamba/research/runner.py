"""Running trials: it estimates their time, spreads them over workers, and resumes."""

import json
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qiemamba import __version__
from qiemamba.cache import digest
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.guard import write_text
from qiemamba.labels.splits import Split
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.base import Network
from qiemamba.models.device import choose_device
from qiemamba.models.user import OwnModel
from qiemamba.models.user_estimator import Unfitted
from qiemamba.progress import note, track
from qiemamba.report.sections import Results
from qiemamba.research.folder import Folder
from qiemamba.research.trials import (
    Draw,
    ModelSpec,
    Outcome,
    Trial,
    WorkerState,
    labels_key,
    run_trial,
)
from qiemamba.scene.preview import Preview
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import LIDAR
from qiemamba.training.fitter import Fitter
from qiemamba.training.fitting.batch_sources import PIXELS_A_LOT
from qiemamba.training.fitting.loop import default_steps
from qiemamba.training.protocol.scoring import held_out
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted

QUICK_STEPS, QUICK_BATCH, QUICK_TEST_PIXELS = 20, 32, 500
MAP_PIXELS, QUICK_MAP_PIXELS = 1_000_000, 2500
TEACHERS_SECONDS = 3.0  # roughly, for a quick model


class Runner:
    """With a folder `out`, finished trials are kept there until the results are saved."""

    def __init__(
        self, study: Study, out: Folder | None, quick: bool, device: str, cluster: Cluster
    ) -> None:
        choose_device(device)
        self.study, self.out, self.quick, self.cluster = study, out, quick, cluster
        self.kept = out.trials if out else None
        self.worker_state = WorkerState(
            sensors={},
            views={},
            preview=Preview.of(study.view, study.labels, QUICK_MAP_PIXELS if quick else MAP_PIXELS),
            min_height=study.min_height,
            device=device,
            checkpoints=self.kept,
        )
        self._done: dict[str, dict[str, Any]] = {}
        self._call = uuid.uuid4()

    def budget(self, settings: Settings) -> str:
        """How the runs were cut short, if they were."""
        if self.quick:
            return (
                f"Quick budget: at most {QUICK_STEPS} steps a run and {QUICK_TEST_PIXELS} test "
                "pixels. This shows that everything runs. It does not show how accurate any "
                "model is."
            )
        limits = [f"{settings.max_seconds:g} s"] if settings.max_seconds else []
        limits += [counted(settings.max_steps, "step")] if settings.max_steps else []
        if not limits:
            return ""
        return (
            f"Limited budget: at most {' and '.join(limits)} for each network's training. "
            "A model that was cut short shows what that buys, not what it can reach."
        )

    def budgeted(self, settings: Settings) -> Settings:
        if not self.quick:
            return settings
        steps = min(settings.max_steps or QUICK_STEPS, QUICK_STEPS)
        return replace(settings, max_steps=steps, batch_size=min(settings.batch_size, QUICK_BATCH))

    def radius(self, spec: ModelSpec) -> int:
        return self._fitter(spec).untrained.radius

    def splits(self, settings: Settings, radius: int, study: Study | None = None) -> list[Split]:
        splits = (study or self.study).splits(settings, radius)
        if not splits:
            raise InputError(
                f"The labels of {self.study.labels} are too few or too close together to hold any "
                "out. Label more ground, or use --split random, which leaks."
            )
        if len(tested := held_out(splits).present().classes.names) == 1:
            raise InputError(
                f"Only {tested[0]} can be tested, so a model that always answered it would win. "
                "Give labels of other classes to test on, in several places far apart."
            )
        if not self.quick:
            return splits
        random = np.random.default_rng(settings.seed)
        picks = (np.sort(random.permutation(len(s.test))[:QUICK_TEST_PIXELS]) for s in splits)
        return [Split(s.train, s.test[pick]) for s, pick in zip(splits, picks, strict=True)]

    def draws(
        self, settings: Settings, seeds: range, radius: int, study: Study | None = None
    ) -> list[Draw]:
        return [
            (seed, split)
            for seed in seeds
            for split in self.splits(replace(settings, seed=seed), radius, study)
        ]

    def estimate(self, trials: Sequence[Trial]) -> None:
        """Say roughly how long the trials will take, from a few steps of each model."""
        pending = self._pending(trials).values()
        if not pending:
            return
        examples = {trial.settings.model: trial for trial in pending}
        step_seconds = {model: self._seconds_an_item(trial) for model, trial in examples.items()}
        seconds = sum(self._seconds(trial, step_seconds[trial.settings.model]) for trial in pending)
        runs, minutes = counted(len(pending), "run"), counted(max(seconds / 60, 1), "minute")
        note(f"{runs} to do: roughly {minutes} on one worker.")

    def _seconds_an_item(self, trial: Trial) -> float:
        """The seconds that each item of a batch takes, or 0 for a model without batches."""
        brief = self._fitter(replace(trial.spec, settings=replace(trial.settings, max_steps=3)))
        if not isinstance(brief.untrained, Network):
            return 0.0
        history = brief.fit(trial.split.train.evenly(256)).history
        return history.seconds / 3 / trial.settings.batch_size

    def _seconds(self, trial: Trial, an_item: float) -> float:
        settings, train = trial.settings, trial.split.train
        steps = settings.epochs * len(train) / settings.batch_size
        a_pixel, teachers = an_item / 4, 0.0
        if trial.spec.declared.quick:
            steps, a_pixel, teachers = steps / PIXELS_A_LOT, an_item / 1000, TEACHERS_SECONDS
        steps = steps or default_steps(len(train), len(train.classes))
        training = (
            teachers + min(steps, settings.max_steps or steps) * settings.batch_size * an_item
        )
        pixels = len(trial.split.test) + np.prod(self.worker_state.preview.shape) * (
            trial.probe == "map"
        )
        return 1 + min(training, settings.max_seconds or training) + pixels * (a_pixel or 1e-4)

    def run(self, arms: Mapping[Any, Sequence[Trial]]) -> dict[Any, list[Outcome]]:
        """Each arm's outcomes. All arms' trials are shared out at once."""
        pending = self._pending([trial for trials in arms.values() for trial in trials])
        for trial in pending.values():
            self._fitter(trial.spec)  # so that the workers' state is complete before it is sent
        results: Iterable[Any] = (run_trial(self.worker_state, trial) for trial in pending.values())
        if self.cluster and pending:
            results = self.cluster.map(run_trial, self.worker_state, pending.values(), "runs")
        for found, key in zip(track(results, "Runs", len(pending)), pending, strict=True):
            self._done[key] = found
            if self.kept:
                write_text(self.kept / f"{key}.json", json.dumps(found))
        self.study.view.check_unchanged()
        return {name: [self._outcome(trial) for trial in trials] for name, trials in arms.items()}

    def save(
        self, results: Results, files: Mapping[str, bytes], earlier: Collection[str] = ()
    ) -> None:
        """Write `files`, and the maps of the models that an `earlier` call has not mapped."""
        assert self.out
        self.out.write(files)
        self.out.write_maps(results, self.study, self.worker_state.preview, earlier)
        self.out.forget_trials()

    def _fitter(self, spec: ModelSpec) -> Fitter:
        heights, study = spec.settings.heights, self.study
        if heights not in self.worker_state.sensors:
            self.worker_state.sensors[heights] = sensor = Sensor.of(study.scene, heights)
            view = sensor.view(study.scene)
            shifted = any(study.view.offset)
            self.worker_state.views[heights] = (
                view.changed(LIDAR, offset=study.view.offset) if shifted else view
            )
        return self.worker_state.fitter(spec)

    def _outcome(self, trial: Trial) -> Outcome:
        return Outcome(trial, self._done[self._key(trial)])

    def _pending(self, trials: Iterable[Trial]) -> dict[str, Trial]:
        keyed = {self._key(trial): trial for trial in trials}
        return {key: trial for key, trial in keyed.items() if not self._recall(key)}

    def _key(self, trial: Trial) -> str:
        labels = labels_key(trial.split.train, trial.split.test)
        own = trial.spec.own and self._key_of_own(trial.spec.own)
        shared = __version__, self.study.view.key, self.quick, self.worker_state.device
        return digest(*shared, trial.settings, trial.probe, own, labels)

    def _key_of_own(self, own: OwnModel) -> object:
        """A key for a user's model. Code that may have been edited gets a new one in each call."""
        return (isinstance(own, Unfitted) and own.key) or self._call

    def _recall(self, key: str) -> bool:
        """Whether the trial is done. One whose file is damaged is not."""
        if key not in self._done and self.kept:
            with suppress(OSError, ValueError):
                self._done[key] = json.loads((self.kept / f"{key}.json").read_text("utf-8"))
                note("Resuming: some runs are already done.")
        return key in self._done
