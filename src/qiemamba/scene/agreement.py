"""Whether gains may be applied: several known kinds of ground must agree on them.

Gains can make one kind of ground look like any other, such as birch like oak or a dying stand like
a healthy one. A good fit therefore proves nothing unless it fits several kinds at once.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from qiemamba.scene.flight_sample import (
    UNLABELLED,
    FlightSample,
    NearestSpectra,
    bin_starts,
    coarse,
)
from qiemamba.scene.gains import QUICK_PIXELS, Difference, best_gains

FEWEST_COMPARED, FEWEST_FITTED = 50, 500  # pixels
FARTHEST_PAIR = 0.25  # in coarse shape: no gain within the limits moves a spectrum so far
NEAR = 1.4  # in the reference's spacings: spectra within it are known ground
FURTHER = 1.3  # times as far from the reference: the gains have harmed such a spectrum
MOST_HARMED = 0.15  # of all the spectra
KINDS, MOST_FURTHER_IN_A_KIND = 6, 1.2
MOST_RED_EDGE_CHANGE = 0.13  # in the log of near infrared over red
LEAST_BARE = 0.1  # of all the spectra

# Several kinds of ground, in shares of the reference's variety and of its spectra.
WIDE_VARIETY, SOME_VARIETY = 0.65, 0.35
MOST_COVERED, MUCH_COVERED, SOME_COVERED = 0.75, 0.45, 0.3
COVERING = 1.3  # spacings from a reference spectrum, within which another covers it
SEVERAL_CLASSES = 3.5


class Doubt(Enum):
    """Why spectra that differ from the reference's get no gains."""

    TOO_SMALL = f"under {FEWEST_FITTED} pixels are too few to fit gains to"
    NEW_GROUND = "no gains make this ground like the model's"
    DISAGREEMENT = "the gains that suit some of this ground spoil the rest"
    TOO_UNIFORM = "too few known kinds of ground are here to tell gains from other ground"
    VEGETATION = "the difference is one that a change in the vegetation would make"


class Finding(NamedTuple):
    """What examining spectra found: gains, a doubt, or neither if they are of the same flight."""

    gains: np.ndarray | None = None
    doubt: Doubt | None = None

    @property
    def is_same_flight(self) -> bool:
        return self.gains is None and self.doubt is None


def may_differ(spectra: np.ndarray, reference: FlightSample) -> bool:
    """Whether true values (pixels, bands) are worth examining. It is quick."""
    if len(spectra) < FEWEST_COMPARED:
        return False
    known = _known(spectra[:QUICK_PIXELS], reference)
    return known is None or Difference.of(known, reference).is_worth_fitting


def examine(spectra: np.ndarray, reference: FlightSample) -> Finding:
    """Gains for true values (pixels, bands), if they need some and there is evidence for them."""
    if len(spectra) < FEWEST_COMPARED:
        return Finding()
    known = _known(spectra, reference)
    if known is None:
        return Finding(doubt=Doubt.NEW_GROUND)
    difference = Difference.of(known, reference)
    if not difference.is_worth_fitting:
        return Finding()
    doubt: Doubt | None
    if len(spectra) < FEWEST_FITTED:
        doubt = Doubt.TOO_SMALL
    elif (gains := best_gains(known, reference)) is None:
        doubt = Doubt.NEW_GROUND
    elif not (doubt := Agreement(known, gains, reference).doubt(difference)):
        return Finding(gains)
    return Finding(doubt=doubt if difference.is_clear else None)


def _known(spectra: np.ndarray, reference: FlightSample) -> np.ndarray | None:
    """The spectra that gains could bring to the reference, or None if they are under a fifth."""
    known = spectra[reference.pairs(spectra).distance < FARTHEST_PAIR]
    return known if len(known) >= len(spectra) / 5 else None


@dataclass(frozen=True, eq=False)
class Agreement:
    """What some gains do for each of the spectra that they were fitted to."""

    spectra: np.ndarray
    gains: np.ndarray
    reference: FlightSample

    def doubt(self, difference: Difference) -> Doubt | None:
        if np.median(self.reference.spacings_away(self._after)) > NEAR:
            return Doubt.NEW_GROUND
        if self._harms_some():
            return Doubt.DISAGREEMENT
        if not self._has_several_kinds(difference):
            return Doubt.TOO_UNIFORM
        if self._may_be_vegetation():
            return Doubt.VEGETATION
        return None

    @cached_property
    def _before(self) -> NearestSpectra:
        return self.reference.pairs(self.spectra)

    @cached_property
    def _after(self) -> NearestSpectra:
        return self.reference.pairs(self.spectra * self.gains)

    @cached_property
    def _agrees(self) -> np.ndarray:
        """Which spectra the gains leave on known ground, and no further from it than they were."""
        is_known = self.reference.spacings_away(self._after) <= NEAR
        return is_known & (self._after.distance <= 1.05 * self._before.distance)

    def _harms_some(self) -> bool:
        """Whether the gains move many spectra away from the reference, or one kind of them.

        Kinds are equal parts along the spectra's first principal component.
        """
        further = (self._after.distance + 1e-5) / (self._before.distance + 1e-5)
        shapes = coarse(self.spectra)
        first_component = np.linalg.eigh(np.cov(shapes.T)).eigenvectors[:, -1]
        kinds = np.array_split(further[np.argsort(shapes @ first_component)], KINDS)
        harms_a_kind = max(map(np.median, kinds)) > MOST_FURTHER_IN_A_KIND
        return bool(harms_a_kind or np.mean(further > FURTHER) > MOST_HARMED)

    def _has_several_kinds(self, difference: Difference) -> bool:
        """Whether the spectra that agree are most of the model's ground, or a varied part of it.

        A part must have either contrasting ground or several classes. It is enough only where no
        mix of known ground would explain the difference.
        """
        reference, pairs = self.reference, self._after.nearest[self._agrees]
        if len(pairs) < FEWEST_COMPARED:
            return False
        variety = reference.variety(pairs) / (reference.variety(slice(None)) + 1e-9)
        covered = np.mean(reference.spacings_from(self.spectra * self.gains) < COVERING)
        if variety >= WIDE_VARIETY and covered >= MOST_COVERED:
            return True
        has_contrast = variety >= WIDE_VARIETY and covered >= SOME_COVERED
        is_broad = variety >= SOME_VARIETY and covered >= MUCH_COVERED
        has_classes = is_broad and self._classes_among(pairs) >= SEVERAL_CLASSES
        return difference.is_beyond_known_ground and bool(has_contrast or has_classes)

    def _classes_among(self, pairs: np.ndarray) -> float:
        """The effective number of classes (the inverse Simpson index), so rare ones count less."""
        classes = self.reference.classes[pairs] if len(self.reference.classes) else np.empty(0)
        counts = np.unique(classes[classes != UNLABELLED], return_counts=True)[1]
        return float(counts.sum() ** 2 / max((counts**2).sum(), 1))

    def _may_be_vegetation(self) -> bool:
        """Whether the gains raise or lower the red edge, and no bare ground agrees with that.

        Drought and the seasons change all plants alike, so their agreement is no evidence. They
        scale the infrared plateau evenly, so gains that vary along it may vary across the edge.
        """
        before, after = _bin_means(self.spectra), _bin_means(self.spectra * self.gains)
        red, plateau = _red_edge(after.mean(axis=0))
        log_gains = np.log(after.mean(axis=0) / before.mean(axis=0))
        across_edge = abs(log_gains[plateau[0]] - log_gains[red])
        if across_edge <= MOST_RED_EDGE_CHANGE + np.ptp(log_gains[plateau]):
            return False
        is_bare = after[:, plateau[0]] < 2 * after[:, red]
        return bool(np.mean(is_bare & self._agrees) < LEAST_BARE)


def _bin_means(spectra: np.ndarray) -> np.ndarray:
    starts = bin_starts(spectra.shape[1])
    widths = np.diff(starts, append=spectra.shape[1])
    return np.add.reduceat(np.abs(spectra), starts, axis=1) / widths + 1e-20


def _red_edge(spectrum: np.ndarray) -> tuple[int, list[int]]:
    """The bin at the foot of a spectrum's steepest rise, and those of the plateau after it.

    It needs no wavelengths.
    """
    bins, rise = range(len(spectrum)), int(np.diff(spectrum).argmax())
    foot = min(bins[max(rise - 2, 0) : rise + 1], key=spectrum.__getitem__)
    top = max(bins[rise + 1 : rise + 3], key=spectrum.__getitem__)
    return foot, list(takewhile(lambda at: spectrum[at] >= 0.8 * spectrum[top], bins[top:]))
