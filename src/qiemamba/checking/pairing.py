"""Pairing a reference's classes with a map's, and checking that the pairs can be right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiemamba.checking.map_reader import MapReader
from qiemamba.labels.class_matching import folded
from qiemamba.labels.classes import Classes
from qiemamba.mapping.provenance import EarlierLegend
from qiemamba.progress import note
from qiemamba.rules.evidence import Reading, settle
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted, listed

FEWEST_TO_JUDGE = 20  # labelled pixels
GOOD_RECALL = 0.7  # on average over the classes


@dataclass(frozen=True, eq=False)
class Pairing:
    """The map's and the reference's `classes` in one list, and each side's positions in it."""

    classes: Classes
    truth: np.ndarray  # this and `mapped` end in -1, so that the index -1 gives -1
    mapped: np.ndarray

    @classmethod
    def of(cls, reader: MapReader, reference: Classes, present: np.ndarray, name: str) -> "Pairing":
        """Pair the classes. `present` are the positions of those that have labels on the map."""
        heirs = _heirs(reader, reference.only(present.tolist()), name)
        followed, others = present[list(heirs)], np.delete(present, list(heirs))
        classes, truth = reader.classes, np.full(len(reference) + 1, -1)
        if len(others):
            legend = reference.legend  # its kind of `Classes` says whether codes or names decide
            rest = type(reference).from_legend([legend[at] for at in others], reference.textual)
            classes, truth[others] = classes.met_with(rest, name, all_new=bool(heirs))
        truth[followed] = classes.positions(np.array(list(heirs.values()), int))
        return cls(classes, truth, np.append(classes.positions_of(reader.classes), [-1]))

    def matrix(self, tally: np.ndarray) -> np.ndarray:
        """The confusion matrix, from a `tally` of pixels by the reference's class and the map's."""
        truth, mapped = np.nonzero(tally)
        matrix = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(matrix, (self.truth[truth], self.mapped[mapped]), tally[truth, mapped])
        return matrix


def _heirs(reader: MapReader, reference: Classes, file: str) -> dict[int, int]:
    """Today's code, by position, for reference classes that the map has merged or renamed."""
    if not reader.legends:
        return {}
    today = EarlierLegend(reader.classes, reader.classes.codes)
    by_name = _heirs_by_name([*reader.legends, today], reference, file)
    by_code = {code: heir for legend in reader.legends for code, _, heir in legend.rows()}
    unchanged = {(folded(name), code) for code, name, _ in today.rows()}
    heirs = {}
    for at, (name, heir) in enumerate(zip(reference.names, by_name, strict=True)):
        if heir is None and name.removeprefix("-").isdecimal() and int(name) not in today.heirs:
            heir = by_code.get(int(name))
        if heir is not None and (folded(name), heir) not in unchanged:
            heirs[at] = heir
    names = dict(zip(reader.classes.codes, reader.classes.names, strict=True))
    if said := [f"{reference.names[at]} = {names[heir]}" for at, heir in heirs.items()]:
        note(f"Classes of {file} follow the map's legend: {listed(said, 20)}.")
    return heirs


def _heirs_by_name(
    legends: Sequence[EarlierLegend], reference: Classes, file: str
) -> list[int | None]:
    """Today's code for each reference name. The legend that knows most of the names decides."""
    names = list(map(folded, reference.names))
    lookups = [{folded(name): heir for _, name, heir in legend.rows()} for legend in legends]
    latest = {name: heir for lookup in lookups for name, heir in lookup.items()}
    known = [sum(name in lookup for name in names) for lookup in lookups]
    readings = [
        Reading(
            [lookup.get(name, latest.get(name)) for name in names],
            f"those of the legend {listed(legend.classes.names)}",
            f"give their codes instead ({listed(legend.classes.codes)})",
            fits=count == max(known),
        )
        for legend, lookup, count in zip(legends, lookups, known, strict=True)
    ]
    return settle(f"`finish` has given names that {file} uses to other classes.", readings).value


def check_codes(
    reader: MapReader, reference: Classes, pairing: Pairing, tally: np.ndarray, file: str
) -> None:
    """Stop where classes were paired by their codes, and other pairs would make a bad map good.

    `tally` counts pixels by the reference's own classes and the map's own.
    """
    present = np.flatnonzero(tally.any(axis=1))
    right = pairing.truth[:-1, None] == pairing.mapped[:-1]
    if len(present) < 2 or tally.sum() < FEWEST_TO_JUDGE:
        return
    named = not reference.chosen_by_code and any(map(reference.is_named, present.tolist()))
    map_named = any(map(reader.classes.is_named, range(len(reader.classes))))
    same_codes = not named and not map_named and right[present].any(axis=1).all()
    recalls = tally[present] / tally[present].sum(axis=1, keepdims=True)
    found = recalls[right[present]].sum() / len(present)
    if (named and map_named) or same_codes or found > 1 / 2:
        return
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    rows, cols = linear_sum_assignment(recalls, maximize=True)
    best = recalls[rows, cols].sum() / len(present)
    if best >= max(GOOD_RECALL, 2 * found):
        pairs = zip(present[rows], cols, strict=True)
        said = [f"{reference.names[row]} = {reader.classes.names[col]}" for row, col in pairs]
        raise implausible(
            f"The map finds {found:.0%} of the average class of {file}, but would find {best:.0%} "
            f"with these pairs: {listed(said, 20)}.",
            "the labels and the map number their classes differently",
            "Give both the same names: the labels with --label-field, and the map with "
            "`qiemamba finish --legend`.",
        )


def settle_background(reader: MapReader, pairing: Pairing, tally: np.ndarray, file: str) -> None:
    """Stop where labels lie on a code that may be a class or may be the map's background."""
    for code in reader.codes_in_doubt:
        at = reader.classes.codes.index(code)
        errors, is_labelled = int(tally[:, at].sum()), pairing.mapped[at] in pairing.truth
        settle(
            f"{file} has no class {code}, but {counted(errors, 'pixel')} where the map holds that.",
            [
                Reading(errors, "a class, and so errors", "add #nodata=-9999 to the map's name"),
                Reading(0, "ground that was not mapped", f"add #ignore={code}", not is_labelled),
            ],
        )
