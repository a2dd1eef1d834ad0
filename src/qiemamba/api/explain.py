"""`explain`: which wavelengths mattered to a run, and whether each source helped."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

from qiemamba.api.arguments import page_path, require_whole
from qiemamba.call import one_call
from qiemamba.classifier.classifier import Classifier, loaded
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.explaining.explanation import Explanation, band_data
from qiemamba.explaining.groups import Spectrum
from qiemamba.explaining.importance import importance
from qiemamba.explaining.sources import benefit, not_measured
from qiemamba.explaining.unseen import Unseen, refitting_settings, unseen_by
from qiemamba.formats.aliases import AnyPath
from qiemamba.guard import claim, write_text
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.reading import refuse_unused_field
from qiemamba.labels.splits import Split
from qiemamba.models.device import choose_device
from qiemamba.models.user import Factory
from qiemamba.progress import Watch, track
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.view import HSI
from qiemamba.settings import Shift
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.cross_validation import HeldOut, quarters_to_hold
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted

MOST_GROUPS = 64


@one_call(rereads=True)
def explain(
    run: AnyPath | Classifier,
    scene: SceneInput,
    labels: LabelInput,
    *,
    network: str | Factory | None = None,
    label_field: str | None = None,
    groups: int = 16,
    no_sources: bool = False,
    seed: int | None = None,
    offset: Shift = "auto",
    report: AnyPath | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> Explanation:
    """Say which wavelengths mattered to a run, and whether each source helped.

    Parameters
    ----------
    labels
        Bands are judged by the saved model on labels that it has not learned from. Given those
        that it has, they are judged by models with its settings, each fitted without a part.
    groups
        How many groups the bands are cut into.
    no_sources
        Skip the fits that tell whether each source helped.
    report
        An .html page for the plots.
    run, scene, network, label_field, seed, offset, overwrite, device
        See `help(qiemamba)`. The seed is the run's by default.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> len(qiemamba.explain(classifier, scene, labels, groups=4, no_sources=True).bands)
    4
    """
    page = page_path(report)
    require_whole("groups", groups)
    if not 2 <= groups <= MOST_GROUPS:
        raise InputError(f"--groups is {groups}. Give a whole number from 2 to {MOST_GROUPS}.")
    choose_device(device)
    classifier, scene = loaded(run, network), Scene.of(scene)
    with claim([page] if page else [], overwrite), Watch() as watch:
        case = _Case.of(classifier, scene, labels, label_field, seed, offset, device)
        model = "saved" if case.unseen.labels else "refitted"
        data: dict[str, Any] = {"model": model, "basis": case.basis()}
        data["classes"] = list(classifier.classes.names)
        data |= case.bands(groups) | {"sources": [] if no_sources else case.sources()}
        case.study.view.check_unchanged()
        notes = watch.notes_after(scene.notes)
        found = Explanation(data, cache(partial(_page, Explanation(data), case, notes)))
        if page and found.page:
            write_text(page, found.page())
    return found


@dataclass(frozen=True, eq=False)
class _Case:
    """A run with some labels, and the fits that they need, each made once."""

    classifier: Classifier
    study: Study
    unseen: Unseen
    fitter: Fitter

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        scene: Scene,
        labels: LabelInput,
        label_field: str | None,
        seed: int | None,
        offset: Shift,
        device: str,
    ) -> "_Case":
        settings = refitting_settings(classifier)
        seed = settings.seed if seed is None else seed
        shift = Settings.checked({"offset": offset})
        settings = replace(settings, label_field=label_field or "", seed=seed, **shift)
        study = Study.of(scene, labels, None, replace(settings, group_field=""), classifier)
        refuse_unused_field(label_field, study.labels)
        unseen = unseen_by(classifier, study.labels)
        if settings.group_field and not unseen.labels:  # other labels need not have its column
            study = Study.of(scene, labels, None, settings, classifier)
        fitter = Fitter(
            view=study.view,
            sensor=study.sensor,
            settings=settings,
            declared=classifier.declared,
            device=device,
        )
        return cls(classifier, replace(study, start=None), unseen, fitter)

    @cached_property
    def splits(self) -> list[Split]:
        quarters = quarters_to_hold(self.study, self.fitter)
        return self.study.blocks(self.fitter.settings, self.classifier.model.radius, quarters)

    @cached_property
    def fits(self) -> list[HeldOut]:
        return HeldOut.of_each(self.fitter, self.splits)

    def basis(self) -> str:
        """Which model is judged, and why."""
        why = self.unseen.why
        if self.unseen.labels:
            return f"{why} So the saved model itself is explained."
        if not self.splits:
            raise InputError(
                f"{why} And no part of {self.study.labels} can be held out, to fit another model "
                "without it. Give labels of other ground, or more in places further apart."
            )
        models = counted(len(self.splits), "new model")
        return (
            f"{why} So in place of the saved model, this explains {models} with its settings, "
            "on spatial blocks that were held out."
        )

    def bands(self, count: int) -> dict[str, Any]:
        view = self.study.view
        if not view.counts[HSI]:
            return {"bands": [], "average_accuracy": None, "pixels": 0}
        if self.unseen.labels:
            tests = [(self.classifier, self.unseen.labels)]
        else:
            tests = [(fit.fitted.classifier, fit.split.test) for fit in self.fits]
        spectrum = Spectrum.of(view.layers[HSI].rasters[0])
        groups = spectrum.groups(count)
        found = importance(tests, view, groups, self.fitter.settings.seed, self.fitter.device)
        pixels = sum(len(labels) for _, labels in tests)
        return band_data(found, groups, spectrum, tests[0][0].classes) | {"pixels": pixels}

    def sources(self) -> list[dict[str, Any]]:
        names = self.classifier.sensor.sources
        if len(names) == 1:
            return [not_measured(names[0], "the only source")]
        if not self.splits:
            return [not_measured(name, "too few labels to fit with and without") for name in names]
        return [benefit(name, self.fitter, self.fits) for name in track(names, "Sources")]


def _page(found: Explanation, case: _Case, notes: tuple[str, ...]) -> str:
    from qiemamba.report.explanation_page import explanation_page
    from qiemamba.report.spectra import MeanSpectra

    study, settings = case.study, case.fitter.settings
    labels = (case.unseen.labels or study.labels).present()
    spectra = MeanSpectra.of(study.view, labels) if found.bands else None
    about = f"model {settings.model} · {study.scene.name} · {labels} · seed {settings.seed}"
    return explanation_page(found, spectra, labels.classes, about, notes)
