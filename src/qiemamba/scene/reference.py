"""A flight's spectra, and the gain for each band that brings another flight's to them.

Each new spectrum is paired with the nearest of the reference's by coarse shape, and the gains make
the two sets' means agree. Pairing is what keeps another mix of classes from passing for a gain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiemamba.cache import digest

KEPT_SPECTRA, COMPONENTS, COARSE_BINS = 2000, 24, 24
FEWEST_PIXELS = 500
QUICK_ROUNDS, ROUNDS = 4, 12
NEIGHBOURS = 5
FARTHEST_PAIR = 0.25  # in coarse shape: no gain within the limits moves a spectrum so far
MOST_GAIN = 2.0  # or one over it, apart from a change in brightness
MOST_AT_THE_LIMIT = 0.1  # of the bands

# Any one of these marks another flight.
LEAST_FINE_CHANGE = 0.55  # of the mean shape, outside the components, in units of the noise
LEAST_CLOSER = 1.3  # how many times closer the gains bring spectra to their pairs
LEAST_BRIGHTNESS_CHANGE = 1.25

# Once matched, the same kind of ground lies among the reference's spectra. New ground crowds
# against a few of them.
MOST_DISTANCE = 1.4  # from its pair, over the distance between the reference's own spectra
LEAST_SPREAD = 0.35  # of the number of distinct pairs that chance would give
MOST_APARTNESS = 1.3  # its distance from its pair, over the distance between its own spectra


@dataclass(frozen=True, eq=False)
class Reference:
    """Unit spectra are `mean + scores @ axes`, but for `noise`."""

    mean: np.ndarray  # (bands,)
    axes: np.ndarray  # (components, bands)
    scores: np.ndarray  # (spectra, components)
    lengths: np.ndarray  # (spectra,)
    noise: np.ndarray  # (bands,)
    spacing: np.ndarray  # (spectra,): how far each lay from its nearest others, in coarse shape

    @classmethod
    def of(cls, spectra: np.ndarray) -> "Reference":
        """From true values (pixels, bands)."""
        spectra = spectra[np.random.default_rng(0).permutation(len(spectra))[:KEPT_SPECTRA]]
        shapes = _unit(spectra.astype(float))
        centred = shapes - shapes.mean(axis=0)
        count = min(COMPONENTS, spectra.shape[1] // 2, len(spectra) // 2)
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[::-1][:count]
        scores = centred @ axes.T
        noise = (centred - scores @ axes).std(axis=0) + 1e-7
        distances = _apart(_coarse(shapes), _coarse(shapes.mean(axis=0) + scores @ axes))
        spacing = np.sort(distances, axis=1)[:, : min(NEIGHBOURS, len(spectra) - 1)].mean(axis=1)
        parts = shapes.mean(axis=0), axes, scores, np.linalg.norm(spectra, axis=1), noise, spacing
        return cls(*(np.ascontiguousarray(part, "float32") for part in parts))

    @cached_property
    def key(self) -> str:
        return digest(self.mean.data, self.scores.data)

    @cached_property
    def _shapes(self) -> np.ndarray:
        return self.mean + self.scores @ self.axes

    @cached_property
    def _coarse(self) -> np.ndarray:
        return _coarse(self._shapes)

    def differs(self, spectra: np.ndarray) -> bool:
        """Whether true values (pixels, bands) seem to come from another flight. It is quick."""
        if len(spectra) < FEWEST_PIXELS:
            return False
        spectra = self._within_reach(spectra[:FEWEST_PIXELS])
        if len(spectra) < FEWEST_PIXELS // 5:
            return False
        gains = self._fit(spectra, np.ones_like(self.mean), QUICK_ROUNDS)
        moved = _unit(spectra * gains).mean(axis=0) - _unit(spectra).mean(axis=0)
        fine = np.sqrt(np.mean(((moved - self.axes @ moved @ self.axes) / self.noise) ** 2))
        closer = self._distance(spectra) / self._distance(spectra * gains)
        brighter = self._brightness(spectra * gains)
        return bool(
            fine > LEAST_FINE_CHANGE
            or closer > LEAST_CLOSER
            or max(brighter, 1 / brighter) > LEAST_BRIGHTNESS_CHANGE
        )

    def gains_for(self, spectra: np.ndarray) -> np.ndarray | None:
        """Gains for another flight of such ground. None for this flight, and for new ground."""
        if not self.differs(spectra):
            return None
        spectra = self._within_reach(spectra)
        starts = np.ones_like(self.mean), _ratio(self.mean, _unit(spectra).mean(axis=0))
        fits = [self._fit(spectra, start, ROUNDS) for start in starts]
        gains = min(fits, key=lambda fit: self._distance(spectra * fit))
        at_the_limit = np.abs(np.log(gains)) >= 0.99 * np.log(MOST_GAIN)
        if at_the_limit.mean() > MOST_AT_THE_LIMIT or not self._lie_among(spectra * gains):
            return None
        return gains * self._brightness(spectra * gains)

    def _distance(self, spectra: np.ndarray) -> float:
        return float(np.median(_nearest(_coarse(spectra), self._coarse)[1])) + 1e-4

    def _within_reach(self, spectra: np.ndarray) -> np.ndarray:
        return spectra[_nearest(_coarse(spectra), self._coarse)[1] < FARTHEST_PAIR]

    def _pairs(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spectra that have a close pair, by index, and their pairs' indices."""
        pairs, distances = _nearest(_coarse(spectra), self._coarse)
        close = np.flatnonzero(distances <= 2.5 * np.quantile(distances, 0.3) + 1e-4)
        return close, pairs[close]

    def _fit(self, spectra: np.ndarray, gains: np.ndarray, rounds: int) -> np.ndarray:
        """Improve `gains` on the shape of the spectra. Their median is 1."""
        for _ in range(rounds):
            close, pairs = self._pairs(spectra * gains)
            theirs = _unit(spectra[close] * gains).mean(axis=0)
            gains = gains * _ratio(self._shapes[pairs].mean(axis=0), theirs)
            gains = (gains / np.median(gains)).clip(1 / MOST_GAIN, MOST_GAIN)
        return gains

    def _brightness(self, spectra: np.ndarray) -> float:
        """The factor that makes spectra as bright as their pairs."""
        close, pairs = self._pairs(spectra)
        return float(
            np.median(self.lengths[pairs]) / np.median(np.linalg.norm(spectra[close], axis=1))
        )

    def _lie_among(self, spectra: np.ndarray) -> bool:
        coarse, count = _coarse(spectra), len(self._coarse)
        pairs, distances = _nearest(coarse, self._coarse)
        some = coarse[:FEWEST_PIXELS]
        between_theirs = _apart(some, some).min(axis=1)
        by_chance = count * (1 - np.exp(-len(spectra) / count))
        is_near = np.median(distances) <= MOST_DISTANCE * np.median(self.spacing[pairs]) + 1e-4
        is_spread = len(np.unique(pairs)) >= LEAST_SPREAD * by_chance
        is_mingled = np.median(distances) <= MOST_APARTNESS * np.median(between_theirs) + 1e-4
        return bool(is_near and (is_spread or is_mingled))


def _unit(spectra: np.ndarray) -> np.ndarray:
    return spectra / np.linalg.norm(spectra, axis=1, keepdims=True).clip(1e-20)


def _ratio(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """1 for a band that is too dark to tell."""
    return np.divide(ours, theirs, out=np.ones_like(ours), where=(ours > 0) & (theirs > 0))


def _coarse(spectra: np.ndarray) -> np.ndarray:
    """Square roots of the shares of a few wide bins, which small gains hardly move."""
    bands = spectra.shape[1]
    starts = np.linspace(0, bands, min(COARSE_BINS, bands), endpoint=False).astype(int)
    bins = np.add.reduceat(np.abs(spectra), starts, axis=1)
    return np.sqrt(bins / bins.sum(axis=1, keepdims=True).clip(1e-20))


def _nearest(spectra: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each coarse shape, the index of the nearest other, and how far it is."""
    centre = others.mean(axis=0)  # so that single precision is enough
    centred = others - centre
    nearest = ((spectra - centre) @ centred.T - (centred**2).sum(axis=1) / 2).argmax(axis=1)
    return nearest, np.linalg.norm(spectra - others[nearest], axis=1)


def _apart(spectra: np.ndarray, same: np.ndarray) -> np.ndarray:
    """The distances between two forms of the same spectra, each from all but itself."""
    from scipy.spatial.distance import cdist

    distances = cdist(spectra, same)
    np.fill_diagonal(distances, np.inf)
    return distances
