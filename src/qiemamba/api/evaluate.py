"""`evaluate`: measure any class map's areas, and score it against labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.evaluation import Evaluation
from qiemamba.errors import InputError
from qiemamba.guard import claim, write_text
from qiemamba.labels.classes import Classes
from qiemamba.labels.design import read_tickets, refuse_lost_design
from qiemamba.labels.files import label_paths
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import LabelFiles
from qiemamba.mapping.comparison import Comparison, as_sample_of_classes, by_design, by_pixel
from qiemamba.mapping.ground import GAP, NODATA, Ground, Tally
from qiemamba.mapping.maps import Map
from qiemamba.mapping.zones import Zones
from qiemamba.progress import Watch
from qiemamba.wording import M2_A_HECTARE

NEARLY_ALL = 0.98  # of a zone's area: pixels do not follow its edge exactly


def evaluate(
    map: Any,
    labels: Any = None,
    *,
    label_field: str | None = None,
    probability_sample: bool = False,
    zones: Any = None,
    zone_field: str | None = None,
    report: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """`map` is what `predict` returned, or rasters or an array of class codes.

    Points that `sample` drew are recognised. Say `probability_sample` only if other labels are a
    simple random sample of the map, or one stratified by its classes. For either, the scores are
    estimates for the whole map, weighted by area.
    """
    page = None if report is None else Path(report)
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} must end in .html.")
    if labels is None and (probability_sample or label_field):
        raise InputError("--label-field and --probability-sample describe labels. Add --labels.")
    mapped = Map.open(map)
    ground = Ground(mapped)
    inputs = [*ground.files, *label_paths(labels), *label_paths(zones)] if page else []
    with claim([page] if page else [], inputs, overwrite), Watch() as watch:
        areas = None if zones is None else Zones.open(zones, ground.rasters, zone_field)
        reference = _open(labels, ground, label_field)
        census = _Census.of(ground, areas)
        comparison = _compare(ground, reference, census, probability_sample)
        result = _scores(ground, comparison, census)
        result["suggested"] = reference is not None and reference.suggested
        if areas:
            result["zones"] = list(_zones(ground, areas, census))
        if mapped.min_height_m:
            result["gaps"] = _gaps(mapped, ground, census, comparison)
        if page:
            from qiemamba.report.evaluation import evaluation_page

            classes = comparison.classes if comparison else ground.classes
            write_text(page, evaluation_page(result, ground, classes, areas, watch.notes))
    return result


def _open(labels: Any, ground: Ground, field: str | None) -> LabelFiles | Labels | None:
    if labels is None or isinstance(labels, Labels):
        return labels
    return LabelFiles.open(labels, ground.rasters, field)


@dataclass(frozen=True, eq=False)
class _Census:
    """The ground of each class, in the whole map and in each zone."""

    whole: Tally
    zones: list[Tally]
    gaps: Tally  # of one class
    nodata: np.ndarray  # pixels in each tile, but for those that another tile counts

    @classmethod
    def of(cls, ground: Ground, zones: Zones | None) -> "_Census":
        classes = len(ground.classes)
        whole, nodata = Tally.empty(classes), np.zeros(len(ground.rasters), int)
        gaps = Tally.empty(1)
        parts = [whole] * len(zones.names) if zones else []
        for patch in ground.patches("Measuring areas"):
            whole += Tally.of(patch.kinds, patch.areas, classes)
            areas = patch.areas[patch.kinds == GAP]
            gaps += Tally(np.array([len(areas)]), np.array([areas.sum()]))
            nodata[patch.tile] += np.count_nonzero(patch.kinds == NODATA)
            for zone, tally in zones.tallies(patch, classes) if zones else ():
                parts[zone] += tally
        return cls(whole, parts, gaps, nodata)


def _compare(
    ground: Ground, reference: LabelFiles | Labels | None, census: _Census, random: bool
) -> Comparison | None:
    if reference is None:
        return None
    drawn = reference.drawn if isinstance(reference, LabelFiles) else None
    if drawn and (tickets := read_tickets(drawn.features)):
        return by_design(ground, drawn, tickets)
    if random and reference.suggested:
        raise InputError(
            f"{reference.name} has places that `suggest` chose, so it is not a random sample. "
            "Draw one with `qiemamba sample`."
        )
    if drawn and not random:
        refuse_lost_design(drawn.features, ground.rasters[0].grid)
    comparison = by_pixel(ground, reference)
    if not random:
        return comparison
    areas = census.whole.among(comparison.classes, ground.classes).areas
    return as_sample_of_classes(ground, comparison, areas, drawn)


def _scores(ground: Ground, comparison: Comparison | None, census: _Census) -> Evaluation:
    classes = comparison.classes if comparison else ground.classes
    matrix = comparison.matrix if comparison else np.zeros((len(classes), len(classes)), int)
    survey = comparison.survey if comparison else None
    result = Evaluation.of_matrix(matrix, classes, survey.sample.matrix() if survey else None)
    result["intervals"] = comparison.intervals if comparison else None
    result["area"] = _areas(ground, classes, census.whole.among(classes, ground.classes))
    if survey:
        result.add_estimates(survey.sample, survey.blank)
        result["sample"]["share_of_map_sampled"] = float(survey.area_m2 / census.whole.areas.sum())
    return result


def _areas(ground: Ground, classes: Classes, tally: Tally) -> list[dict[str, Any]]:
    columns = classes.codes, classes.names, tally.pixels.tolist(), tally.areas.tolist()
    return [
        {
            "code": code,
            "name": name,
            "pixels": pixels,
            "hectares": area / M2_A_HECTARE if ground.placed else None,
        }
        for code, name, pixels, area in zip(*columns, strict=True)
    ]


def _zones(ground: Ground, zones: Zones, census: _Census) -> Iterator[dict[str, Any]]:
    for name, tally, own_area in zip(zones.names, census.zones, zones.areas, strict=True):
        mapped = float(tally.areas.sum())
        yield {
            "name": name,
            "pixels": int(tally.pixels.sum()),
            "hectares": mapped / M2_A_HECTARE if ground.placed else None,
            "unmapped_hectares": (
                float(own_area - mapped) / M2_A_HECTARE if mapped < NEARLY_ALL * own_area else 0.0
            ),
            "area": _areas(ground, ground.classes, tally),
        }


def _gaps(
    mapped: Map, ground: Ground, census: _Census, comparison: Comparison | None
) -> dict[str, Any]:
    """Where a file only says how large its gaps are, they are taken to be even over its nodata."""
    pixels, area = float(census.gaps.pixels[0]), float(census.gaps.areas[0])
    for tile in np.flatnonzero(ground.hides_gaps):
        own = ground.gaps[tile]
        nodata = np.nan if own.missing_pixels is None else own.pixels + own.missing_pixels
        share = census.nodata[tile] / nodata  # under 1 where files overlap
        pixels, area = pixels + share * own.pixels, area + share * (own.area_m2 or 0)
    known = np.isfinite(pixels)
    return {
        "min_height_m": mapped.min_height_m,
        "pixels": round(pixels) if known else None,
        "hectares": float(area) / M2_A_HECTARE if known and ground.placed else None,
        "labels": comparison.in_gaps + comparison.maybe_in_gaps if comparison else None,
        "labels_exact": not comparison or not comparison.maybe_in_gaps,
    }
