"""`train`: hold labels out, score, calibrate, then learn from everything."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.calibration import FEWEST_PIXELS, Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.classifier.classifier import AnyPath, Classifier, load, model_file, require_free
from qiemamba.classifier.file import Model
from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.labels.splits import Split
from qiemamba.models.catalogue import CLASSICAL, count_parameters
from qiemamba.progress import Watch, note
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.settings import NETWORK, Settings
from qiemamba.training.device import choose_device
from qiemamba.training.fitter import Fitter, labelled_logits
from qiemamba.training.loop import History
from qiemamba.training.study import Study, score

AMPLE_LABELS = 50_000  # with fewer, one held-out quarter is too little to calibrate on
ADAPTING = {"learning_rate": 0.002}  # a full rate would erase what `qie` had learned


def train(
    scene: Scene,
    labels: Any,
    *,
    out: AnyPath | None = None,
    test_labels: Any = None,
    model: str | None = None,
    config: AnyPath | None = None,
    start_from: AnyPath | Classifier | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **settings: Any,
) -> Classifier:
    """Train a model, and say how good it is. Any field of `Settings` can be given by name.

    With `out`, the run is saved there, and the same call resumes after an interruption.
    """
    started, checkpoints, scene = time.perf_counter(), None, Scene.of(scene)
    start = start_from if isinstance(start_from, Classifier | None) else load(start_from)
    if start and start.settings.model == "qie" and config is None:
        settings = ADAPTING | settings
    chosen = Settings.of(model or (start.settings.model if start else None), config, **settings)
    if out is not None:
        require_free(Path(out), overwrite)
        checkpoints = model_file(Path(out)).with_name(f".resume-{model_file(Path(out)).stem}")
        if chosen.model in CLASSICAL:
            raise InputError(f"{chosen.model} cannot be saved. Use it in `qiemamba compare`.")
    where = choose_device(device)
    with Watch() as watch:
        if start:
            scene = start.model.sensor.conform(scene)
        study = Study.of(scene, labels, test_labels, chosen)
        chosen = _continuing(chosen, start, len(study.labels)) if start else chosen
        sensor = start.model.sensor if start else Sensor.of(study.scene, chosen.heights)
        scene = sensor.applied(study.scene)
        fitter = Fitter(
            scene, sensor, chosen, where, None, start.model if start else None, checkpoints
        )
        trained, history, splits = _train(study, fitter)
    trained.metrics.update(
        model=chosen.model,
        parameters=count_parameters(trained.network),
        offset_px=list(scene.offset),
        adapted=start is not None,
        seconds=round(time.perf_counter() - started, 1),
    )
    from qiemamba.report.run import Run, run_page

    given = {"hsi": scene.sources[0], "lidar": scene.sources[1], "labels": labels}
    given |= {"test-labels": test_labels, "from": start and start.path}
    inputs = {flag: Source.of(value) for flag, value in given.items() if value is not None}
    told = tuple(dict.fromkeys([*scene.notes, *watch.notes]))
    run = Run(trained, scene, study.labels, splits, history, told, inputs, device)
    classifier = Classifier(trained, cache(partial(run_page, run)))
    if out is not None and checkpoints:
        classifier.save(out, overwrite=overwrite)
        shutil.rmtree(checkpoints, ignore_errors=True)
    return classifier


def _continuing(settings: Settings, start: Classifier, labelled: int) -> Settings:
    """The settings, with the network and inputs of the model that training starts from."""
    if settings.model != start.settings.model:
        raise InputError(f"--from gives a {start.settings.model} model. Leave out --model.")
    if settings.model == "qie" and not (settings.epochs or settings.max_steps):
        settings = replace(settings, max_steps=max(int(3 * labelled**0.5), 50))
    return replace(settings, **{k: v for k, v in asdict(start.settings).items() if k in NETWORK})


def _train(study: Study, fitter: Fitter) -> tuple[Model, History, list[Split]]:
    settings, radius = fitter.settings, fitter.radius()
    protocol = "test-labels" if study.test is not None else settings.split
    splits = study.splits(settings, radius)
    fits = [_held_out(fitter, split) for split in splits]
    if splits:
        metrics = score(splits, [logits.argmax(axis=1) for _, _, logits in fits], radius)
    else:
        note("No labels were held out, so this run has no score and no confidence.")
        metrics = Metrics.of(np.zeros(0, int), np.zeros(0, int), study.labels.classes)
    keeps_split = bool(splits) and protocol != "blocks"
    model, history = fits[0][:2] if keeps_split else fitter.fit(study.labels)
    trained_on = splits[0].train if keeps_split else study.labels
    for row, count in zip(metrics["per_class"], trained_on.counts.tolist(), strict=False):
        row["train_pixels"] = count
    metrics.update(split=protocol if splits else "none", train_pixels=len(trained_on))
    held = {split: fit[2] for split, fit in zip(splits, fits, strict=True) if protocol == "blocks"}
    for split in _more_to_calibrate_on(study, settings, radius) if splits else ():
        held[split] = _held_out(fitter, split)[2]
    calibration, metrics["calibration"] = _calibrate(held)
    return replace(model, calibration=calibration, metrics=metrics), history, splits


def _held_out(fitter: Fitter, split: Split) -> tuple[Model, History, np.ndarray]:
    model, history = fitter.fit(split.train)
    return model, history, labelled_logits(model, fitter.scene, split.test, fitter.device)


def _more_to_calibrate_on(study: Study, settings: Settings, radius: int) -> list[Split]:
    """Blocks of the training labels, besides those that gave the score."""
    if settings.model != "qie" or settings.split == "random":  # others are too slow to fit again
        return []
    splits = study.blocks(settings, radius) if study.test is not None else []
    if settings.folds == 1 and len(study.labels) < AMPLE_LABELS:
        splits += study.blocks(settings, radius, rest=True)
    return splits


def _calibrate(
    logits: Mapping[Split, np.ndarray],
) -> tuple[Calibration | None, dict[str, Any] | None]:
    truth = [split.test.target for split in logits]
    if sum(map(len, truth)) < FEWEST_PIXELS:
        return None, None
    pooled = np.concatenate(list(logits.values())), np.concatenate(truth)
    calibration = Calibration.fit(*pooled)
    return calibration, asdict(calibration) | calibration.quality(*pooled)
