"""The evidence of change in each pixel, as a likelihood ratio.

If the ground is unchanged, the new date follows from the old one, by a regression that takes in
sensor, light and season. If it has changed, the new date looks like another class, whatever was
there before. This is anomalous change detection (Theiler and Perkins 2006), with a model for each
class. As in IR-MAD (Nielsen 2007), it is fitted again and again, to what still seems unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from qiemamba.changes.estimators import Ridge, StudentT
from qiemamba.geo.indexing import indices_by_key

ROUNDS = 8
SHARED_ROUNDS = 3  # before classes get a season of their own, which could hide their change
PRIOR_LOG_ODDS = -2.0  # of change, while fitting
SHARED_PENALTY, OWN_PENALTY = 3, 100  # in pixels' worth of the inputs' own covariance
SHARED_SCATTER = 30  # pixels' worth, in each class's scatter
SHADE_VARIANCE, SHADED_SHARE = 0.25, 0.05  # of log brightness, where a shadow came or went
USUAL_QUANTILE, STRANGE = 0.99, 1.5  # ground is strange at so many times the usual distance


class Paired(NamedTuple):
    """What one source, the cube or the heights, shows of some pixels on both dates."""

    before: np.ndarray  # (pixels, features)
    around: np.ndarray  # (pixels, features): its neighbours, which allow for blur and small shifts
    contrast: np.ndarray  # (pixels,): among those neighbours
    after: np.ndarray  # (pixels, features)

    @classmethod
    def joined(cls, parts: Sequence["Paired"]) -> "Paired":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "Paired":
        return Paired(*(part[chosen] for part in self))

    @property
    def inputs(self) -> np.ndarray:
        return np.hstack([self.before, self.around])


class Evidence(NamedTuple):
    log_ratio: np.ndarray  # (pixels,): of change against none
    by_class: np.ndarray  # (classes, pixels): the new date's log density in each
    is_strange: np.ndarray  # (pixels,): the new date is unlike every class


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
        cls, pixels: Paired, old: np.ndarray, weights: np.ndarray, by_class: bool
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
            in_shade = noise.scatter + SHADE_VARIANCE * np.outer(brighter, brighter)
            shaded = StudentT.of(noise.centre, in_shade)
        return cls(regression, at_edges, noise, shaded, seasons)

    def judge(self, pixels: Paired, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
        if self.shaded:
            in_shade = self.shaded.log_density(self.shaded.distances(scaled))
            density = _mixed(density, in_shade, SHADED_SHARE)
        return density - scaled.shape[1] * np.log(scales[:, 0]), self.noise.weights(distances)


def _growth_at_edges(residuals: np.ndarray, contrast: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Edges never line up exactly, so the dates differ more there."""
    errors = StudentT.fit(residuals, weights).distances(residuals) / residuals.shape[1]
    terms = np.stack([np.ones_like(contrast), contrast], axis=1)
    counts = np.sqrt(weights) / (1 + contrast / max(contrast.mean(), 1e-9))
    flat, growth = nnls(terms * counts[:, None], errors * counts)[0]
    return np.array([max(flat, 0.1), growth], "float32")


def _scales(at_edges: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    return np.sqrt(at_edges[0] + at_edges[1] * contrast)[:, None]


def _mixed(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """The log density of a mixture that has `share` of the second. Its larger term stands for it."""
    return np.maximum(first + float(np.log1p(-share)), second + float(np.log(share)))


@dataclass(frozen=True, eq=False)
class _Looks:
    """The density of the new date in each class that has unchanged ground."""

    classes: dict[int, StudentT]
    usual_distance: float

    @classmethod
    def fit(cls, after: np.ndarray, old: np.ndarray, weights: np.ndarray) -> "_Looks":
        members = {int(old[own[0]]): own for own in indices_by_key(old) if weights[own].sum() >= 2}
        within, distances = np.zeros_like(after), np.zeros(len(old))
        for own in members.values():
            within[own] = after[own] - np.average(after[own], axis=0, weights=weights[own])
        shared, classes = StudentT.fit(within, weights), {}
        for kind, own in members.items():
            classes[kind] = StudentT.fit(after[own], weights[own], shared, SHARED_SCATTER)
            distances[own] = classes[kind].distances(after[own])
        usual = np.quantile(distances, USUAL_QUANTILE, weights=weights, method="inverted_cdf")
        return cls(classes, max(float(usual), 4.0 + after.shape[1]))


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """Spectra and heights each give evidence, and are taken to be independent."""

    unchanged: Sequence[_Unchanged]  # one for each source
    looks: Sequence[_Looks]
    classes: int

    @classmethod
    def fit(
        cls, sources: Sequence[Paired], old: np.ndarray, classes: int, trusted: np.ndarray
    ) -> "ChangeModel":
        """`old` holds each pixel's class in the old map. The first round fits the `trusted`."""
        stays = trusted.astype("float32") + 1e-6
        robust = [np.ones_like(stays)] * len(sources)
        for turn in range(ROUNDS):
            weights = [stays * own for own in robust]
            by_class = turn >= SHARED_ROUNDS
            each = list(zip(sources, weights, strict=True))
            model = cls(
                [_Unchanged.fit(pixels, old, own, by_class) for pixels, own in each],
                [_Looks.fit(pixels.after, old, own) for pixels, own in each],
                classes,
            )
            evidence, robust = model._weighed(sources, old)
            stays = expit(-evidence.log_ratio - PRIOR_LOG_ODDS) + 1e-6
        return model

    def weigh(self, sources: Sequence[Paired], old: np.ndarray) -> Evidence:
        return self._weighed(sources, old)[0]

    def _weighed(
        self, sources: Sequence[Paired], old: np.ndarray
    ) -> tuple[Evidence, list[np.ndarray]]:
        by_class = np.zeros((self.classes, len(old)), "float32")
        is_unlike = np.zeros(by_class.shape, bool)
        stays, weights = np.zeros(len(old), "float32"), []
        for pixels, unchanged, looks in zip(sources, self.unchanged, self.looks, strict=True):
            density, weight = unchanged.judge(pixels, old)
            stays += density
            weights.append(weight)
            for kind in range(self.classes):
                if look := looks.classes.get(kind):
                    distances = look.distances(pixels.after)
                    by_class[kind] += look.log_density(distances)
                    is_unlike[kind] |= distances > STRANGE * looks.usual_distance
                else:
                    by_class[kind], is_unlike[kind] = -1e4, True
        is_own = np.arange(self.classes)[:, None] == old
        changes = np.where(is_own, -1e4, by_class).max(axis=0) - np.log(self.classes - 1)
        return Evidence(changes - stays, by_class, is_unlike.all(axis=0)), weights
