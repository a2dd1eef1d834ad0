"""`evaluate` for a map of classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiemamba.api.evaluate_request import Request
from qiemamba.assessment.evaluation import Evaluation, hectares
from qiemamba.assessment.verdict import record_verdict
from qiemamba.checking.comparison import Comparison, by_pixel
from qiemamba.checking.map_reader import GAP, NODATA, MapReader, Tally
from qiemamba.checking.reference import open_reference, refuse_own_map
from qiemamba.checking.surveys import as_points, as_sample_of_classes, by_design, refuse_lost_design
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.guard import write_text
from qiemamba.labels.classes import Classes
from qiemamba.labels.design import read_tickets
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import LabelFiles
from qiemamba.mapping.maps import Map
from qiemamba.progress import Watch


def evaluate_classes(mapped: Map, asked: Request, watch: Watch) -> Evaluation:
    reader = MapReader(mapped)
    zones = Zones.open(asked.zones, reader.rasters, asked.zone_field)
    labels, field = asked.labels, asked.label_field
    reference = None if labels is None else open_reference(labels, reader, field)
    census, comparison = _Census.of(reader, zones), None
    if reference is not None:
        comparison = _compare(reader, reference, zones, census, asked.probability_sample)
        refuse_own_map(reader, reference, comparison.matrix, field)
    result = _scores(reader, comparison, census)
    result["suggested"] = reference is not None and reference.suggested
    result["corrected_labels"] = 0 if reference is None else reference.corrected
    result["made_by"] = reader.provenance.made_by
    result["pixel_m"] = reader.rasters[0].grid.pixel_m
    if zones:
        result["zones"] = list(_zones(reader, zones, census, comparison))
    if mapped.min_height_m:
        result["gaps"] = _gaps(mapped, reader, census, comparison)
    record_verdict(result)
    if asked.page:
        from qiemamba.report.evaluation_page import evaluation_page

        classes = comparison.classes if comparison else reader.classes
        about = watch.notes, asked.title, asked.author
        write_text(asked.page, evaluation_page(result, reader, classes, zones, *about))
    return result


@dataclass(frozen=True, eq=False)
class _Census:
    """The pixels and area of each class, in the whole map and in each zone."""

    whole: Tally
    zones: list[Tally]
    nodata: np.ndarray  # pixels in each tile, but for those that another tile counts

    @classmethod
    def of(cls, reader: MapReader, zones: Zones | None) -> "_Census":
        classes = len(reader.classes)
        whole, nodata = Tally.empty(classes), np.zeros(len(reader.rasters), int)
        parts = [whole] * len(zones.names) if zones else []
        for patch in reader.patches("Measuring areas"):
            own = Tally.of(patch.kinds, patch.areas, classes)
            whole += own
            nodata[patch.tile] += own.all_pixels[NODATA]
            for zone, tally in zones.tallies(patch, classes) if zones else ():
                parts[zone] += tally
        return cls(whole, parts, nodata)


def _compare(
    reader: MapReader,
    reference: LabelFiles | Labels,
    zones: Zones | None,
    census: _Census,
    random: bool,
) -> Comparison:
    drawn = reference.drawn if isinstance(reference, LabelFiles) else None
    if drawn and (tickets := read_tickets(drawn.features)):
        return by_design(reader, drawn, tickets, zones)
    if random and reference.suggested:
        raise InputError(
            f"{reference.name} has places that `suggest` chose, so it is not a random sample. "
            "Draw one with `qiemamba sample`."
        )
    if not random:
        if drawn:
            refuse_lost_design(reader, drawn.features, census.whole)
        return by_pixel(reader, reference, zones)
    if isinstance(reference, LabelFiles):
        reference = as_points(reference, reader.rasters[0].grid)
        drawn = reference.drawn
    comparison = by_pixel(reader, reference, zones)
    areas = census.whole.among(comparison.classes, reader.classes).areas
    return as_sample_of_classes(reader, comparison, areas, drawn)


def _scores(reader: MapReader, comparison: Comparison | None, census: _Census) -> Evaluation:
    classes = comparison.classes if comparison else reader.classes
    matrix = comparison.matrix if comparison else np.zeros((len(classes), len(classes)), int)
    survey = comparison.survey if comparison else None
    result = Evaluation.of_matrix(matrix, classes, survey.sample.matrix() if survey else None)
    result["intervals"] = comparison.intervals if comparison else None
    result["area"] = _areas(reader, classes, census.whole.among(classes, reader.classes))
    result["trained_share"] = comparison.trained_share if comparison else None
    if survey:
        result.add_estimates(survey.sample, survey.blank)
        sampled = survey.sample.most_on_map()
        result["sample"]["share_of_map_sampled"] = float(sampled / census.whole.areas.sum())
        result["sample"]["moved"] = list(survey.moved)
    return result


def _areas(reader: MapReader, classes: Classes, tally: Tally) -> list[dict[str, Any]]:
    columns = classes.codes, classes.names, tally.pixels.tolist(), tally.areas.tolist()
    return [
        {"code": code, "name": name, "pixels": pixels, "hectares": hectares(area, reader.placed)}
        for code, name, pixels, area in zip(*columns, strict=True)
    ]


def _zones(
    reader: MapReader, zones: Zones, census: _Census, comparison: Comparison | None
) -> Iterator[dict[str, Any]]:
    """Each zone's areas and score. To save memory, all share the rows of classes that they lack."""
    lacking = _areas(reader, reader.classes, Tally.empty(len(reader.classes)))
    beyond = zones.areas_beyond(reader.rasters)
    for zone, (tally, outside) in enumerate(zip(census.zones, beyond, strict=True)):
        rows = list(lacking)
        for at in np.flatnonzero(tally.pixels):
            size = {
                "pixels": int(tally.pixels[at]),
                "hectares": hectares(tally.areas[at], reader.placed),
            }
            rows[at] = lacking[at] | size
        yield {
            "name": zones.names[zone],
            "pixels": int(tally.pixels.sum()),
            "hectares": hectares(tally.areas.sum(), reader.placed),
            "gap_hectares": hectares(tally.all_areas[GAP], reader.placed),
            "unmapped_hectares": hectares(tally.all_areas[NODATA] + outside, reader.placed),
            "area": rows,
        } | _zone_score(reader, comparison, zone, tally)


def _zone_score(
    reader: MapReader, comparison: Comparison | None, zone: int, tally: Tally
) -> dict[str, Any]:
    if comparison is None or zone not in comparison.zones:
        return {"support": 0, "overall_accuracy": None, "interval": None, "untested_share": None}
    score = comparison.zones[zone]
    areas = tally.among(comparison.classes, reader.classes).areas
    return {
        "support": int(score.count.sum()),
        "overall_accuracy": score.accuracy,
        "interval": score.interval,
        "untested_share": float(np.delete(areas, score.truth).sum() / areas.sum()),
    }


def _gaps(
    mapped: Map, reader: MapReader, census: _Census, comparison: Comparison | None
) -> dict[str, Any]:
    """The ground below the map's least height.

    Some files say how large their gaps are, but not where. Those are spread over their nodata.
    """
    pixels, area = float(census.whole.all_pixels[GAP]), census.whole.all_areas[GAP]
    for tile in np.flatnonzero(reader.hides_gaps):
        own = reader.gaps[tile]
        nodata = np.nan if own.missing_pixels is None else own.pixels + own.missing_pixels
        share = census.nodata[tile] / nodata  # under 1 where files overlap
        pixels, area = pixels + share * own.pixels, area + share * (own.area_m2 or 0)
    return {
        "min_height_m": mapped.min_height_m,
        "pixels": round(pixels) if np.isfinite(pixels) else None,
        "hectares": hectares(area, reader.placed),
        "labels": comparison.in_gaps + comparison.maybe_in_gaps if comparison else None,
        "labels_exact": not comparison or not comparison.maybe_in_gaps,
    }
