"""`evaluate`: score any class map against labels, and measure its areas."""

from typing import Any

import numpy as np

from qiemamba.assessment.area import olofsson
from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import Metrics
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels, class_counts
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import BOOTSTRAP_SIDE, spatial_blocks
from qiemamba.mapping.maps import READ_SIDE, Map
from qiemamba.progress import note

MOST_FOR_INTERVALS = 1_000_000


def evaluate(
    map: Any,
    labels: Any,
    *,
    label_field: str | None = None,
    probability_sample: bool = False,
) -> Metrics:
    """`map` is what `predict` returned, or rasters or an array of class codes.

    Say `probability_sample` only if the labels are a simple random sample of the map, or one
    stratified by its classes. Areas and accuracies are then estimated with intervals.
    """
    mapped = Map.open(map)
    reference = read_labels(labels, mapped.rasters["map"], label_field)
    reference, guess = _look_up(mapped, reference.present().among(mapped.classes))
    metrics = Metrics.of(reference.target, guess, reference.classes)
    metrics["intervals"] = None
    if len(reference) <= MOST_FOR_INTERVALS:
        blocks = spatial_blocks(reference, BOOTSTRAP_SIDE)
        metrics["intervals"] = block_intervals(reference.target, guess, blocks)
    metrics["area"] = _areas(mapped, reference.classes)
    if probability_sample:
        metrics["estimates"] = _estimates(metrics)
    return metrics


def _look_up(mapped: Map, labels: Labels) -> tuple[Labels, np.ndarray]:
    """The labels that the map gives a class, each place once, and that class."""
    guess = np.empty(len(labels), int)
    for tile, window, members in labels.windows(READ_SIDE):
        values = mapped.rasters["map"][tile].read(window)[0]
        codes = values[labels.places(members, window)]
        guess[members] = np.append(labels.classes.positions_of(mapped.classes), -1)[
            mapped.classes.positions(codes)
        ]
    kept = np.flatnonzero(guess >= 0)
    if not len(kept):
        raise InputError(f"Every label of {labels.name} lies on nodata in the map. Give others.")
    if len(kept) < len(labels):
        note(
            f"Dropped labels on nodata ({class_counts(labels.classes, labels.target[guess < 0])})."
        )
    if len(labels.tiles) > 1:
        kept = kept[np.sort(np.unique(labels.position[kept], axis=0, return_index=True)[1])]
    return labels[kept], guess[kept]


def _areas(mapped: Map, classes: Classes) -> list[dict[str, Any]]:
    counts = np.zeros((len(mapped.counts), len(classes)), int)
    counts[:, classes.positions_of(mapped.classes)] = mapped.counts
    sides = np.array([raster.grid.pixel_m for raster in mapped.rasters["map"]], float)
    hectares = map(_number, sides**2 @ counts / 10_000)
    columns = classes.codes, classes.names, counts.sum(axis=0).tolist(), hectares
    keys = "code", "name", "pixels", "hectares"
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _estimates(metrics: Metrics) -> dict[str, Any]:
    unit = "pixels" if metrics["area"][0]["hectares"] is None else "hectares"
    areas = np.array([row[unit] for row in metrics["area"]], float)
    counts = np.array(metrics["confusion_matrix"]).T
    if len(thin := np.flatnonzero((areas > 0) & (counts.sum(axis=1) < 2))):
        names = ", ".join(metrics["area"][index]["name"] for index in thin)
        raise InputError(
            f"The sample has under two pixels mapped as {names}, so no interval can be estimated. "
            "Sample every mapped class, or leave out --probability-sample."
        )
    estimates = olofsson(counts, areas)

    def entry(value: float, margin: float) -> dict[str, float | None]:
        return {"estimate": _number(value), "margin": _number(margin)}

    overall = entry(*map(float, estimates.pop("overall_accuracy")))
    per_class = [
        {"name": row["name"]} | {key: entry(v[i], m[i]) for key, (v, m) in estimates.items()}
        for i, row in enumerate(metrics["area"])
    ]
    return {"unit": unit, "overall_accuracy": overall, "per_class": per_class}


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
