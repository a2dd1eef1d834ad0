"""Synthetic mixing (Okujeni et al. 2013): mixed pixels of known shares, made from pure ones."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from qiemamba.labels.classes import Classes
from qiemamba.scene.flight_sample import unit
from qiemamba.scene.view import Block, View

FEWEST_MEMBERS, MOST_MEMBERS = 2, 4  # of one mixture. They may be of one class
BRIGHTNESS_SPREAD = 0.15  # of each member
MOST_SHADE = 0.4  # on a library's spectra, which are mostly sunlit
TILT, TILTS = 0.017, 3  # the size of each smooth change across the spectrum, and how many
NOISE = 0.01
EVEN_PRIOR = 0.1  # so that a class with few spectra is still learned
RESIDUAL_PIXELS, RESIDUAL_BASIS = 300, 150
LARGEST_RESIDUAL = 0.05  # more is another material, which should still look unlike any mixture


@dataclass(frozen=True, eq=False)
class Endmembers:
    """Spectra that are taken for pure, from a library or from labelled pixels."""

    name: str
    classes: Classes
    values: np.ndarray  # (n, bands): the cube's true values, and then those of any other source
    shares: np.ndarray  # (n, classes)
    bands: int  # how many of the values are the cube's
    are_pixels: bool  # and so may be less pure than their labels say

    def __getitem__(self, chosen: np.ndarray) -> "Endmembers":
        return replace(self, values=self.values[chosen], shares=self.shares[chosen])

    @property
    def prior(self) -> np.ndarray:
        """How likely each class is: mostly as it is common here, since people collect what is."""
        return (1 - EVEN_PRIOR) * self.shares.mean(axis=0) + EVEN_PRIOR / len(self.classes)

    def residuals(self, pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """What no mixture explains of some of the scene's spectra, over each one's length."""
        basis = random.permutation(self.values)[:RESIDUAL_BASIS, : self.bands].T.astype(float)
        shapes = unit(random.permutation(pixels)[:RESIDUAL_PIXELS].astype(float))
        explained = [basis @ nnls(basis, shape, maxiter=10_000)[0] for shape in shapes]
        residuals = (shapes - explained).astype("float32")
        sizes = np.linalg.norm(residuals, axis=1, keepdims=True)
        return residuals / (sizes / LARGEST_RESIDUAL).clip(1)


def true_values_at(block: Block, view: View, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """(pixels, bands), with all the sources side by side."""
    sources = [own[:, rows, cols] * view.scales[name] for name, own in block.sources.items()]
    return np.concatenate(sources, dtype="float32").T


class Mixtures(NamedTuple):
    values: np.ndarray  # (n, bands)
    shares: np.ndarray  # (n, classes)


def mixed(
    pure: Endmembers,
    chances: np.ndarray,
    random: np.random.Generator,
    residuals: np.ndarray | None = None,
) -> Mixtures:
    """A linear mixture for each row of `chances` (n, classes), by which its classes are drawn.

    With `residuals`, each is varied as a real pixel is: in light, in tilt, by noise, and by a part
    of one of those.
    """
    count = len(chances)
    sizes = random.integers(FEWEST_MEMBERS, MOST_MEMBERS + 1, (count, 1))
    parts = random.exponential(size=(count, MOST_MEMBERS)) * (np.arange(MOST_MEMBERS) < sizes)
    parts = (parts / parts.sum(axis=1, keepdims=True)).astype("float32")
    values = np.zeros((count, pure.values.shape[1]), "float32")
    shares = np.zeros(chances.shape, "float32")
    for part in parts.T[..., None]:
        members = _members(pure, chances, random)
        own = pure.values[members]
        if residuals is not None:
            own[:, : pure.bands] *= _light(count, 0 if pure.are_pixels else MOST_SHADE, random)
        values += part * own
        shares += part * pure.shares[members]
    if residuals is not None:
        values[:, : pure.bands] = _disturbed(values[:, : pure.bands], residuals, random)
    return Mixtures(values, shares)


def _light(count: int, most_shade: float, random: np.random.Generator) -> np.ndarray:
    shade = most_shade * random.random((count, 1), "float32") ** 2
    return (1 - shade) * np.exp(BRIGHTNESS_SPREAD * _normal(random, count, 1))


def _disturbed(
    spectra: np.ndarray, residuals: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    count, bands = spectra.shape
    tilts = np.cos(np.outer(np.arange(1, TILTS + 1), np.linspace(0, np.pi, bands)))
    spectra = spectra * np.exp(TILT * _normal(random, count, TILTS) @ tilts.astype("float32"))
    unexplained = random.random((count, 1), "float32") * random.choice(residuals, count)
    noise = NOISE / bands**0.5 * _normal(random, count, bands)
    return spectra + np.linalg.norm(spectra, axis=1, keepdims=True) * (unexplained + noise)


def _members(pure: Endmembers, chances: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, a class by its chances, and then an endmember that is mostly of that class."""
    kinds = (random.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    members = np.empty(len(chances), int)
    for kind, shares in enumerate(pure.shares.T):
        likely = shares.astype(float) ** 2 + 1e-12
        wanted = kinds == kind
        members[wanted] = random.choice(len(shares), wanted.sum(), p=likely / likely.sum())
    return members


def _normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape, "float32")
