"""`train`: from files to a classifier, its score and its report."""

import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba import __version__
from qiemamba.call import one_call
from qiemamba.classifier.classifier import Classifier, loaded
from qiemamba.classifier.configuration import Settings, layered
from qiemamba.classifier.run_folder import claim_run, model_file
from qiemamba.classifier.trained import not_savable
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import Source
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.sketch import Sketch
from qiemamba.labels.splits import Split
from qiemamba.models.base import Network
from qiemamba.models.catalogue import declaration_for
from qiemamba.models.declaration import Declaration
from qiemamba.models.device import choose_device
from qiemamba.models.user import Factory, GivenModel, OwnModel, name_of, own_model, resolve
from qiemamba.models.user_estimator import Unfitted
from qiemamba.progress import Watch
from qiemamba.report.training_record import TrainingRecord
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.library import is_library
from qiemamba.scene.matching import reference_of
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.sensor import Sensor, flag
from qiemamba.scene.view import View
from qiemamba.settings import DEFAULT_MODEL, SettingValue
from qiemamba.training.amounts.amount_fitter import AmountFitter
from qiemamba.training.amounts.amount_scoring import learn_amounts
from qiemamba.training.amounts.amount_study import AmountStudy
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.cross_validation import Learned, learn
from qiemamba.training.protocol.idle_settings import refuse_idle_settings
from qiemamba.training.protocol.library_study import LibraryStudy
from qiemamba.training.protocol.study import Study


@one_call(rereads=True)
def train(
    scene: SceneInput,
    labels: LabelInput,
    *,
    out: AnyPath | None = None,
    test_labels: LabelInput | None = None,
    model: GivenModel | None = None,
    network: str | Factory | None = None,
    config: AnyPath | None = None,
    start_from: AnyPath | Classifier | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **settings: SettingValue,
) -> Classifier:
    """Train a model, and score it on labels that were held out.

    It maps classes. With `target="fractions"` it maps each class's share of a pixel, and with
    `target="number"` one measured quantity.

    Parameters
    ----------
    out
        A folder for the run: the model, its scores and its report. With it, the same call resumes
        after an interruption.
    model
        A name from `list_models`, a scikit-learn classifier or pipeline, or your own network.
    start_from
        A run to adapt to these labels, in place of starting afresh.
    scene, labels, test_labels, network, config, device, overwrite, settings
        See `help(qiemamba)`.

    Returns
    -------
    Classifier

    Examples
    --------
    >>> forest = qiemamba.train(scene, labels, model="forest", label_field="cover")
    >>> forest.metrics.overall_accuracy > 0.8
    True
    """
    from qiemamba.report.run_page import run_page  # slow to import

    started, scene = time.perf_counter(), Scene.of(scene)
    name, own = _model_asked_for(model, network)
    start = None if start_from is None else _model_to_adapt(start_from, own)
    chosen = layered(name, config, settings, start.settings if start else None)
    declared = start.declared if start else declaration_for(chosen.model, own)
    run = None if out is None else Path(out)
    choose_device(device)  # so that a wrong one is refused before any work
    if run and not declared.savable:
        raise not_savable(chosen.model)

    with ExitStack() as stack:
        if run:
            stack.enter_context(claim_run(run, overwrite=overwrite))
        watch = stack.enter_context(Watch())
        call = _Call(
            scene=scene,
            labels=labels,
            test_labels=test_labels,
            settings=chosen,
            given=settings,
            declared=declared,
            start=start,
            device=device,
            checkpoints=run and _checkpoints(run),
        )
        record = call.learn()
        record.view.check_unchanged()
        classifier = record.classifier
        classifier.metrics.update(
            version=__version__,
            model=chosen.model,
            parameters=classifier.model.parameter_count(),
            offset_px=list(record.view.offset),
            min_height_m=classifier.min_height,
            adapted=start is not None,
            seconds=round(time.perf_counter() - started, 1),
        )
        notes, inputs = watch.notes_after(scene.notes), call.inputs()
        record = replace(record, notes=notes, inputs=inputs, device=device)
        classifier = replace(classifier, report=cache(partial(run_page, record)))
        if run:
            classifier.save(run, overwrite=overwrite)
            shutil.rmtree(_checkpoints(run), ignore_errors=True)
    return classifier


@dataclass(frozen=True, eq=False, kw_only=True)
class _Call:
    """What `train` was asked, and its three ways to learn."""

    scene: Scene
    labels: LabelInput
    test_labels: LabelInput | None
    settings: Settings
    given: Mapping[str, SettingValue]  # those of the settings that the call itself names
    declared: Declaration
    start: Classifier | None
    device: str
    checkpoints: Path | None

    def learn(self) -> TrainingRecord:
        if self.settings.target != "classes":
            return self._amounts()
        return self._library_classes() if is_library(self.labels, self.scene) else self._classes()

    def _classes(self) -> TrainingRecord:
        study = Study.of(self.scene, self.labels, self.test_labels, self.settings, self.start)
        refuse_idle_settings(study, self.given)
        leave_out("classes of the first model that have no labels here", _dropped_classes(study))
        fitter = Fitter(**self._fitting(study.view, study.sensor, study.labels.field))
        return _record(study, learn(study, fitter))

    def _library_classes(self) -> TrainingRecord:
        refuse_unused(["--from"] * bool(self.start), "a spectral library is always learned afresh")
        study = LibraryStudy.of(
            self.scene, self.labels, self.test_labels, self.settings, self.given
        )
        fitter = Fitter(**self._fitting(study.view, study.sensor, study.library.field))
        classifier, history = study.learn(fitter)
        return TrainingRecord(
            classifier=classifier,
            view=study.view,
            labels=study.no_labels,
            splits=[Split(study.no_labels, study.test)] if study.test else [],
            history=history,
            library=study.library,
        )

    def _amounts(self) -> TrainingRecord:
        refuse_unused(["--from"] * bool(self.start), "amounts are always learned afresh")
        if self.settings.model != DEFAULT_MODEL:
            raise InputError(
                f"{self.settings.model} learns only classes. Leave out --model: {DEFAULT_MODEL} "
                "learns amounts, from an ensemble that includes a forest and kernel methods."
            )
        study = AmountStudy.read(self.scene, self.labels, self.test_labels, self.settings)
        refuse_idle_settings(study, self.given)
        study.refuse_idle(self.given)
        fitting = self._fitting(study.view, study.sensor, study.labels.field)
        learned, pairs = learn_amounts(study, AmountFitter(**fitting, pure=study.pure))
        record = replace(_record(study, learned), pairs=pairs, library=study.library)
        if study.library:  # its `labels` only stood for the scene
            del learned.classifier.metrics["label_sketch"]
            return replace(record, labels=study.labels[np.zeros(0, int)], splits=[])
        return record

    def _fitting(self, view: View, sensor: Sensor, field: str | None) -> dict[str, Any]:
        """A fitter's arguments. Its settings keep the column that was used, for a repeat."""
        return {
            "view": view,
            "sensor": sensor,
            "settings": replace(self.settings, label_field=field or self.settings.label_field),
            "declared": self.declared,
            "device": self.device,
            "start": self.start,
            "checkpoints": self.checkpoints,
        }

    def inputs(self) -> dict[str, Source]:
        """The inputs by their flags, for the report to show a command that repeats the run."""
        inputs = {flag(name): source for name, source in self.scene.sources.items()}
        run = self.start.path if self.start else None
        others = {"labels": self.labels, "test-labels": self.test_labels, "from": run}
        for option, given in others.items():
            if given is not None:
                inputs[f"--{option} "] = Source.of(
                    given.name if isinstance(given, Labels) else given
                )
        return inputs


def _record(study: Study, learned: Learned) -> TrainingRecord:
    """The run, with what its model keeps of the flight and of the labels."""
    classifier, history, splits = learned
    classifier.metrics["label_sketch"] = _label_sketch(study, splits, classifier.metrics["split"])
    return TrainingRecord(
        classifier=replace(classifier, reference=_flight_sample(study)),
        view=study.view,
        labels=study.labels,
        splits=splits,
        history=history,
    )


def _model_asked_for(
    model: GivenModel | None, network: str | Factory | None
) -> tuple[str | None, OwnModel | None]:
    """The model's name (None if none is given) and, if it is a user's own, what builds it."""
    if model is not None and network is not None and model != network:
        raise InputError("--model and --network each name the network. Give one of them.")
    if model is None:
        own = None if network is None else own_model(network) or resolve(network)
        return name_of(own) if own else None, own
    own = own_model(model)
    return name_of(own) if own else str(model), own


def _model_to_adapt(start_from: AnyPath | Classifier, own: OwnModel | None) -> Classifier:
    if isinstance(own, Unfitted):
        raise InputError(f"{own.name} is always fitted afresh. Leave out --from.")
    start = loaded(start_from, own)
    if not isinstance(start.model, Network):
        raise InputError(f"{start.settings.model} is always fitted afresh. Leave out --from.")
    return start


def _dropped_classes(study: Study) -> list[str]:
    """The classes that the model to adapt can map, and that the adapted one will not."""
    legend = study.start.classes.legend if study.start else []
    return [name for code, name, _ in legend if code not in study.labels.classes.codes]


def _checkpoints(run: Path) -> Path:
    return model_file(run).with_name(f".resume-{model_file(run).stem}")


def _flight_sample(study: Study) -> FlightSample | None:
    """The spectra to match other flights to. If these were matched, they are the first model's."""
    if study.start and study.is_matched:
        return study.start.reference
    return reference_of(study.view, study.labels)


def _label_sketch(study: Study, splits: Sequence[Split], kind: str) -> str:
    """A fingerprint of all the labels that were learned from, by which `evaluate` knows them."""
    own = Sketch.of(study.labels if kind in ("blocks", "none") else splits[0].train)
    earlier = study.start.metrics.get("label_sketch", "").split() if study.start else []
    return " ".join(dict.fromkeys([*earlier, own.text()] if own else earlier))
