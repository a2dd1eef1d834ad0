"""The spectrum and height of a pixel, and those that are typical of each class."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from qiemamba.geo.grid import Window
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.pixels import Labels
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.view import HSI, LIDAR, View

PIXELS_A_CLASS = 24
KEPT_PIXELS = 4096


class Signatures:
    def __init__(self, view: View) -> None:
        self.view = view
        self._spectrum = lru_cache(KEPT_PIXELS)(self._read)

    def _read(self, tile: int, row: int, col: int) -> np.ndarray | None:
        values, valid = self.view.read_source(HSI, tile, Window(row, col, 1, 1))
        return values[:, 0, 0] * self.view.scales[HSI] if valid[0, 0] else None

    def axes(self) -> dict[str, Any] | None:
        """What a chart of this scene's spectra spans. None without a cube."""
        if HSI not in self.view.layers:
            return None
        wavelengths, count = wavelengths_of(self.view.layers[HSI].rasters[0]), self.view.counts[HSI]
        low, high = np.percentile(self.view.sample_of(HSI)[:, ::8], [1, 99], axis=1)
        return {
            "x": wavelengths or list(range(1, count + 1)),
            "unit": "nm" if wavelengths else "band",
            "low": min(float(np.median(low)), 0),
            "high": float(np.percentile(high, 95)) * 1.1,
        }

    def at(self, tile: int, row: int, col: int) -> dict[str, Any]:
        spectrum, grid = self._spectrum(tile, row, col), self.view.tiles[tile].grid
        lidar, valid = self.view.read_source(LIDAR, tile, Window(row, col, 1, 1))
        return {
            "spectrum": None if spectrum is None else spectrum.tolist(),
            "height": float(lidar[0, 0, 0]) if len(lidar) and valid[0, 0] else None,
            "xy": grid.xy(row + 0.5, col + 0.5) if grid.placed else None,
        }

    def of_classes(self, labels: Labels, names: Sequence[str]) -> dict[str, list[float]]:
        """The median of a few of each class's pixels, under its name among `names`."""
        typical = {}
        for members in indices_by_key(labels.target):
            few = labels[members].evenly(PIXELS_A_CLASS)
            found = map(self._spectrum, few.tile.tolist(), few.row.tolist(), few.col.tolist())
            spectra = [spectrum for spectrum in found if spectrum is not None]
            if spectra:
                typical[names[few.target[0]]] = np.median(spectra, axis=0).tolist()
        return typical
