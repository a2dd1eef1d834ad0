"""Each species' count from a stratified random sample of crowns, by the estimator of areas."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import shapely

from qiemamba.assessment.area import Sample
from qiemamba.assessment.stems import Counts
from qiemamba.checking.surveys import answered_rows, sampled_strata
from qiemamba.crowns.crown_layer import CrownLayer
from qiemamba.formats.vectors import Features
from qiemamba.labels.design import Ticket, crs_key
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted


@dataclass(frozen=True, eq=False)
class Visits:
    """An entry for each crown that was drawn and has an answer."""

    crown: np.ndarray  # its row of the layer, or -1 if it has been deleted since
    place: np.ndarray  # (visits, 2)
    sample: Sample  # whose `areas` are the strata's counts of crowns
    drawn: int

    @classmethod
    def of(
        cls,
        layer: CrownLayer,
        answers: Features,
        tickets: Mapping[int, Ticket],
        truth: np.ndarray,
        kinds: np.ndarray,
        classes: int,
    ) -> "Visits":
        """`truth` is the class of each row of the `answers`, and `kinds` that of each crown."""
        others = sorted(set(np.flatnonzero(truth >= 0)) - set(tickets))
        leave_out("rows that `sample` did not draw", [row + 1 for row in others])
        rows = answered_rows(truth, tickets, truth >= 0)
        strata = sampled_strata(answers.name, tickets, rows)
        own = [tickets[row] for row in rows]
        points = shapely.centroid(answers.geometries[rows])
        if own[0].crs == crs_key(answers.crs):  # so a point may be moved onto its stem
            points = shapely.points([(ticket.x, ticket.y) for ticket in own])
        crown = np.full(len(rows), -1)
        at, holding = layer.index.query(points, "intersects")
        crown[at] = holding
        if np.mean(crown < 0) > 0.5:
            raise implausible(
                f"Of {counted(len(rows), 'answer')} in {answers.name}, {np.sum(crown < 0):,} are "
                f"for no crown of {layer.features.name}.",
                "the sample was drawn from another layer",
                "Give the crowns that it was drawn from.",
            )
        sample = Sample(
            stratum=np.array([ticket.stratum for ticket in own]),
            mapped=np.append(kinds, [-1])[crown],
            truth=truth[rows],
            count=np.ones(len(rows)),
            areas=np.array([ticket.area_m2 for ticket in strata]),
            classes=classes,
        )
        return cls(crown, shapely.bounds(points)[:, :2], sample, sum(t.drawn for t in strata))

    def of_zone(self, inside: np.ndarray, crowns: int) -> Sample | None:
        """The sample of a zone, if its `crowns` were strata of their own. `inside` are indices."""
        whole = self.sample
        strata, stratum = np.unique(whole.stratum[inside], return_inverse=True)
        is_own = whole.sizes[strata].sum() == len(inside) and whole.areas[strata].sum() == crowns
        if not (is_own and crowns):
            return None
        mapped, truth, count = whole.mapped[inside], whole.truth[inside], whole.count[inside]
        return Sample(stratum, mapped, truth, count, whole.areas[strata], whole.classes)


def counts_of(sample: Sample) -> Counts:
    """Each class's crowns. Unlike pixels, much of a stratum may have been seen.

    So its margins are those of a stratum that is smaller by the finite population correction.
    """
    commonest = np.bincount(sample.truth).argmax()  # stands in for no class, so that it is counted
    sample = replace(sample, mapped=np.where(sample.mapped < 0, commonest, sample.mapped))
    estimate, unseen = sample.estimates()["area"].value, sample.areas - sample.sizes
    corrected = replace(sample, areas=np.sqrt(sample.areas * unseen).clip(1e-9))
    centre, margin = corrected.estimates()["area"]
    below, above = np.abs(corrected.intervals()["area"].T - centre).clip(margin)  # for thin strata
    seen = np.bincount(sample.truth, sample.count, sample.classes)
    low, high = np.clip([estimate - below, estimate + above], seen, seen + unseen.sum())
    return Counts(estimate, low, high)
