"""A map against its reference: pixel by pixel, or as the points of a random sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import shapely

from qiemamba.assessment.area import FEWEST_A_CLASS, Sample
from qiemamba.assessment.intervals import block_intervals
from qiemamba.checking.map_reader import GAP, NO_CLASS, NODATA, MapReader
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.labels.design import Ticket
from qiemamba.labels.from_vectors import Drawn
from qiemamba.labels.pixels import Labels, runs
from qiemamba.labels.reading import LabelFiles
from qiemamba.labels.splits import BOOTSTRAP_SIDE, spatial_blocks
from qiemamba.progress import note, track
from qiemamba.wording import counted, listed

MOST_FOR_INTERVALS = 1_000_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A random sample, and for each stratum the points that were drawn but have no answer."""

    sample: Sample
    blank: np.ndarray
    area_m2: float  # that it was drawn from


@dataclass(frozen=True, eq=False)
class Comparison:
    classes: Classes  # the map's, and any that only the reference has
    matrix: np.ndarray  # pixels, with the reference in rows
    in_gaps: int  # labelled pixels
    maybe_in_gaps: int  # more of them, on the nodata of files that do not say which is which
    intervals: dict[str, list[float]] | None = None
    survey: Survey | None = None


@dataclass(frozen=True, eq=False)
class _Matched:
    """Where the reference's classes and the map's stand among both. Index -1 gives -1."""

    classes: Classes
    truth: np.ndarray
    mapped: np.ndarray

    @classmethod
    def of(
        cls, reader: MapReader, reference: Classes, present: np.ndarray, name: str
    ) -> "_Matched":
        classes, positions = reader.classes.met_with(reference.only(present.tolist()), name)
        truth = np.full(len(reference) + 1, -1)
        truth[present] = positions
        return cls(classes, truth, np.append(classes.positions_of(reader.classes), -1))

    def matrix(self, tally: np.ndarray) -> np.ndarray:
        """From pixels by the reference's own classes and the map's own."""
        truth, mapped = np.nonzero(tally)
        matrix = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(matrix, (self.truth[truth], self.mapped[mapped]), tally[truth, mapped])
        return matrix


class _Counter:
    """Labelled pixels by their class and the map's, each place once."""

    def __init__(self, reader: MapReader, reference: Classes, name: str) -> None:
        self.reader, self.reference, self.name = reader, reference, name
        # The kinds that are no class are the last columns, where their negative numbers lead.
        self.tally = np.zeros((len(reference), len(reader.classes) + NO_CLASS), int)
        self.hides_gaps, self.maybe_in_gaps = reader.hides_gaps, 0

    def add(self, truth: np.ndarray, kinds: np.ndarray, tiles: np.ndarray) -> None:
        width = self.tally.shape[1]
        cells = truth * width + np.where(kinds < 0, kinds + width, kinds)
        self.tally += np.bincount(cells, minlength=self.tally.size).reshape(self.tally.shape)
        self.maybe_in_gaps += int(self.hides_gaps[tiles[kinds == NODATA]].sum())

    def result(self) -> tuple[Comparison, _Matched]:
        scored, dropped = self.tally[:, :-NO_CLASS], self.tally[:, NODATA]
        present = np.flatnonzero(scored.sum(axis=1) + dropped + self.tally[:, GAP])
        if not scored.any():
            raise InputError(
                f"Every label of {self.name} is claimed by two classes or lies where the map has "
                "no class. Give others."
            )
        if dropped.any():
            counts = [f"{self.reference.names[at]}: {dropped[at]}" for at in dropped.nonzero()[0]]
            note(f"Dropped labels on nodata ({', '.join(counts)}).")
        matched = _Matched.of(self.reader, self.reference, present, self.name)
        in_gaps, matrix = int(self.tally[:, GAP].sum()), matched.matrix(scored)
        return Comparison(matched.classes, matrix, in_gaps, self.maybe_in_gaps), matched


def by_pixel(reader: MapReader, reference: LabelFiles | Labels) -> Comparison:
    """Holds one window at a time, and all labels only while they are few enough for intervals."""
    counter = _Counter(reader, reference.classes, reference.name)
    if isinstance(reference, Labels):
        labels: Labels | None = reference
        counter.add(reference.target, reader.at_labels(reference), reference.tile)
    else:
        labels = _streamed(reader, reference, counter)
    comparison, matched = counter.result()
    if labels is None or len(labels) > MOST_FOR_INTERVALS:
        return comparison
    kinds = reader.at_labels(labels)
    labels, guess = labels[kinds >= 0], matched.mapped[kinds[kinds >= 0]]
    blocks = spatial_blocks(labels, BOOTSTRAP_SIDE)
    intervals = block_intervals(matched.truth[labels.target], guess, blocks)
    return replace(comparison, intervals=intervals)


def _streamed(reader: MapReader, reference: LabelFiles, counter: _Counter) -> Labels | None:
    kept, total = [], 0
    for piece in track(reference.pieces(), "Scoring"):
        labels, window = piece.labels, piece.window
        kinds = reader.kinds(piece.tile, window)[labels.row - window.row, labels.col - window.col]
        counter.add(labels.target, kinds, labels.tile)
        total += len(labels)
        if total <= MOST_FOR_INTERVALS:
            kept.append(piece)
    return reference.gathered(kept) if total <= MOST_FOR_INTERVALS else None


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
    if drawn and counts.sum() > 2 * len(drawn.features):
        note(
            "The labels have several pixels each. Those err together, so intervals are too narrow."
        )
    blank = np.zeros(len(classes), int)
    if drawn and np.any(unanswered := (drawn.targets < 0) & drawn.features.are_points):
        kinds = reader.at_points(drawn.features)[0][unanswered]
        np.add.at(blank, classes.positions_of(reader.classes)[kinds[kinds >= 0]], 1)
    survey = Survey(Sample.by_map_class(counts, areas), blank[areas > 0], areas.sum())
    return replace(comparison, survey=survey)


def by_design(reader: MapReader, drawn: Drawn, tickets: Mapping[int, Ticket]) -> Comparison:
    """The points that `sample` drew, from this map or another. Deleted rows count as blank."""
    name = drawn.features.name
    if others := len(set(np.flatnonzero(drawn.targets >= 0)) - set(tickets)):
        note(f"Left out {counted(others, 'label')} that `sample` did not draw.")
    rows = _answered(drawn, tickets)
    strata = _strata(name, tickets, rows)
    stratum, truth = np.array([tickets[row].stratum for row in rows]), drawn.targets[rows]
    kinds, tiles = (column[rows] for column in reader.at_points(drawn.features))

    counter = _Counter(reader, drawn.classes, name)
    counter.add(truth, kinds, tiles)
    comparison, matched = counter.result()
    areas = np.array([ticket.area_m2 for ticket in strata])
    sample = Sample(
        stratum=stratum,
        mapped=matched.mapped[kinds.clip(-1)],
        truth=matched.truth[truth].clip(0),
        count=np.ones(len(rows)),
        areas=areas,
        classes=len(matched.classes),
    )
    blank = np.array([ticket.drawn for ticket in strata]) - np.bincount(stratum)
    return replace(comparison, survey=Survey(sample, blank, areas.sum()))


def _answered(drawn: Drawn, tickets: Mapping[int, Ticket]) -> list[int]:
    """One row for each point that has an answer, and only one answer."""
    usable = (drawn.targets >= 0) & ~shapely.is_missing(drawn.features.geometries)
    rows = np.array([row for row in tickets if usable[row]], int)
    copies = [rows[own] for own in runs(np.array([tickets[row].point for row in rows]))]
    agreed = [int(own[0]) for own in copies if len(set(drawn.targets[own])) == 1]
    if len(agreed) < len(copies):
        note(f"Took {counted(len(copies) - len(agreed), 'point')} with two answers as blank.")
    return agreed


def _strata(name: str, tickets: Mapping[int, Ticket], answered: list[int]) -> list[Ticket]:
    """A ticket of each stratum. Stops where one has too few answers to stand for its ground."""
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
            f"Rows have been deleted from {name}, and a class of the map is left with under two "
            "points. Put them back from the file that `sample` wrote, and fill them in."
        )
    if wanted:
        raise InputError(
            f"{name} has under two answers in some of the map's classes, so their ground cannot "
            f"be estimated. Fill in at least the rows whose `point` is {listed(wanted, 40)}."
        )
    return [strata[stratum] for stratum in range(expected)]
