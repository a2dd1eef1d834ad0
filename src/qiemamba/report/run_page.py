"""report.html: what one run's map is worth, and how to repeat it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiemamba.assessment.verdict import judge
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.predictor import Predictor
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.mapping.engine import Job
from qiemamba.mapping.preview_map import map_preview
from qiemamba.models.base import Network
from qiemamba.report import charts
from qiemamba.report.page import render
from qiemamba.report.pictures import (
    Picture,
    class_picture,
    label_picture,
    ramp_picture,
    scene_pictures,
    split_picture,
)
from qiemamba.report.spectra import MeanSpectra
from qiemamba.scene.preview import Preview
from qiemamba.scene.view import View
from qiemamba.training.fitting.loop import History
from qiemamba.wording import without_home

MOST_CLASSES_IN_A_TABLE = 64
BLANK = (233, 237, 234, 255)  # the ground of the page's viewer
USUAL_PICTURES = 5  # that take room: with extra sources there are more, so each is smaller


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRecord:
    """What the page needs from one call of `train`."""

    classifier: Classifier
    view: View
    labels: Labels
    splits: list[Split]
    history: History
    notes: tuple[str, ...]
    inputs: Mapping[str, Source]  # by what stands before them on the command line
    device: str


def run_page(run: TrainingRecord) -> str:
    classifier, metrics = run.classifier, run.classifier.metrics
    pixels = classifier.declared.preview_pixels
    pixels = pixels * USUAL_PICTURES // (USUAL_PICTURES + len(classifier.sensor.extra))
    preview = Preview.of(run.view, run.labels, pixels)
    classes = run.splits[0].test.classes if run.splits else classifier.classes
    matrix = np.array(metrics["confusion_matrix"])
    figures = [*_spectra(run), *_curves(run)]
    if bins := (metrics["calibration"] or {}).get("reliability"):
        figures.insert(0, charts.reliability_diagram(bins))
    if len(classes) > MOST_CLASSES_IN_A_TABLE:
        figures.append(charts.heat_map("Confusion matrix, as shares of each row", matrix))
    flags = [flag + _quoted(word) for flag, given in run.inputs.items() for word in given.words]
    if classifier.own_network:
        flags.append(f"--model {_quoted(classifier.settings.model)}")
    return render(
        "run.html",
        verdict=judge(metrics),
        metrics=metrics,
        classes=classes,
        preview=preview,
        plots=_plot_names(run.view, preview),
        pictures=_pictures(run, preview),
        matrix=matrix if run.splits and len(classes) <= MOST_CLASSES_IN_A_TABLE else None,
        charts=figures,
        notes=[without_home(note) for note in run.notes],
        command=f"qiemamba train {' '.join(flags)} --config config.toml --out again",
        config=classifier.settings.toml(),
    )


def _quoted(path: str) -> str:
    """A path as it was typed. A shell expands ~ only outside quotes."""
    text = without_home(path)
    return f"~/{shlex.quote(text[2:])}" if text.startswith("~/") else shlex.quote(text)


def _plot_names(view: View, preview: Preview) -> list[tuple[str, Window]]:
    """Each tile's name, and its place on the pictures. A lone tile needs none."""
    if len(view.tiles) == 1:
        return []
    return [(Path(view.tiles[panel.tile].name).stem, panel.place) for panel in preview.panels]


def _pictures(run: TrainingRecord, preview: Preview) -> list[Picture]:
    classifier = run.classifier
    products = ("confidence",) if classifier.calibration else ()
    job = Job(Predictor(classifier, run.device), run.view, None, products, classifier.min_height)
    layers = map_preview(job, preview)
    pictures = [*scene_pictures(run.view, preview), label_picture(preview, run.labels)]
    if run.splits:
        pictures.append(split_picture(preview, run.labels, run.splits))
    blank = f"Ground below {job.min_height:g} m is left blank." if job.min_height else ""
    mapped = class_picture("Map", layers["map"], classifier.classes, blank)
    mapped.rgba[layers["map"] < 0] = BLANK  # or the colours beneath would pass for a class
    pictures.append(mapped)
    if "confidence" in layers:
        caption = "The calibrated probability that the mapped class is right."
        pictures.append(
            ramp_picture("Confidence", layers["confidence"], "magma", (0, 1), "{:.0%}", caption)
        )
    return pictures


def _spectra(run: TrainingRecord) -> list[charts.Chart]:
    if not run.classifier.sensor.bands:
        return []
    spectra, colours = MeanSpectra.of(run.view, run.labels), run.labels.classes.colours
    series = {str(index): (spectra.axis, mean) for index, mean in enumerate(spectra.means)}
    title = "Mean spectrum of each class"
    return [charts.lines(title, series, spectra.axis_name, "Value", colours)]


def _curves(run: TrainingRecord) -> list[charts.Chart]:
    history, model = run.history, run.classifier.model
    if not history.step:
        return []
    distilled = isinstance(model, Network) and model.distilled
    right = "Agreement with its teachers" if distilled else "Accuracy, on augmented batches"
    series = {"Loss": (history.step, history.loss), right: (history.step, history.accuracy)}
    return [charts.lines("Training", series, "Step", "")]
