"""The gain for each band that brings a flight's spectra to a reference.

Each spectrum is paired with the nearest of the reference's, and the gains make the two sets' means
agree. The steps repeat, as in iterative closest point. Pairing keeps another mix of classes from
passing for a gain.
"""

from typing import NamedTuple

import numpy as np

from qiemamba.scene.flight_sample import FlightSample, unit

QUICK_PIXELS, QUICK_ROUNDS, ROUNDS = 500, 4, 12
MOST_GAIN = 2.0  # or one over it, apart from a change in brightness
MOST_AT_THE_LIMIT = 0.1  # of the bands

# Differences that mark another flight, and larger ones that crops of the same flight seldom reach.
LEAST_FINE, LEAST_CLOSER, LEAST_BRIGHTNESS = 0.6, 1.2, 1.25
CLEAR_FINE, CLEAR_DISTANCE, CLEAR_BRIGHTNESS = 0.8, 1.3, 1.4


class Difference(NamedTuple):
    """How far some spectra are from the reference's flight, by four measures."""

    away: float  # the median distance to their pairs, in the reference's spacings
    closer: float  # how many times closer gains would bring them
    fine: float  # the gains' effect outside the reference's components, in units of its noise
    brightness: float  # the factor between them and their pairs, as 1 or more

    @classmethod
    def of(cls, spectra: np.ndarray, reference: FlightSample) -> "Difference":
        """From a quick fit to true values (pixels, bands)."""
        spectra = spectra[:QUICK_PIXELS]
        gains = _improved(np.ones_like(reference.mean), spectra, reference, QUICK_ROUNDS)
        before, after = reference.pairs(spectra), reference.pairs(spectra * gains)
        moved = unit(spectra * gains).mean(axis=0) - unit(spectra).mean(axis=0)
        outside = moved - reference.axes @ moved @ reference.axes
        brighter = _brightness(spectra * gains, reference)
        return cls(
            away=float(np.median(reference.spacings_away(before))),
            closer=float((np.median(before.distance) + 1e-4) / (np.median(after.distance) + 1e-4)),
            fine=float(np.sqrt(np.mean((outside / reference.noise) ** 2))),
            brightness=max(brighter, 1 / brighter),
        )

    @property
    def is_beyond_known_ground(self) -> bool:
        """Whether no mix of the reference's own ground would make it."""
        return self.fine > LEAST_FINE

    @property
    def is_worth_fitting(self) -> bool:
        is_moved = self.closer > LEAST_CLOSER or self.brightness > LEAST_BRIGHTNESS
        return is_moved or self.is_beyond_known_ground

    @property
    def is_clear(self) -> bool:
        """Whether the difference is more than a small crop of the reference's own flight shows."""
        is_far = min(self.away, self.closer) > CLEAR_DISTANCE
        return is_far or self.fine > CLEAR_FINE or self.brightness > CLEAR_BRIGHTNESS


def best_gains(spectra: np.ndarray, reference: FlightSample) -> np.ndarray | None:
    """Gains that bring true values (pixels, bands) to the reference. None if out of limits."""
    starts = np.ones_like(reference.mean), _ratio(reference.mean, unit(spectra).mean(axis=0))
    fits = [_improved(start, spectra, reference, ROUNDS) for start in starts]
    gains = min(fits, key=lambda fit: float(np.median(reference.pairs(spectra * fit).distance)))
    at_the_limit = np.abs(np.log(gains)) >= 0.99 * np.log(MOST_GAIN)
    if at_the_limit.mean() > MOST_AT_THE_LIMIT:
        return None
    return gains * _brightness(spectra * gains, reference)


def _improved(
    gains: np.ndarray, spectra: np.ndarray, reference: FlightSample, rounds: int
) -> np.ndarray:
    """Refine gains for the shape of the spectra alone, so that their median is 1."""
    for _ in range(rounds):
        close, pairs = _close_pairs(spectra * gains, reference)
        gains = gains * _ratio(reference.shapes[pairs].mean(axis=0), unit(close).mean(axis=0))
        gains = (gains / np.median(gains)).clip(1 / MOST_GAIN, MOST_GAIN)
    return gains


def _brightness(spectra: np.ndarray, reference: FlightSample) -> float:
    """The factor that makes spectra as bright as their pairs."""
    close, pairs = _close_pairs(spectra, reference)
    return float(np.median(reference.lengths[pairs]) / np.median(np.linalg.norm(close, axis=1)))


def _close_pairs(spectra: np.ndarray, reference: FlightSample) -> tuple[np.ndarray, np.ndarray]:
    """The spectra that have a close pair, and their pairs' indices."""
    nearest, distance = reference.pairs(spectra)
    is_close = distance <= 2.5 * np.quantile(distance, 0.3) + 1e-4
    return spectra[is_close], nearest[is_close]


def _ratio(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Ours over theirs for each band, or 1 where either is too dark to tell."""
    return np.divide(ours, theirs, out=np.ones_like(ours), where=(ours > 0) & (theirs > 0))
