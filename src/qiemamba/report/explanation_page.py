"""The page that `explain` writes: importance as bars, under the classes' mean spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiemamba.explaining.explanation import Explanation
from qiemamba.labels.classes import Classes
from qiemamba.report.charts import Chart, drawing
from qiemamba.report.page import render
from qiemamba.report.spectra import MeanSpectra

MOST_CLASS_CHARTS = 48
BARS, FAINT = "#b9d3c3", "#c4c4c4"
LOWEST_TOP = 5  # points, so that noise is not drawn tall


def explanation_page(
    found: Explanation,
    spectra: MeanSpectra | None,
    classes: Classes,
    about: str,
    notes: Sequence[str],
) -> str:
    return render(
        "explanation.html",
        found=found,
        about=about,
        classes=classes,
        overall=spectra and _overall(found, spectra, classes),
        by_class=_by_class(found, spectra, classes) if spectra else [],
        notes=notes,
    )


def _overall(found: Explanation, spectra: MeanSpectra, classes: Classes) -> Chart:
    values = np.array([group["importance"] for group in found.bands])
    with drawing(chart := Chart("All classes"), (9, 3.8)) as axes:
        lines = _bars(axes, found, spectra, values, values)
        for mean, colour in zip(spectra.means, classes.colours, strict=True):
            lines.plot(spectra.axis, mean, color=colour, lw=1.3)
    return chart


def _by_class(found: Explanation, spectra: MeanSpectra, classes: Classes) -> list[Chart]:
    """A chart for each class, all on one scale, with the other classes' spectra behind its own."""
    names, charts = found.class_names[:MOST_CLASS_CHARTS], []
    values = np.array([[group["by_class"][name] for group in found.bands] for name in names])
    for name, own in zip(names, values, strict=True):
        at = classes.names.index(name)
        chart = Chart(name if classes.is_named(at) else f"Class {name}")
        with drawing(chart, (4.4, 2.6)) as axes:
            lines = _bars(axes, found, spectra, own, values)
            lines.plot(spectra.axis, spectra.means.T, color=FAINT, lw=0.5)
            lines.plot(spectra.axis, spectra.means[at], color=classes.colours[at], lw=1.8)
        charts.append(chart)
    return charts


def _bars(
    axes: Any, found: Explanation, spectra: MeanSpectra, values: np.ndarray, scale: np.ndarray
) -> Any:
    """Draw each group as wide as its bands, and give the axes for spectra that lie over them."""
    spans = [group["range_nm"] or (group["first"], group["last"]) for group in found.bands]
    low, high = np.array(spans, float).T
    steps = np.abs(np.diff(spectra.axis))
    step = np.nanmedian(steps) if np.isfinite(steps).any() else 1
    axes.bar((low + high) / 2, 100 * values, high - low + step, color=BARS, edgecolor="white")
    axes.axhline(0, color="#999", lw=0.6)
    limits = min(105 * scale.min(), 0), max(105 * scale.max(), LOWEST_TOP)
    axes.set(xlabel=spectra.axis_name, ylabel="Importance (points)", ylim=limits)
    lines = axes.twinx()
    lines.set(ylabel="Mean value")
    lines.spines["right"].set_visible(True)
    return lines
