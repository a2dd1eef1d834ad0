"""A map against its reference, pixel by pixel."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qiemamba.assessment.area import Sample
from qiemamba.assessment.intervals import block_intervals
from qiemamba.checking.map_reader import GAP, NO_CLASS, NODATA, MapReader
from qiemamba.checking.pairing import Pairing, check_codes, settle_background
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import LabelFiles
from qiemamba.labels.sketch import Sums
from qiemamba.labels.splits import interval_blocks
from qiemamba.progress import track
from qiemamba.rules.declared import leave_out

MOST_FOR_INTERVALS = 1_000_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A random sample, and for each stratum the points that were drawn but have no answer."""

    sample: Sample
    blank: np.ndarray
    moved: Sequence[int] = ()  # the numbers of points that count as blank for leaving their pixels


@dataclass(frozen=True, eq=False)
class ZoneScore:
    """The scored pixels in one zone: `count` of them with each pair of `truth` and `mapped`."""

    truth: np.ndarray
    mapped: np.ndarray
    count: np.ndarray
    accuracy: float  # weighted, for a sample
    interval: list[float] | None = None

    def estimated(self, sample: Sample, inside: np.ndarray) -> "ZoneScore":
        """This score, with its accuracy estimated from the sample's points `inside` the zone."""
        accuracy, interval = sample.accuracy_within(inside)
        return replace(self, accuracy=accuracy, interval=interval)


@dataclass(frozen=True, eq=False)
class Comparison:
    classes: Classes  # the map's, and any that only the reference has
    matrix: np.ndarray  # pixels, with the reference in rows
    in_gaps: int  # labelled pixels
    maybe_in_gaps: int  # more of them, on the nodata of files that do not say which is which
    trained_share: float | None  # of the labels; None if none are known to have trained the map
    intervals: dict[str, list[float]] | None = None
    survey: Survey | None = None
    zones: Mapping[int, ZoneScore] = field(default_factory=dict)  # those with scored pixels


class Tallier:
    """Counts labelled pixels by their class and the map's, each place once."""

    def __init__(
        self, reader: MapReader, reference: Classes, name: str, zones: Zones | None
    ) -> None:
        self.reader, self.reference, self.name, self.zones = reader, reference, name, zones
        self.zone_tallies: dict[int, Counter[int]] = defaultdict(Counter)  # by cell of `tally`
        # GAP, NODATA and ELSEWHERE are negative, and so index the last columns.
        self.tally = np.zeros((len(reference), len(reader.classes) + NO_CLASS), int)
        self.hides_gaps, self.maybe_in_gaps = reader.hides_gaps, 0
        self.sums = [Sums(sketch) for sketch in reader.provenance.sketches]

    def add(
        self,
        truth: np.ndarray,
        kinds: np.ndarray,
        tiles: np.ndarray,
        rows: np.ndarray,
        cols: np.ndarray,
    ) -> None:
        """For each pixel: its class in the reference, its kind on the map, and where it lies."""
        width = self.tally.shape[1]
        cells = truth * width + np.where(kinds < 0, kinds + width, kinds)
        self.tally += np.bincount(cells, minlength=self.tally.size).reshape(self.tally.shape)
        self.maybe_in_gaps += int(self.hides_gaps[tiles[kinds == NODATA]].sum())
        for sums in self.sums:
            for members in indices_by_key(tiles):
                scored = members[kinds[members] >= 0]
                sums.add(self.reader.rasters[tiles[members[0]]].grid, rows[scored], cols[scored])
        if self.zones:
            for zone, own in self.zones.members(self.reader.rasters, tiles, rows, cols):
                found, counts = np.unique(cells[own[kinds[own] >= 0]], return_counts=True)
                self.zone_tallies[zone].update(dict(zip(found, counts, strict=True)))

    def result(self) -> tuple[Comparison, Pairing]:
        scored, dropped = self.tally[:, :-NO_CLASS], self.tally[:, NODATA]
        present = np.flatnonzero(scored.sum(axis=1) + dropped + self.tally[:, GAP])
        if not scored.any():
            raise InputError(
                f"Every label of {self.name} is claimed by two classes or lies where the map has "
                "no class. Give others."
            )
        counts = [f"{self.reference.names[at]}: {dropped[at]}" for at in np.flatnonzero(dropped)]
        leave_out("labels on nodata", counts)
        pairing = Pairing.of(self.reader, self.reference, present, self.name)
        check_codes(self.reader, self.reference, pairing, scored, self.name)
        settle_background(self.reader, pairing, scored, self.name)
        comparison = Comparison(
            classes=pairing.classes,
            matrix=pairing.matrix(scored),
            in_gaps=int(self.tally[:, GAP].sum()),
            maybe_in_gaps=self.maybe_in_gaps,
            trained_share=min(sum(sums.shared() for sums in self.sums), 1.0) or None,
            zones={z: self._score(own, pairing) for z, own in self.zone_tallies.items() if own},
        )
        return comparison, pairing

    def _score(self, tally: Counter[int], pairing: Pairing) -> ZoneScore:
        cells, count = np.array(list(tally.items())).T
        truth, kinds = np.divmod(cells, self.tally.shape[1])
        truth, mapped = pairing.truth[truth], pairing.mapped[kinds]
        return ZoneScore(truth, mapped, count, float(count @ (truth == mapped) / count.sum()))


def by_pixel(reader: MapReader, reference: LabelFiles | Labels, zones: Zones | None) -> Comparison:
    """Holds one window at a time, and all labels only while they are few enough for intervals."""
    tallier = Tallier(reader, reference.classes, reference.name, zones)
    if isinstance(reference, Labels):
        labels: Labels | None = reference
        kinds = reader.at_labels(reference)
        tallier.add(reference.target, kinds, reference.tile, reference.row, reference.col)
    else:
        labels = _streamed(reader, reference, tallier)
    comparison, pairing = tallier.result()
    if labels is None or len(labels) > MOST_FOR_INTERVALS:
        return comparison
    kinds = reader.at_labels(labels)
    labels, guess = labels[kinds >= 0], pairing.mapped[kinds[kinds >= 0]]
    truth, blocks = pairing.truth[labels.target], interval_blocks(labels)
    scores = dict(comparison.zones)
    places = labels.tile, labels.row, labels.col
    for zone, own in zones.members(reader.rasters, *places) if zones else ():
        if found := block_intervals(truth[own], guess[own], blocks[own]):
            scores[zone] = replace(scores[zone], interval=found["overall_accuracy"])
    return replace(comparison, intervals=block_intervals(truth, guess, blocks), zones=scores)


def _streamed(reader: MapReader, reference: LabelFiles, tallier: Tallier) -> Labels | None:
    kept, total = [], 0
    for piece in track(reference.pieces(), "Scoring"):
        labels, window = piece.labels, piece.window
        kinds = reader.kinds(piece.tile, window)[labels.row - window.row, labels.col - window.col]
        tallier.add(labels.target, kinds, labels.tile, labels.row, labels.col)
        total += len(labels)
        if total <= MOST_FOR_INTERVALS:
            kept.append(piece)
    return reference.gathered(kept) if total <= MOST_FOR_INTERVALS else None
