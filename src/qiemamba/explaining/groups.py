"""Cutting a cube's bands into groups of neighbours, under the numbers that its file gives them."""

from dataclasses import dataclass

import numpy as np

from qiemamba.geo.raster import Raster
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.resampling import Resampled

JUMP = 3  # in wavelength, over the usual step


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The bands that a model reads, in the order that it reads them."""

    numbers: np.ndarray  # in the file, from 1
    wavelength_nm: np.ndarray | None

    @classmethod
    def of(cls, cube: Raster) -> "Spectrum":
        """A band that is interpolated takes the number of the nearest in the file."""
        bands, wavelengths = np.array(cube.bands), wavelengths_of(cube)
        if isinstance(cube, Resampled):
            bands = np.take(cube.delivered.bands, cube.weights.argmax(axis=1))
        return cls(bands + 1, np.array(wavelengths) if wavelengths else None)

    @property
    def axis(self) -> np.ndarray:
        return self.numbers if self.wavelength_nm is None else self.wavelength_nm

    def stretches(self, most: int | None = None) -> list[np.ndarray]:
        """The bands in the file's order, cut where some were dropped or the wavelengths jump."""
        order = np.argsort(self.numbers, kind="stable")
        if len(order) < 2:
            return [order]
        skips, steps = np.diff(self.numbers[order]), np.abs(np.diff(self.axis[order]))
        usual_skip = max(np.quantile(skips, 0.75, method="higher"), 1)  # above 1 if resampled
        gaps = np.flatnonzero((skips > usual_skip) | (steps > JUMP * np.median(steps)))
        cuts = len(gaps) if most is None else max(most - 1, 0)
        widest = gaps[np.argsort(-steps[gaps], kind="stable")][:cuts]
        return np.split(order, np.sort(widest) + 1)

    def groups(self, count: int) -> list[np.ndarray]:
        """`count` groups of nearly one size, or one for each band. None spans a wide gap."""
        stretches = self.stretches(most=count // 2)
        sizes = np.array([len(stretch) for stretch in stretches])
        shares = np.ones_like(sizes)
        while shares.sum() < min(count, sizes.sum()):
            shares[np.argmax(sizes / shares)] += 1
        cut = map(np.array_split, stretches, shares)
        return [group for groups in cut for group in groups]
