"""report.html: what one run's map is worth, and how to repeat it."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiemamba.assessment.verdict import verdict
from qiemamba.classifier.file import Model
from qiemamba.formats.source import Source
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split, thinned
from qiemamba.mapping.canvas import map_preview
from qiemamba.mapping.engine import Job
from qiemamba.models.qie import Qie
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
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene
from qiemamba.training.loop import History

# Fixed, so that the same run always gives the same page. Each takes some seconds to map.
PREVIEW_PIXELS = {"qie": 1_200_000, "cnn1d": 700_000, "coupled-cnn": 150_000}
SLOW_PREVIEW_PIXELS = 10_000
MOST_CLASSES_IN_A_TABLE = 64
SPECTRA_PIXELS = 20_000


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    scene: Scene
    labels: Labels
    splits: list[Split]
    history: History
    notes: tuple[str, ...]
    inputs: Mapping[str, Source]  # by the name of their flag
    device: str


def run_page(run: Run) -> str:
    model, metrics = run.model, run.model.metrics
    pixels = PREVIEW_PIXELS.get(model.settings.model, SLOW_PREVIEW_PIXELS)
    preview = Preview.of(run.scene, run.labels, pixels)
    classes = run.splits[0].test.classes if run.splits else model.classes
    matrix = np.array(metrics["confusion_matrix"])
    figures = [*_spectra(run), *_curves(run.history)]
    if metrics["calibration"]:
        figures.insert(0, charts.reliability_diagram(metrics["calibration"]["reliability"]))
    if len(classes) > MOST_CLASSES_IN_A_TABLE:
        figures.append(charts.heat_map("Confusion matrix, as shares of each row", matrix))
    flags = [f"--{flag} {_quoted(given)}" for flag, given in run.inputs.items()]
    return render(
        "run.html",
        verdict=verdict(metrics),
        metrics=metrics,
        classes=classes,
        preview=preview,
        pictures=_pictures(run, preview),
        matrix=matrix if run.splits and len(classes) <= MOST_CLASSES_IN_A_TABLE else None,
        charts=figures,
        notes=run.notes,
        command=f"qiemamba train {' '.join(flags)} --config config.toml --out again",
        config=model.settings.toml(),
        date=time.strftime("%Y-%m-%d"),
    )


def _quoted(given: Source) -> str:
    """A path as it was typed, but without the user's home folder: the page is for sending on."""
    text, home = given.text or str(given), str(Path.home())
    if len(home) > 1 and text.startswith(f"{home}/"):
        return f"~/{shlex.quote(text.removeprefix(home)[1:])}"
    return shlex.quote(text)


def _pictures(run: Run, preview: Preview) -> list[Picture]:
    model = run.model
    products = ["confidence"] * bool(model.calibration)
    products += ["hsi_weight"] * (isinstance(model.network, Qie) and all(run.scene.counts))
    layers = map_preview(Job(model, run.scene, None, tuple(products), run.device), preview)
    pictures = [*scene_pictures(run.scene, preview), label_picture(preview, run.labels)]
    if run.splits:
        pictures.append(split_picture(preview, run.labels, run.splits))
    pictures.append(class_picture("Map", layers["map"], model.classes))
    if "confidence" in layers:
        caption = "The calibrated probability that the mapped class is right."
        pictures.append(
            ramp_picture("Confidence", layers["confidence"], "magma", (0, 1), "{:.0%}", caption)
        )
    if "hsi_weight" in layers:
        caption = (
            "The cube's weight against LiDAR in the last fusion step. Both also enter before it."
        )
        span = (0.27, 0.73)  # all that a softmax of two sigmoids can reach
        pictures.append(
            ramp_picture(
                "Cube or LiDAR", layers["hsi_weight"], "PuOr", span, "{:.0%} cube", caption
            )
        )
    return pictures


def _spectra(run: Run) -> list[charts.Chart]:
    scene, labels = run.scene, thinned(run.labels, SPECTRA_PIXELS, 0)
    if not scene.bands:
        return []
    sums = np.zeros((len(labels.classes), scene.counts[0]))
    for tile, window, members in labels.windows(64):
        if block := scene.read(tile, window):
            spectra = block.hsi[:, *labels.places(members, window)]
            np.add.at(sums, labels.target[members], spectra.T * scene.scale)
    axis = np.array(scene.bands.kept_nm or np.add(scene.bands.kept, 1), float)
    steps = np.diff(axis, prepend=axis[0])
    gaps = np.flatnonzero(steps > 3 * np.median(steps))  # lines break where bands were dropped
    means = np.insert(sums / labels.counts[:, None].clip(1), gaps, np.nan, axis=1)
    series = {str(k): (np.insert(axis, gaps, np.nan), mean) for k, mean in enumerate(means)}
    x = "Wavelength (nm)" if scene.bands.kept_nm else "Band"
    return [charts.lines("Mean spectrum of each class", series, x, "Value", labels.classes.colours)]


def _curves(history: History) -> list[charts.Chart]:
    series = {"Loss": (history.step, history.loss), "Accuracy": (history.step, history.accuracy)}
    return (
        [charts.lines("Training, on augmented batches", series, "Step", "")] if history.step else []
    )
