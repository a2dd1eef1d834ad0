"""The pictures on the page of a run of fractions or of a number."""

import numpy as np

from qiemamba.classifier.predictor import Predictor
from qiemamba.labels.measurements import Measurements
from qiemamba.mapping.engine import Job
from qiemamba.mapping.plotting import blended
from qiemamba.mapping.preview_map import map_preview
from qiemamba.mapping.writing.targets import FractionTarget, MapTarget, NumberTarget
from qiemamba.report.pictures import Picture, label_picture, ramp_picture, split_picture
from qiemamba.report.training_record import TrainingRecord
from qiemamba.scene.preview import Preview

MOST_CLASSES_ALONE = 6  # that get a picture of their own


def amount_pictures(run: TrainingRecord, preview: Preview) -> list[Picture]:
    """The labels, the split, the map, and then each class's share or the interval's width."""
    classifier, target = run.classifier, run.classifier.target
    products = ("interval",) if classifier.interval else ()
    job = Job(Predictor(classifier, run.device), run.view, None, products, classifier.min_height)
    layers = map_preview(job, preview)

    pictures = [_labels(run, preview)] if run.labels else []
    if run.splits:
        pictures.append(split_picture(preview, run.labels, run.splits))
    pictures.append(_picture("Map", layers["map"], target))
    if isinstance(target, FractionTarget):
        for at in sorted(np.argsort(target.usual)[-MOST_CLASSES_ALONE:]):
            name, shares = target.classes.names[at], layers["map"][at]
            caption = "This class's share of each pixel."
            pictures.append(
                ramp_picture(f"Share: {name}", shares, "viridis", (0, 1), "{:.0%}", caption)
            )
    if "interval" in layers:
        width = layers["interval"][1] - layers["interval"][0]
        span, caption = (0, np.nanmax(width)), "How far apart the ends of the 90% interval lie."
        pictures.append(ramp_picture("Interval", width, "magma", span, "{:.4g}", caption))
    return pictures


def _labels(run: TrainingRecord, preview: Preview) -> Picture:
    if not isinstance(run.labels, Measurements):
        return label_picture(preview, run.labels)
    blank = np.full(preview.shape, np.nan, "float32")
    canvases = [preview.mark(run.labels, own, blank.copy()) for own in run.labels.value.T]
    return _picture("Measured", np.array(canvases), run.classifier.target)


def _picture(title: str, values: np.ndarray, target: MapTarget) -> Picture:
    """Of true values (bands, rows, cols), with NaN for none."""
    if isinstance(target, NumberTarget):
        caption = ", ".join(filter(None, [target.classes.names[0], target.unit]))
        return ramp_picture(title, values[0], "viridis", target.shown, "{:.4g}", caption)
    caption = "Each pixel blends the colours of its classes, by their shares."
    return Picture(title, blended(values, target.classes), target.classes, caption=caption)
