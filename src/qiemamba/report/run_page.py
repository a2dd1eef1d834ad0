"""report.html: what one run's map is worth, and how to repeat it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.verdict import judge
from qiemamba.classifier.predictor import Predictor
from qiemamba.errors import for_shell
from qiemamba.geo.grid import Window
from qiemamba.labels.measurements import Measurements
from qiemamba.mapping.engine import Job
from qiemamba.mapping.preview_map import map_preview
from qiemamba.models.user_estimator import UserEstimator
from qiemamba.report import charts
from qiemamba.report.amount_pictures import amount_pictures
from qiemamba.report.amount_sections import ScoreSection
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
from qiemamba.report.tables import Confusion, class_scores, side_by_side
from qiemamba.report.training_record import TrainingRecord
from qiemamba.scene.preview import Preview
from qiemamba.scene.view import View
from qiemamba.training.fitting.loop import History
from qiemamba.wording import without_home

BLANK = (233, 237, 234, 255)  # the ground of the page's viewer
USUAL_PICTURES = 5  # extra sources add more, and then each is smaller, to bound the page's size


def run_page(run: TrainingRecord) -> str:
    classifier = run.classifier
    pixels = classifier.declared.preview_pixels
    pixels = pixels * USUAL_PICTURES // (USUAL_PICTURES + len(classifier.sensor.extra))
    preview = Preview.of(run.view, run.labels, pixels)
    template, findings = _of_amounts(run, preview) if run.pairs else _of_classes(run, preview)
    return render(
        template,
        **findings,
        metrics=classifier.metrics,
        preview=preview,
        plots=_plot_names(run.view, preview),
        notes=[without_home(note) for note in run.notes],
        command=_command(run),
        arguments=_arguments(run),
        config=classifier.settings.toml(),
    )


def _of_classes(run: TrainingRecord, preview: Preview) -> tuple[str, dict[str, Any]]:
    classifier, metrics = run.classifier, run.classifier.metrics
    assert isinstance(metrics, Metrics)
    classes = run.splits[0].test.classes if run.splits else classifier.classes
    counts = np.array(metrics["confusion_matrix"])
    return "run.html", {
        "verdict": judge(metrics),
        "classes": classes,
        "pictures": _pictures(run, preview),
        "class_rows": _class_table(metrics),
        "confusion": Confusion(counts, classes, counts) if counts.any() else None,
        "charts": [*_reliability(metrics), *_learning_curve(run.history), *_spectra(run)],
        "has_spectra": bool(classifier.sensor.bands),
    }


def _of_amounts(run: TrainingRecord, preview: Preview) -> tuple[str, dict[str, Any]]:
    classifier, scores = run.classifier, run.classifier.metrics
    assert isinstance(scores, AmountScores) and run.pairs
    section = ScoreSection.of(scores, run.pairs.measured, run.pairs.predicted)
    spectra = [] if isinstance(run.labels, Measurements) else _spectra(run)
    return "amount_run.html", {
        "verdict": section.verdict,
        "section": section,
        "target": classifier.target,
        "has_interval": bool(classifier.interval),
        "classes": classifier.classes,
        "pictures": [*scene_pictures(run.view, preview), *amount_pictures(run, preview)],
        "charts": [*_learning_curve(run.history), *spectra],
        "has_spectra": bool(spectra),
    }


def _class_table(metrics: Metrics) -> list[list[str]]:
    rows = [["Class", "Code", "Spectra" if "library" in metrics else "Labelled pixels"]] + [
        [row["name"], str(row["code"]), f"{row.get('train_pixels', 0):,}"]
        for row in metrics["per_class"]
    ]
    if library := metrics.get("library"):
        (_, *headings), *scores = class_scores(library)
        return side_by_side(rows, [["Held-out spectra", *headings], *scores])
    return side_by_side(rows, class_scores(metrics)) if metrics["pixels"] else rows


def _command(run: TrainingRecord) -> str | None:
    """The command that repeats the run, or None if it was given objects in memory."""
    items = (item for given in run.inputs.values() for item in given.items)
    if any(item.in_memory for item in items) or isinstance(run.classifier.model, UserEstimator):
        return None
    flags = [flag + _quoted(word) for flag, given in run.inputs.items() for word in given.words]
    if run.classifier.own_network:
        flags.append(f"--model {_quoted(run.classifier.settings.model)}")
    return f"qiemamba train {' '.join(flags)} --config config.toml --out again"


def _arguments(run: TrainingRecord) -> str:
    """What Python's `train` needs, beside the settings, to repeat the run."""
    given = {
        "test_labels": "--test-labels " in run.inputs,
        "start_from": run.classifier.metrics["adapted"],
        "model": run.classifier.own_network or isinstance(run.classifier.model, UserEstimator),
    }
    return ", ".join(["scene", "labels", *(f"{name}={name}" for name in given if given[name])])


def _quoted(path: str) -> str:
    """A path as it was typed. A shell expands ~ only outside quotes."""
    text = without_home(path)
    return f"~/{for_shell(text[2:])}" if text.startswith("~/") else for_shell(text)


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
    pictures = scene_pictures(run.view, preview)
    if run.labels:
        pictures.append(label_picture(preview, run.labels))
    if run.splits:
        pictures.append(split_picture(preview, run.labels, run.splits))
    blank = f"Ground below {job.min_height:g} m is left blank." if job.min_height else ""
    mapped = class_picture("Map", layers["map"], classifier.classes, blank)
    mapped.rgba[layers["map"] < 0] = BLANK  # or the colours beneath would pass for a class
    pictures.append(mapped)
    if "confidence" in layers:
        caption = "The chance that the mapped class is right, as the model judges it."
        pictures.append(
            ramp_picture("Confidence", layers["confidence"][0], "magma", (0, 1), "{:.0%}", caption)
        )
    return pictures


def _spectra(run: TrainingRecord) -> list[charts.Chart]:
    if not run.classifier.sensor.bands:
        return []
    if run.library:
        spectra = MeanSpectra.of_library(run.view, run.library)
    else:
        spectra = MeanSpectra.of(run.view, run.labels)
    colours = run.labels.classes.colours
    series = {str(index): (spectra.axis, mean) for index, mean in enumerate(spectra.means)}
    title = "Mean spectrum of each class"
    chart = charts.lines(title, series, spectra.axis_name, "Value", colours)
    explanation = "What the sensor saw. Classes whose lines lie together are hard to tell apart."
    return [replace(chart, explanation=explanation)]


def _reliability(metrics: Metrics) -> list[charts.Chart]:
    bins = (metrics["calibration"] or {}).get("reliability")
    if not bins:
        return []
    explanation = "Dots below the dashed line are overconfident. Larger dots hold more pixels."
    return [replace(charts.reliability_diagram(bins), explanation=explanation)]


def _learning_curve(history: History) -> list[charts.Chart]:
    if not history.step:
        return []
    chart = charts.lines("Training", {"": (history.step, history.loss)}, "Step", "Misfit")
    explanation = (
        "How far the model's answers were from those that it was taught. It should fall, and "
        "then level off. It is no test of the map."
    )
    return [replace(chart, explanation=explanation)]
