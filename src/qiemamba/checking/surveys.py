"""A map against a random sample: the points that `sample` drew, or a sample from elsewhere."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from qiemamba.assessment.area import FEWEST_A_CLASS, Sample, allocate
from qiemamba.checking.comparison import Comparison, Survey, Tallier
from qiemamba.checking.map_reader import MapReader, Tally
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.formats.vectors.values import cleaned, words
from qiemamba.geo.grid import Grid
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.design import COLUMN, Ticket, crs_key
from qiemamba.labels.from_vectors import Drawn
from qiemamba.labels.reading import LabelFiles
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted, listed

CENTRED = 0.8  # the mean cosine of places within their pixels: 1 at the centres, 0 if anywhere
FEWEST_ALLOTTED, ALLOTMENT_SLACK = 30, 0.05  # points; and the share that may be in other classes
COARSER = 1.4  # times the side of the map's pixels, which doubles the area
UNEVEN_WEIGHTS = 1.2


def as_points(reference: LabelFiles, grid: Grid) -> LabelFiles:
    """The labels with each plot reduced to its centre, since it is one unit of a sample."""
    for raster in (raster for part in reference.painted for raster in part.rasters):
        if (raster.grid.pixel_m or 0) > COARSER * (grid.pixel_m or np.inf):
            raise InputError(
                f"Each pixel of {raster.name} covers several of the map's, which would count as "
                "so many points. Give the sample as points, or leave out --probability-sample."
            )
    if not reference.drawn:
        return reference
    features = _centres(reference.drawn.features)
    if plots := np.sum(shapely.get_dimensions(reference.drawn.features.geometries) > 0):
        note(f"Scored {counted(plots, 'plot')} of the sample, each at its centre.")
    return replace(reference, drawn=replace(reference.drawn, features=features))


def _centres(features: Features) -> Features:
    shapes = features.geometries
    centres = shapely.centroid(shapes)
    outside = ~shapely.intersects(shapes, centres)
    centres[outside] = shapely.point_on_surface(shapes[outside])
    is_plot = shapely.get_dimensions(shapes) > 0
    return replace(features, geometries=np.where(is_plot, centres, shapes))


def as_sample_of_classes(
    reader: MapReader, comparison: Comparison, areas: np.ndarray, drawn: Drawn | None
) -> Comparison:
    """The labels as a sample whose strata are the map's classes, which have these `areas`."""
    classes, counts = comparison.classes, comparison.matrix.T
    thin = np.flatnonzero((areas > 0) & (counts.sum(axis=1) < FEWEST_A_CLASS))
    if len(thin):
        raise InputError(
            f"The sample has under two pixels mapped as {listed([classes.names[i] for i in thin])}"
            ", so no interval can be estimated. Sample every mapped class, or leave out "
            "--probability-sample."
        )
    blank = np.zeros(len(classes), int)
    if drawn and np.any(unanswered := (drawn.targets < 0) & drawn.features.are_points):
        kinds = reader.at_points(drawn.features).kinds[unanswered]
        np.add.at(blank, classes.positions_of(reader.classes)[kinds[kinds >= 0]], 1)
    sample, scores = Sample.by_map_class(counts, areas), {}
    for zone, score in comparison.zones.items():
        inside = np.zeros_like(counts)
        np.add.at(inside, (score.mapped, score.truth), score.count)
        scores[zone] = score.estimated(sample, inside[sample.mapped, sample.truth])
    return replace(comparison, survey=Survey(sample, blank[areas > 0]), zones=scores)


def by_design(
    reader: MapReader, drawn: Drawn, tickets: Mapping[int, Ticket], zones: Zones | None
) -> Comparison:
    """Score the map on points that `sample` drew, from any map. Deleted rows count as blank."""
    name = drawn.features.name
    if next(iter(tickets.values())).of_crowns:
        raise InputError(
            f"{name} is a sample of crowns, which cannot measure a map's areas. Give the crowns "
            "that it was drawn from, or draw from this map with `qiemamba sample`."
        )
    others = sorted(set(np.flatnonzero(drawn.targets >= 0)) - set(tickets))
    leave_out("rows that `sample` did not draw", [row + 1 for row in others])
    places, has_left = _drawn_places(drawn.features, tickets, reader.rasters[0].grid)
    is_answered = (drawn.targets >= 0) & ~shapely.is_missing(drawn.features.geometries)
    moved = _moved(name, tickets, is_answered, has_left)
    rows = answered_rows(drawn.targets, tickets, is_answered & ~has_left)
    strata = sampled_strata(name, tickets, rows)
    stratum, truth = np.array([tickets[row].stratum for row in rows]), drawn.targets[rows]
    under = reader.at_points(replace(places, geometries=places.geometries[rows], fields={}))

    tallier = Tallier(reader, drawn.classes, name, zones)
    tallier.add(truth, *under)
    comparison, pairing = tallier.result()
    areas = np.array([ticket.area_m2 for ticket in strata])
    sample = Sample(
        stratum=stratum,
        mapped=pairing.mapped[under.kinds.clip(-1)],
        truth=pairing.truth[truth].clip(0),
        count=np.ones(len(rows)),
        areas=areas,
        classes=len(pairing.classes),
    )
    blank = np.array([ticket.drawn for ticket in strata]) - np.bincount(stratum)
    scores = {
        zone: comparison.zones[zone].estimated(sample, np.bincount(own, minlength=len(rows)))
        for zone, own in (zones.members(reader.rasters, *under[1:]) if zones else ())
        if zone in comparison.zones
    }
    return replace(comparison, survey=Survey(sample, blank, moved), zones=scores)


def _drawn_places(
    features: Features, tickets: Mapping[int, Ticket], grid: Grid
) -> tuple[Features, np.ndarray]:
    """Each row as the point that was drawn, and whether its own shape has left that pixel.

    A ticket that gives no place in the map's CRS leaves the centre of the row's shape.
    """
    centres, crs = _centres(features).geometries, crs_key(grid.crs)
    rows = np.array([row for row, ticket in tickets.items() if ticket.crs == crs], int)
    x, y = np.array([(tickets[row].x, tickets[row].y) for row in rows]).reshape(-1, 2).T
    centres[rows] = shapely.points(x, y)
    at_row, at_col = np.floor(np.add(grid.pixels(x, y, grid.crs), 1e-6))
    pixels = shapely.box(at_col, at_row, at_col + 1, at_row + 1)
    has_left = np.zeros(len(features), bool)
    has_left[rows] = shapely.distance(features.in_pixels(grid, rows), pixels) > 0.01
    return replace(features, geometries=centres), has_left


def _moved(
    name: str, tickets: Mapping[int, Ticket], is_answered: np.ndarray, has_left: np.ndarray
) -> list[int]:
    """The numbers of the points whose answers are for other places than were drawn."""
    answered = {ticket.point for row, ticket in tickets.items() if is_answered[row]}
    moved = sorted({t.point for row, t in tickets.items() if is_answered[row] and has_left[row]})
    if 2 * len(moved) > len(answered):
        raise implausible(
            f"Of {counted(len(answered), 'point')} in {name}, {len(moved):,} have left the pixels "
            "that were drawn.",
            "their coordinates were rounded, measured again or saved in the wrong CRS",
            "If the answers are for the drawn pixels, join them to the file that `sample` wrote.",
        )
    return moved


def answered_rows(
    targets: np.ndarray, tickets: Mapping[int, Ticket], usable: np.ndarray
) -> list[int]:
    """One row for each point that has an answer. A point with two different answers has none."""
    rows = np.array([row for row in tickets if usable[row]], int)
    copies = [rows[own] for own in indices_by_key(np.array([tickets[row].point for row in rows]))]
    agreed = [int(own[0]) for own in copies if len(set(targets[own])) == 1]
    if len(agreed) < len(copies):
        note(f"Took {counted(len(copies) - len(agreed), 'point')} with two answers as blank.")
    return agreed


def sampled_strata(name: str, tickets: Mapping[int, Ticket], answered: list[int]) -> list[Ticket]:
    """One point's ticket for each stratum. Stops if a stratum has too few answers."""
    strata = {ticket.stratum: ticket for ticket in tickets.values()}
    expected = next(iter(strata.values())).strata
    answers = np.bincount([tickets[row].stratum for row in answered], minlength=expected)
    lacking = {
        stratum: min(FEWEST_A_CLASS, ticket.drawn) - answers[stratum]
        for stratum, ticket in strata.items()
    }
    done, wanted = {tickets[row].point for row in answered}, []
    for ticket in sorted(set(tickets.values()), key=lambda ticket: ticket.point):
        if lacking[ticket.stratum] > 0 and ticket.point not in done:
            lacking[ticket.stratum] -= 1
            wanted.append(ticket.point)
    if len(strata) < expected or max(lacking.values()) > 0:
        raise InputError(
            f"Rows have been deleted from {name}, and a stratum is left with under two "
            "points. Put them back from the file that `sample` wrote, and fill them in."
        )
    if wanted:
        raise InputError(
            f"{name} has under two answers in some of its strata, so their ground cannot "
            f"be estimated. Fill in at least the rows whose `point` is {listed(wanted, 40)}."
        )
    return [strata[stratum] for stratum in range(expected)]


def refuse_lost_design(reader: MapReader, features: Features, whole: Tally) -> None:
    """Stop at what was a sample. Scored without its weights, it would give a wrong accuracy.

    Labels may show one sign of it by chance. Any two of the three are taken as proof.
    """
    points = _centres(features)
    if not (points.are_points | shapely.is_missing(points.geometries)).all():
        return
    signs = _are_numbered(points) + are_centred(points, reader.rasters[0].grid)
    if signs == 2 or (signs == 1 and _are_allotted(reader, points, whole)):
        raise InputError(
            f"{features.name} looks like a file from `sample` that has lost its column {COLUMN}. "
            "Copy that back, or say --probability-sample if it was drawn from this map without "
            "--zones. If it is no random sample, rename its column point."
        )


def _are_numbered(points: Features) -> bool:
    """Whether the points are numbered in a column `point`, perhaps with a join's prefix."""
    columns = (cleaned(points.fields[n]) for n in points.fields if words(n)[-1:] == ["point"])
    return any(all(isinstance(cell, int) for cell in cells) for cells in columns)


def are_centred(points: Features, grid: Grid) -> bool:
    """Whether points lie at the centres of pixels, as those that a program chose do."""
    x, y = shapely.get_coordinates(points.geometries).T
    places = np.array(grid.pixels(x, y, points.crs))
    return bool(np.cos(2 * np.pi * (places - 0.5)).mean() > CENTRED)


def _are_allotted(reader: MapReader, points: Features, whole: Tally) -> bool:
    """Whether each class has the points that `sample` would give it, and not just its share."""
    kinds, strata = reader.at_points(points).kinds, np.flatnonzero(whole.pixels)
    counts = np.bincount(kinds[kinds >= 0], minlength=len(reader.classes))[strata]
    if not max(FEWEST_ALLOTTED, FEWEST_A_CLASS * len(strata)) <= counts.sum() <= whole.pixels.sum():
        return False
    quotas = allocate(counts.sum(), whole.areas[strata], whole.pixels[strata])
    weights = whole.areas[strata] / quotas
    astray = np.abs(counts - quotas).sum() / 2 / counts.sum()
    return bool(astray <= ALLOTMENT_SLACK and weights.max() > UNEVEN_WEIGHTS * weights.min())
