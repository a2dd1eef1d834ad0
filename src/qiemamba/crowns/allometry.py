"""A field measurement of each tree, such as stem diameter, learned from the paired crowns.

It is a power law of height and crown width, which a crown's other traits may adjust a little.
It is fitted as a Poisson regression, whose estimates add up to an unbiased total.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import TweedieRegressor

from qiemamba.assessment.regression import FEWEST_FOR_INTERVAL, PredictionInterval, RegressionScore
from qiemamba.crowns.field import FieldTrees
from qiemamba.crowns.inventory import Inventory
from qiemamba.crowns.measures import Columns
from qiemamba.crowns.partners import REACH_M, Outlines, Paired, pair
from qiemamba.crowns.sizes import SizeScore
from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.labels.measured_columns import numbers_in
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.wording import counted

SIZE_PENALTY, TRAIT_PENALTY = 0.2, 30  # on standardised inputs, as worth so many trees
FOLDS = 10
ADDED_LATER = ("class", "class_code", "confidence", "kind", "chances", "zone", "fid", "geom")
BLOCK_M = 50  # a fold is a run of such squares


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """With a measurement that can be negative, it is linear in the same inputs instead."""

    regression: TweedieRegressor
    centre: np.ndarray
    spread: np.ndarray
    limits: np.ndarray  # (2, inputs): traits, unlike sizes, are not followed past those seen
    unit: float

    @classmethod
    def fitted(cls, inputs: np.ndarray, measured: np.ndarray) -> "PowerLaw":
        is_size = np.arange(inputs.shape[1]) < 2
        known = np.ma.masked_invalid(inputs)
        centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0).clip(1e-3)
        spread *= np.sqrt(np.where(is_size, SIZE_PENALTY, TRAIT_PENALTY))
        seen = np.array([known.min(axis=0).filled(0), known.max(axis=0).filled(0)])
        limits = np.where(is_size, [[-np.inf], [np.inf]], seen)
        is_positive = measured.min() >= 0 and measured.max() > 0
        regression = TweedieRegressor(
            power=int(is_positive), alpha=1 / len(measured), solver="newton-cholesky"
        )
        law = cls(regression, centre, spread, limits, np.abs(measured).mean() or 1)
        regression.fit(law._standardised(inputs), measured / law.unit)
        return law

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if not len(inputs):
            return np.zeros(0)
        return self.unit * self.regression.predict(self._standardised(inputs))

    def _standardised(self, inputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num((inputs.clip(*self.limits) - self.centre) / self.spread)


@dataclass(frozen=True, eq=False)
class Allometry:
    """One column's law, and how well it did on trees that it had not seen."""

    law: PowerLaw
    interval: PredictionInterval
    score: SizeScore

    @classmethod
    def learned(
        cls, name: str, crowns: Columns, measured: np.ndarray, block: np.ndarray
    ) -> "Allometry":
        """`crowns` are the measured trees' own. Those of one `block` are held out together."""
        inputs = _inputs(crowns)
        fold = np.argsort(np.argsort(block, kind="stable")) * FOLDS // len(block)
        held_out, by_mean, covered = np.zeros((3, len(measured)))
        folds = [fold == number for number in range(FOLDS)]
        for held in folds:
            held_out[held] = PowerLaw.fitted(inputs[~held], measured[~held])(inputs[held])
            by_mean[held] = measured[~held].mean()
        for held in folds:  # each by an interval that its own errors had no part in
            others = PredictionInterval.calibrated(measured[~held], held_out[~held])
            covered[held] = others.coverage(measured[held], held_out[held]) if others else np.nan
        interval = PredictionInterval.calibrated(measured, held_out)
        assert interval is not None
        score = SizeScore(
            column=name,
            held_out=RegressionScore.of(measured, held_out),
            of_the_mean=RegressionScore.of(measured, by_mean),
            coverage=float(covered.mean()) if np.isfinite(covered).all() else None,
            heights_m=(float(crowns["height_m"].min()), float(crowns["height_m"].max())),
            measured=measured,
            predicted=held_out,
        )
        return cls(PowerLaw.fitted(inputs, measured), interval, score)

    def columns(self, crowns: Columns) -> Columns:
        estimate, name = self.law(_inputs(crowns)), self.score.column
        values = (own.astype("float32") for own in (estimate, *self.interval.around(estimate)))
        return dict(zip(_with_interval(name), values, strict=True))


def learn_sizes(
    inventory: Inventory, features: Features, names: Sequence[str]
) -> tuple[list[Allometry], Paired]:
    """An allometry for each of the features' columns that is named."""
    for name in names:
        features.require(name)
    values = {name: numbers_in(features, name) for name in names}
    trees = FieldTrees.of(features, predicted=[str(features.find(name)) for name in names])
    polygons, crowns = inventory.crowns_near(features, REACH_M)
    partners = pair(trees, Outlines.of(polygons, crowns))
    is_on_scene = trees.on(inventory.canopy.tiles) | partners.is_paired
    if away := np.sum(partners.is_distinct & ~is_on_scene):
        leave_out("what lies off the scene", [counted(away, "field tree")])
    paired = partners.among(is_on_scene)
    grid = inventory.canopy.tiles[0].grid
    taken, laws = {*crowns, *ADDED_LATER}, []
    for name, measured in values.items():
        usable = partners.is_paired & np.isfinite(measured)
        _require_enough(name, features, measured[usable], paired)
        own = {key: column[partners.crown[usable]] for key, column in crowns.items()}
        place = np.array(grid.pixels(own["top_x"], own["top_y"], grid.crs)) * (grid.pixel_m or 1)
        block = np.unique(place // BLOCK_M, axis=1, return_inverse=True)[1]
        column = _free_name(name, taken)
        taken.update(_with_interval(column))
        laws.append(Allometry.learned(column, own, measured[usable], block))
    return laws, paired


def _inputs(crowns: Columns) -> np.ndarray:
    sizes = np.log(np.c_[crowns["height_m"], crowns["crown_width_m"]].clip(0.1))
    return np.c_[sizes, crowns["traits"]]


def _require_enough(name: str, features: Features, measured: np.ndarray, paired: Paired) -> None:
    if len(measured) < FEWEST_FOR_INTERVAL:
        raise InputError(
            f"Only {len(measured)} trees of {features.name} have both a crown and a value of "
            f"{name}, and an estimate needs {FEWEST_FOR_INTERVAL}. {paired} Measure more canopy "
            "trees, or check their coordinates."
        )
    if not np.ptp(measured):
        raise InputError(
            f"Every paired tree of {features.name} has {measured[0]:g} as its {name}, so there is "
            "nothing to learn. Choose another column."
        )


def _with_interval(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _free_name(name: str, taken: Collection[str]) -> str:
    """A GeoPackage's columns must differ in more than case."""
    column, lowered = name, {own.lower() for own in taken}
    while not lowered.isdisjoint(_with_interval(column.lower())):
        column = f"estimated_{column}"
    if column != name:
        note(f"Crowns have a column {name} of their own, so its estimate is named {column}.")
    return column
