"""A map of fractions or of a number against measurements, plot by plot."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiemamba.checking.amount_reader import AmountReader
from qiemamba.checking.reference import self_scored
from qiemamba.errors import InputError
from qiemamba.labels.class_matching import folded
from qiemamba.labels.measured_columns import class_names
from qiemamba.labels.measurements import MeasuredFiles, Measurements, open_measurements
from qiemamba.labels.sketch import Sums
from qiemamba.labels.splits import BOOTSTRAP_SIDE
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted, listed

MOST_PLOTS = 300_000  # of more, a random draw is scored
THE_REST = re.compile(r"others?|the rest|not .+", re.IGNORECASE)
NOTABLE_SHARE = 0.05
MOST_RATIO = 30  # between the sizes of the mapped and the measured values
SAME_WITHIN = 1e-4  # of the values' spread


@dataclass(frozen=True, eq=False)
class Pairs:
    """What was measured and what the map says, as (plots, classes)."""

    names: Sequence[str]
    measured: np.ndarray
    predicted: np.ndarray
    places: np.ndarray  # (plots, 3): the tile, row and column of a pixel of each
    blocks: np.ndarray  # plots that lie close together share a number
    trained_share: float | None = None


def compare(reader: AmountReader, labels: Any, field: str | None) -> Pairs:
    """Holds one window at a time, and a bounded number of plots. There are none without labels."""
    if labels is None:
        values = np.zeros((0, len(reader.classes)))
        return Pairs(reader.classes.names, values, values, np.zeros((0, 3), int), np.zeros(0, int))
    quantity = reader.classes.names[0] if reader.target == "number" else None
    reference = open_measurements(labels, reader.rasters, reader.target, field, quantity)
    if reference is None:
        raise InputError(
            "These labels give each place one class, which cannot test shares of a pixel. Give "
            "polygons that cover whole pixels, a class map with finer pixels, or columns of "
            "measured shares, as in --label-field tree,grass."
        )
    pairs = _paired(reader, reference)
    if reader.target == "fractions":
        pairs = _on_same_classes(reader, reference, pairs)
    else:
        _require_one_unit(reference.name, pairs)
    if np.abs(pairs.predicted - pairs.measured).max() < SAME_WITHIN * pairs.measured.std():
        raise self_scored(reference.name, "it is the map itself, or was read from it")
    return pairs


def _paired(reader: AmountReader, reference: MeasuredFiles) -> Pairs:
    random, sums = np.random.default_rng(0), list(map(Sums, reader.provenance.sketches))
    kept: list[np.ndarray] = []
    found = scored = 0
    for piece in reference.pieces():
        found += len(piece.leaders)
        piece = piece[reader.at(piece)[1]].whole()
        if not len(piece):
            continue
        scored += len(piece.leaders)
        for own in sums:
            own.add_labels(piece)
        columns = [random.random(len(piece.leaders)), *_plots(reader, piece)]
        kept = (
            [np.concatenate(both) for both in zip(kept, columns, strict=True)] if kept else columns
        )
        if len(kept[0]) > MOST_PLOTS:
            drawn = np.argpartition(kept[0], MOST_PLOTS)[:MOST_PLOTS]
            kept = [column[drawn] for column in kept]
    if not scored:
        raise InputError(
            f"Nothing of {reference.name} covers whole pixels where the map has data. "
            "Give measurements of the same ground."
        )
    if found > scored:
        note(f"Left out {counted(found - scored, 'measured place')} where the map has no data.")
    if scored > MOST_PLOTS:
        note(f"Scored a random {MOST_PLOTS:,} of the {scored:,} measured places.")
    _, measured, predicted, places, blocks = kept
    trained = min(sum(own.shared() for own in sums), 1.0) or None
    return Pairs(reader.classes.names, measured, predicted, places, blocks, trained)


def _plots(reader: AmountReader, piece: Measurements) -> list[np.ndarray]:
    """The arrays of `Pairs`."""
    leaders = piece[piece.leaders]
    rows, cols = (leaders.position // BOOTSTRAP_SIDE).T
    places = np.column_stack([leaders.tile, leaders.row, leaders.col])
    return [piece.values, piece.means(reader.at(piece)[0]), places, (rows << 32) + cols]


def _on_same_classes(reader: AmountReader, reference: MeasuredFiles, pairs: Pairs) -> Pairs:
    mapped = dict(zip(reader.classes.names, pairs.predicted.mean(axis=0), strict=True))
    measured = dict(zip(reference.classes.names, pairs.measured.mean(axis=0), strict=True))
    names, ours, theirs = common_classes(reference.name, mapped, measured, reader.is_whole)
    return replace(
        pairs, names=names, measured=pairs.measured @ theirs, predicted=pairs.predicted @ ours
    )


def common_classes(
    reference: str, mapped: Mapping[str, float], measured: Mapping[str, float], is_whole: bool
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The classes to score, and the matrices that take mapped and measured shares to them.

    Each side is given as its classes' mean shares. A class that one side lacks has a share of 0
    there, or is part of that side's "other". A map that is not whole has only some of its bands.
    """
    ours, spelling = list(mapped), {_plain(name): name for name in mapped}
    theirs = [spelling.get(_plain(name), name) for name in measured]
    if set(ours).isdisjoint(theirs):
        raise _other_classes(reference, ours, theirs)
    ours = _pooled(ours, into=theirs)
    if is_whole:
        theirs = _pooled(theirs, into=ours)
    else:
        leave_out("classes that are not among the map's bands", sorted({*theirs} - {*ours}))
    names = list(dict.fromkeys([*ours, *theirs] if is_whole else ours))
    from_ours, from_theirs = np.equal.outer(ours, names), np.equal.outer(theirs, names)

    only_ours, only_theirs = ~np.isin(names, theirs), ~np.isin(names, ours)
    strays = (
        (list(mapped.values()) @ from_ours)[only_ours].sum(),
        (list(measured.values()) @ from_theirs)[only_theirs].sum(),
    )
    if min(strays) > NOTABLE_SHARE:
        raise _other_classes(reference, *(np.array(names)[o] for o in (only_ours, only_theirs)))
    for side, lacking in ((reference, only_ours), ("the map", only_theirs)):
        if lacking.any():
            note(
                f"Took {side} to give a share of 0 to {listed(np.array(names)[lacking].tolist())}."
            )
    for at, name in enumerate(names):
        bands = [band for band, pooled in zip(mapped, ours, strict=True) if pooled == name]
        if set(bands) - {name}:
            names[at] = f"{name} ({listed(bands, 3)})"
    return names, from_ours, from_theirs


def _plain(name: str) -> str:
    return folded(class_names([name], with_rest=False)[0])


def _pooled(names: list[str], into: list[str]) -> list[str]:
    """The names, with those that `into` lacks replaced by its name for the rest, if it has one."""
    rest = next(filter(THE_REST.fullmatch, into), None)
    lacking = [name for name in names if name not in into]
    if not (rest and lacking):
        return names
    note(f"Counted {listed(lacking)} as {rest!r}.")
    return [rest if name in lacking else name for name in names]


def _other_classes(name: str, ours: Any, theirs: Any) -> InputError:
    return InputError(
        f"The map has the classes {listed(list(ours))}, where {name} has {listed(list(theirs))}. "
        "Choose the right --label-field, or name them alike."
    )


def _require_one_unit(name: str, pairs: Pairs) -> None:
    mapped, measured = (np.abs(values).mean() for values in (pairs.predicted, pairs.measured))
    if 0 < MOST_RATIO * min(mapped, measured) < max(mapped, measured):
        raise implausible(
            f"{name} has values of about {measured:.3g}, where the map has {mapped:.3g}.",
            "they are other quantities, or in other units",
            "Choose the right --label-field, or add #scale= to the name of either.",
        )
