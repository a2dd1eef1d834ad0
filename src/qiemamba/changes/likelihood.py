"""The evidence of change in each pixel, as a likelihood ratio.

If the ground is unchanged, the new date follows from the old one, by a regression that takes in
sensor, light and season. If it has changed, the new date looks like another class, whatever was
there before. This is anomalous change detection (Theiler and Perkins 2006), with a model for each
class. As in IR-MAD (Nielsen 2007), it is fitted again and again, to what still seems unchanged.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from qiemamba.changes.robust_fits import Ridge, StudentT
from qiemamba.geo.indexing import indices_by_key

ROUNDS = 8
SHARED_ROUNDS = 6  # before classes get a season of their own, which could hide their change
PRIOR_LOG_ODDS = -2.0  # of change, while fitting
SHARED_PENALTY, OWN_PENALTY = 3, 100  # in pixels' worth of the inputs' own covariance
SHARED_SCATTER = 30  # pixels' worth, in each class's scatter
SHADE_VARIANCE, SHADED_SHARE = 0.25, 0.05  # of log brightness, where a shadow came or went
SHADE_TILT, SHADE_REACH = 0.3, 20  # sky light makes shade blue; a squared distance for each band
USUAL_QUANTILE, STRANGE = 0.99, 1.5  # ground is strange at so many times the usual distance
ANY_BRIGHTNESS, ANY_COLOUR = 1.0, 0.02  # variances of ground of no class, in all bands and in each
UNKNOWN_LOG_PRIOR = -3.0
STARTING_SHARE = 0.6  # of each class: the best predicted, so that a large change cannot mask itself
IMPOSSIBLE = -1e4


class PixelPairs(NamedTuple):
    """What one source, the cube or the heights, shows of some pixels on both dates."""

    before: np.ndarray  # (pixels, features): none if the old date lacks this source
    around: np.ndarray  # (pixels, features): its neighbours, which allow for blur and small shifts
    contrast: np.ndarray  # (pixels,): among those neighbours
    after: np.ndarray  # (pixels, features)

    @classmethod
    def joined(cls, parts: Sequence["PixelPairs"]) -> "PixelPairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "PixelPairs":
        return PixelPairs(*(part[chosen] for part in self))

    @property
    def inputs(self) -> np.ndarray:
        return np.hstack([self.before, self.around])


class Evidence(NamedTuple):
    log_ratio: np.ndarray  # (pixels,): of change against none
    by_class: np.ndarray  # (classes, pixels): the new date's log density in each
    is_strange: np.ndarray  # (pixels,): the new date is unlike every class
    weights: list[np.ndarray]  # for each source: what each pixel counts for in another fit


class _Season(NamedTuple):
    """How one class departs from the regression that all share."""

    regression: Ridge
    noise: StudentT


@dataclass(frozen=True, eq=False)
class _Unchanged:
    """The density of the new date, given the old one, where the ground has not changed."""

    regression: Ridge
    at_edges: np.ndarray  # the noise's variance grows as [0] + [1] * contrast
    noise: StudentT
    shaded: StudentT | None
    seasons: dict[int, _Season]

    @classmethod
    def fit(
        cls, pixels: PixelPairs, old: np.ndarray, weights: np.ndarray, by_class: bool
    ) -> "_Unchanged":
        inputs, count = pixels.inputs, pixels.before.shape[1]
        spread = np.cov(inputs.T)
        regression = Ridge.fit(inputs, pixels.after, weights, SHARED_PENALTY * spread)
        residuals = regression.residuals(inputs, pixels.after)
        at_edges = _growth_at_edges(residuals, pixels.contrast, weights)
        scales = _scales(at_edges, pixels.contrast)
        noise, seasons = StudentT.fit(residuals / scales, weights), {}
        for own in indices_by_key(old) if by_class else ():
            before, penalty = pixels.before[own], OWN_PENALTY * spread[:count, :count]
            season = Ridge.fit(before, residuals[own], weights[own], penalty)
            left = season.residuals(before, residuals[own]) / scales[own]
            own_noise = StudentT.fit(left, weights[own], noise, SHARED_SCATTER)
            seasons[int(old[own[0]])] = _Season(season, own_noise)
        shaded = None
        if len(noise.centre) > 1:
            brighter = np.tanh(pixels.after).mean(axis=0)  # how arcsinh moves with brightness
            bluer = brighter * np.linspace(1, -1, len(brighter)) * SHADE_TILT
            in_shade = np.outer(brighter, brighter) + np.outer(bluer, bluer)
            in_shade = noise.scatter + SHADE_VARIANCE * in_shade
            shaded = StudentT.of(noise.centre, in_shade)
        return cls(regression, at_edges, noise, shaded, seasons)

    def judge(self, pixels: PixelPairs, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's log density, and its weight in the next fit."""
        residuals = self.regression.residuals(pixels.inputs, pixels.after)
        scales = _scales(self.at_edges, pixels.contrast)
        scaled = residuals / scales
        distances = self.noise.distances(scaled)
        density = self.noise.log_density(distances)
        for kind, season in self.seasons.items():
            own = np.flatnonzero(old == kind)
            left = season.regression.residuals(pixels.before[own], residuals[own]) / scales[own]
            distances[own] = season.noise.distances(left)
            density[own] = _mixed(season.noise.log_density(distances[own]), density[own], 0.2)
        weights = self.noise.weights(distances)
        if self.shaded:
            left = self.shaded.distances(scaled)
            is_near = left < SHADE_REACH * scaled.shape[1]  # or its tails would excuse anything
            in_shade = np.where(is_near, self.shaded.log_density(left), IMPOSSIBLE)
            weights *= density > in_shade + np.log(SHADED_SHARE)
            density = _mixed(density, in_shade, SHADED_SHARE)
        return density - scaled.shape[1] * np.log(scales[:, 0]), weights


def _best_predicted(pixels: PixelPairs, old: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Which pixels to start from, by a few steps of least trimmed squares (Rousseeuw 1984)."""
    chosen, penalty = among.copy(), SHARED_PENALTY * np.cov(pixels.inputs.T)
    for _ in range(3):
        regression = Ridge.fit(pixels.inputs, pixels.after, chosen.astype("float32"), penalty)
        errors = np.square(regression.residuals(pixels.inputs, pixels.after)).sum(axis=1)
        for own in indices_by_key(old):
            chosen[own] = among[own] & (errors[own] <= np.quantile(errors[own], STARTING_SHARE))
    return chosen


def _growth_at_edges(
    residuals: np.ndarray, contrast: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Edges never line up exactly, so the dates differ more there."""
    errors = StudentT.fit(residuals, weights).distances(residuals) / residuals.shape[1]
    terms = np.stack([np.ones_like(contrast), contrast], axis=1)
    counts = np.sqrt(weights) / (1 + contrast / max(contrast.mean(), 1e-9))
    flat, growth = nnls(terms * counts[:, None], errors * counts)[0]
    return np.array([max(flat, 0.1), growth], "float32")


def _scales(at_edges: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    return np.sqrt(at_edges[0] + at_edges[1] * contrast)[:, None]


def _mixed(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """The log density of a mixture with this `share` of the second, taken as its larger term."""
    return np.maximum(first + float(np.log1p(-share)), second + float(np.log(share)))


@dataclass(frozen=True, eq=False)
class _Changed:
    """The density of the new date in each class that has unchanged ground, and in any other."""

    classes: dict[int, StudentT]
    anything: StudentT
    usual_distance: float

    @classmethod
    def fit(cls, after: np.ndarray, old: np.ndarray, weights: np.ndarray) -> "_Changed":
        members = {int(old[own[0]]): own for own in indices_by_key(old) if weights[own].sum() >= 2}
        within, distances = np.zeros_like(after), np.zeros(len(old))
        for own in members.values():
            within[own] = after[own] - np.average(after[own], axis=0, weights=weights[own])
        shared, classes = StudentT.fit(within, weights), {}
        for kind, own in members.items():
            classes[kind] = StudentT.fit(after[own], weights[own], shared, SHARED_SCATTER)
            distances[own] = classes[kind].distances(after[own])
        usual = np.quantile(distances, USUAL_QUANTILE, weights=weights, method="inverted_cdf")
        whole = StudentT.fit(after, weights)
        variety = ANY_BRIGHTNESS + ANY_COLOUR * np.eye(after.shape[1])
        anything = StudentT.of(whole.centre, 4 * whole.scatter + variety)
        return cls(classes, anything, max(float(usual), 4.0 + after.shape[1]))

    def judge(self, after: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each class's log density, and where it is implausible: both (classes, pixels)."""
        densities = np.full((classes, len(after)), IMPOSSIBLE, "float32")
        is_unlike = np.ones(densities.shape, bool)
        for kind, distribution in self.classes.items():
            distances = distribution.distances(after)
            densities[kind] = distribution.log_density(distances)
            is_unlike[kind] = distances > STRANGE * self.usual_distance
        return densities, is_unlike


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """Spectra and heights each give evidence, and are taken to be independent.

    A source that only the new date has is no evidence, but helps to say what the ground became.
    """

    unchanged: Sequence[_Unchanged | None]  # one for each source
    changed: Sequence[_Changed]
    classes: int

    @classmethod
    def fit(
        cls, sources: Sequence[PixelPairs], old: np.ndarray, classes: int, trusted: np.ndarray
    ) -> "ChangeModel":
        """`old` holds each pixel's class in the old map. The first round fits the `trusted`."""
        for pixels in (pixels for pixels in sources if pixels.before.shape[1]):
            trusted = _best_predicted(pixels, old, trusted)
        stays = trusted.astype("float32") + 1e-6
        robust = [np.ones_like(stays)] * len(sources)
        for turn in range(ROUNDS):
            unchanged, changed = [], []
            for pixels, own in zip(sources, robust, strict=True):
                fitting = pixels, old, stays * own, turn >= SHARED_ROUNDS
                unchanged.append(_Unchanged.fit(*fitting) if pixels.before.shape[1] else None)
                changed.append(_Changed.fit(pixels.after, old, stays * own))
            model = cls(unchanged, changed, classes)
            evidence = model.weigh(sources, old)
            stays, robust = expit(-evidence.log_ratio - PRIOR_LOG_ODDS) + 1e-6, evidence.weights
        return model

    def weigh(self, sources: Sequence[PixelPairs], old: np.ndarray) -> Evidence:
        by_class, ratios = np.zeros((2, self.classes, len(old)), "float32")
        is_unlike, weights = np.zeros(by_class.shape, bool), []
        to_unknown = np.full(len(old), IMPOSSIBLE, "float32")
        for pixels, unchanged, changed in zip(sources, self.unchanged, self.changed, strict=True):
            densities, unlike = changed.judge(pixels.after, self.classes)
            by_class += densities
            is_unlike |= unlike
            if unchanged is None:
                weights.append(np.ones(len(old), "float32"))
                continue
            stays, weight = unchanged.judge(pixels, old)
            weights.append(weight)
            ratios += densities - stays
            anything = changed.anything.log_density(changed.anything.distances(pixels.after))
            to_unknown = np.maximum(to_unknown, anything - stays + UNKNOWN_LOG_PRIOR)
        ratios[old, np.arange(len(old))] = IMPOSSIBLE
        to_another = ratios.max(axis=0) - math.log(max(self.classes - 1, 1))
        is_strange = np.asarray(is_unlike.all(axis=0))
        return Evidence(np.maximum(to_another, to_unknown), by_class, is_strange, weights)
