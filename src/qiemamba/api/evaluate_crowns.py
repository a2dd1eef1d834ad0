"""`evaluate` for a layer of crowns: against field trees, or against the crowns that were drawn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from qiemamba.api.crown_input import are_features, open_crowns
from qiemamba.api.evaluate_request import Request
from qiemamba.assessment.area import Sample
from qiemamba.assessment.metrics import confusion_matrix
from qiemamba.checking.zones import Zones
from qiemamba.crowns.check import CheckedStand, CrownCheck, Naming
from qiemamba.crowns.crown_layer import CrownLayer
from qiemamba.crowns.detection import Detection, Fate, Matches, Share
from qiemamba.crowns.stands import StemCount, stem_counts
from qiemamba.crowns.visits import Visits, counts_of
from qiemamba.errors import InputError
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import Features, read_features
from qiemamba.formats.vectors.values import cleaned, named_as_class
from qiemamba.guard import write_text
from qiemamba.labels import design
from qiemamba.labels.class_matching import folded
from qiemamba.labels.classes import Classes
from qiemamba.labels.from_vectors import Drawn
from qiemamba.progress import Watch, note
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.rules.plausibility import implausible

WHOLE_LAYER = "All"
NO_ROWS = np.zeros(0, int)


def evaluate_crowns(crowns: Any, asked: Request, watch: Watch) -> CrownCheck:
    given = options_given(probability_sample=asked.probability_sample)
    refuse_unused(given, "crowns are counted only from those that `sample` drew")
    layer, labels, matches = open_crowns(crowns), asked.labels, None
    stands = _Stands(layer, Zones.open(asked.zones, [layer.tile], asked.zone_field))
    if labels is None:
        check = _counted(stands)
    elif not are_features(labels):
        raise InputError(
            f"{Source.of(labels)} is not points or polygons, which crowns are checked against. "
            "Give field stems, drawn crowns, or the answers to a sample."
        )
    else:
        with open_input(labels, "the reference for crowns") as source:
            reference = read_features(source, [layer.tile])
        if tickets := design.read_tickets(reference):
            check = _by_sample(stands, reference, tickets, asked.label_field)
        else:
            _refuse_lost_design(reference)
            matches = Matches.of(layer, reference, stands.zones)
            check = _by_reference(stands, reference, matches, asked.label_field)
    check = replace(check, notes=tuple(watch.notes))
    if asked.page:
        from qiemamba.report.crown_check_page import crown_check_page

        page = crown_check_page(check, layer, matches, stands.zones, asked.title, asked.author)
        write_text(asked.page, page)
    return check


@dataclass(frozen=True, eq=False)
class _Stands:
    """The whole layer, and then each zone."""

    layer: CrownLayer
    zones: Zones | None

    def each(self, places: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each one's name, its crowns, and the indices of those (n, 2) places that it holds."""
        layer = self.layer
        yield WHOLE_LAYER, np.arange(len(layer)), np.arange(len(places))
        crowns, held = (layer.members(self.zones, own) for own in (layer.outlines.tops, places))
        for zone, name in enumerate(self.zones.names if self.zones else ()):
            yield name, crowns.get(zone, NO_ROWS), held.get(zone, NO_ROWS)


@dataclass(frozen=True, eq=False)
class _Species:
    """The layer's and the labels' classes in one list, and where each crown and label stands."""

    classes: Classes | None
    kinds: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, layer: CrownLayer, labels: Features, field: str | None) -> "_Species":
        if field is None:
            return cls(layer.classes, layer.kinds, np.full(len(labels), -1))
        drawn = Drawn.of(labels.name, [labels], [layer.tile], field, None)
        if not len(drawn.classes):
            raise InputError(f"The column {field} of {labels.name} holds nothing. Fill it in.")
        if layer.classes is None:
            return cls(drawn.classes, layer.kinds, drawn.targets)
        classes, positions = layer.classes.met_with(drawn.classes, labels.name)
        kinds = np.append(classes.positions_of(layer.classes), [-1])[layer.kinds]
        return cls(classes, kinds, drawn.numbered(classes, positions).targets)

    def stems(self, crowns: np.ndarray, sample: Sample | None = None) -> list[StemCount]:
        if self.classes is None:
            return []
        mapped = np.bincount(self.kinds[crowns] + 1, minlength=len(self.classes) + 1)[1:]
        return stem_counts(self.classes, mapped, counts_of(sample) if sample else None)

    def matrix(self, truth: np.ndarray, mapped: np.ndarray) -> np.ndarray | None:
        known = (truth >= 0) & (mapped >= 0)
        if not (self.classes and known.any()):
            return None
        return confusion_matrix(truth[known], mapped[known], len(self.classes))


def _counted(stands: _Stands) -> CrownCheck:
    species = _Species(stands.layer.classes, stands.layer.kinds, NO_ROWS)
    whole, *zones = (
        CheckedStand(name, len(crowns), species.stems(crowns), None, None)
        for name, crowns, _ in stands.each(np.zeros((0, 2)))
    )
    return CrownCheck(whole, zones, species.classes)


def _by_reference(
    stands: _Stands, reference: Features, matches: Matches, field: str | None
) -> CrownCheck:
    layer = stands.layer
    species = _Species.of(layer, reference, _species_column(layer, reference, field))
    truth = np.append(species.truth, [-1])[matches.tree]
    mapped = np.append(species.kinds, [-1])[matches.crown]
    is_named, is_right = (truth >= 0) & (mapped >= 0), truth == mapped
    if (matches.fate == Fate.FOUND).all() and is_right[is_named].all():
        _refuse_a_copy(layer, reference, matches)

    def checked(name: str, crowns: np.ndarray, own: np.ndarray) -> CheckedStand:
        detection, named = Detection.of(matches.fate[own], matches.block[own]), own[is_named[own]]
        share = Share.of(is_right[named], matches.block[named])
        naming = Naming(len(named), int(is_right[named].sum()), *share) if is_named.any() else None
        return CheckedStand(name, len(crowns), species.stems(crowns), detection, naming)

    whole, *zones = (checked(*stand) for stand in stands.each(matches.place))
    trained = layer.run.trained_share(reference) if layer.run else None
    return CrownCheck(
        whole,
        zones,
        species.classes,
        species.matrix(truth, mapped),
        matches.by,
        matches.by_chance,
        trained,
    )


def _species_column(layer: CrownLayer, reference: Features, field: str | None) -> str | None:
    """Of the reference's columns, the one that holds most of the layer's classes."""
    if layer.classes is None:
        refuse_unused(options_given(label_field=field), "the crowns have no classes")
        return None
    if field:
        return field
    names = {folded(name) for name in layer.classes.names if not name.isdecimal()}
    merits = {
        column: (
            len(names & {folded(str(cell)) for cell in cleaned(values)}),
            named_as_class(column),
        )
        for column, values in reference.fields.items()
    }
    best = max(merits, key=merits.__getitem__, default=None)
    if best is None or not any(merits[best]):
        note(f"No column of {reference.name} holds the crowns' classes, so those are not scored.")
        return None
    note(f"Took the column {best} as the class.")
    return best


def _refuse_a_copy(layer: CrownLayer, reference: Features, matches: Matches) -> None:
    """Stop at a perfect score on the layer's own shapes or tops."""
    shapes = reference.geometries[matches.tree], layer.outlines.polygons[matches.crown]
    if reference.find("crown_width_m") or shapely.equals(*shapes).all():
        raise implausible(
            f"{reference.name} agrees with the crowns in every tree.",
            "it is a copy of them",
            "Give trees that were recorded without the layer.",
        )


def _refuse_lost_design(reference: Features) -> None:
    if all(map(reference.find, ("point", "tree_id", "class"))):
        raise InputError(
            f"{reference.name} looks like a file from `sample` that has lost its column "
            f"{design.COLUMN}. Copy that back. If it is no random sample, rename its column point."
        )


def _by_sample(
    stands: _Stands, answers: Features, tickets: Mapping[int, design.Ticket], field: str | None
) -> CrownCheck:
    layer = stands.layer
    if not next(iter(tickets.values())).of_crowns:
        raise InputError(
            f"{answers.name} is a sample of a map's pixels, which cannot count crowns. Give that "
            f"map, or draw from {layer.features.name} with `qiemamba sample`."
        )
    species = _Species.of(layer, answers, field or design.answer_column(answers) or "class")
    classes = len(species.classes or ())
    visits = Visits.of(layer, answers, tickets, species.truth, species.kinds, classes)
    sample = visits.sample

    def checked(name: str, crowns: np.ndarray, own: np.ndarray) -> CheckedStand:
        is_whole = len(own) == len(sample.truth) and len(crowns) == len(layer)
        stems = species.stems(crowns, sample if is_whole else visits.of_zone(own, len(crowns)))
        named, naming = own[sample.mapped[own] >= 0], None
        if len(named):
            right = int(np.sum(sample.mapped[named] == sample.truth[named]))
            inside = np.bincount(named, minlength=len(sample.truth))
            naming = Naming(len(named), right, *sample.accuracy_within(inside))
        return CheckedStand(name, len(crowns), stems, None, naming)

    whole, *zones = (checked(*stand) for stand in stands.each(visits.place))
    facts = {
        "drawn": visits.drawn,
        "answered": len(sample.truth),
        "crowns": int(sample.areas.sum()),
    }
    matrix = species.matrix(sample.truth, sample.mapped)
    return CrownCheck(
        whole, zones, species.classes, matrix, sample=facts, estimated_matrix=sample.matrix()
    )
