"""The spectra that a model keeps of its own flight, and how other spectra pair with them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qiemamba.cache import digest

KEPT_SPECTRA, COMPONENTS, COARSE_BINS = 2000, 24, 24
NEIGHBOURS = 5
UNLABELLED = -1


class NearestSpectra(NamedTuple):
    """For each of some spectra, the nearest of the reference's by coarse shape."""

    nearest: np.ndarray  # its index
    distance: np.ndarray


@dataclass(frozen=True, eq=False)
class FlightSample:
    """A sample of the training flight. Its unit spectra are `mean + scores @ axes`, plus noise."""

    mean: np.ndarray  # (bands,)
    axes: np.ndarray  # (components, bands)
    scores: np.ndarray  # (spectra, components)
    lengths: np.ndarray  # (spectra,)
    noise: np.ndarray  # (bands,)
    spacing: np.ndarray  # (spectra,): how far each lay from its nearest others, in coarse shape
    # (spectra,): each one's class, or UNLABELLED. Models before format 4 have none.
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, "float32"))

    @classmethod
    def of(cls, spectra: np.ndarray, classes: np.ndarray) -> "FlightSample":
        """From true values (pixels, bands), and each pixel's class."""
        from scipy.spatial.distance import cdist

        kept = np.random.default_rng(0).permutation(len(spectra))[:KEPT_SPECTRA]
        spectra = spectra[kept]
        shapes = unit(spectra.astype(float))
        mean = shapes.mean(axis=0)
        centred = shapes - mean
        count = min(COMPONENTS, spectra.shape[1] // 2, len(spectra) // 2)
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[::-1][:count]
        scores = centred @ axes.T
        noise = (centred - scores @ axes).std(axis=0) + 1e-7
        distances = cdist(coarse(shapes), coarse(mean + scores @ axes))
        np.fill_diagonal(distances, np.inf)
        spacing = np.sort(distances, axis=1)[:, : min(NEIGHBOURS, len(spectra) - 1)].mean(axis=1)
        parts = mean, axes, scores, np.linalg.norm(spectra, axis=1), noise, spacing, classes[kept]
        return cls(*(np.ascontiguousarray(part, "float32") for part in parts))

    @cached_property
    def key(self) -> str:
        return digest(self.mean.data, self.scores.data)

    @cached_property
    def shapes(self) -> np.ndarray:
        """Its unit spectra (spectra, bands)."""
        return self.mean + self.scores @ self.axes

    @cached_property
    def coarse_shapes(self) -> np.ndarray:
        return coarse(self.shapes)

    def pairs(self, spectra: np.ndarray) -> NearestSpectra:
        return _pairs(coarse(spectra), self.coarse_shapes)

    def spacings_away(self, pairs: NearestSpectra) -> np.ndarray:
        """The pairs' distances in units of the reference's spacing. Its flight lies at about 1."""
        return pairs.distance / (self.spacing[pairs.nearest] + 1e-5)

    def spacings_from(self, spectra: np.ndarray) -> np.ndarray:
        """How far each of the reference's spectra lies from any of these, in its spacings."""
        return _pairs(self.coarse_shapes, coarse(spectra)).distance / (self.spacing + 1e-5)

    def variety(self, members: np.ndarray | slice) -> float:
        """The standard deviation of some of its coarse shapes, less what noise accounts for."""
        variance = self.coarse_shapes[members].var(axis=0).sum()
        return float(np.sqrt(max(variance - np.mean(self.spacing[members] ** 2), 0)))


def unit(spectra: np.ndarray) -> np.ndarray:
    return spectra / np.linalg.norm(spectra, axis=1, keepdims=True).clip(1e-20)


def bin_starts(bands: int) -> np.ndarray:
    """The first band of each of a few wide bins."""
    return np.linspace(0, bands, min(COARSE_BINS, bands), endpoint=False).astype(int)


def coarse(spectra: np.ndarray) -> np.ndarray:
    """Square roots of each wide bin's share of the spectrum, which small gains hardly move."""
    bins = np.add.reduceat(np.abs(spectra), bin_starts(spectra.shape[1]), axis=1)
    return np.sqrt(bins / bins.sum(axis=1, keepdims=True).clip(1e-20))


def _pairs(shapes: np.ndarray, others: np.ndarray) -> NearestSpectra:
    centre = others.mean(axis=0)  # so that single precision is enough
    centred = others - centre
    closeness = (shapes - centre) @ centred.T
    closeness -= (centred**2).sum(axis=1) / 2
    nearest = closeness.argmax(axis=1)
    return NearestSpectra(nearest, np.linalg.norm(shapes - others[nearest], axis=1))
