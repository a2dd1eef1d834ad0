"""The mean spectrum of each class, ready to be drawn."""

from dataclasses import dataclass

import numpy as np

from qiemamba.explaining.groups import Spectrum
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import thinned
from qiemamba.scene.library import Library
from qiemamba.scene.view import HSI, View

MOST_PIXELS = 20_000


@dataclass(frozen=True, eq=False)
class MeanSpectra:
    """Each class's mean, with a NaN wherever bands were dropped, so that lines break there."""

    axis: np.ndarray
    axis_name: str
    means: np.ndarray  # (classes, as many as `axis`)

    @classmethod
    def of(cls, view: View, labels: Labels) -> "MeanSpectra":
        labels = thinned(labels, MOST_PIXELS, 0)
        sums = np.zeros((len(labels.classes), view.counts[HSI]))
        for tile, window, members in labels.windows(64):
            cube, _ = view.read_source(HSI, tile, window)
            np.add.at(sums, labels.target[members], cube[:, *labels.places(members, window)].T)
        means = view.scales[HSI] * sums / labels.counts[:, None].clip(1)
        return cls._drawn(view, means)

    @classmethod
    def of_library(cls, view: View, library: Library) -> "MeanSpectra":
        means = [library.spectra[own].mean(axis=0) for own in indices_by_key(library.target)]
        return cls._drawn(view, np.array(means, float))

    @classmethod
    def _drawn(cls, view: View, means: np.ndarray) -> "MeanSpectra":
        spectrum = Spectrum.of(view.layers[HSI].rasters[0])
        stretches = spectrum.stretches()
        order, gaps = np.concatenate(stretches), np.cumsum([len(part) for part in stretches])
        return cls(
            np.insert(spectrum.axis[order].astype(float), gaps, np.nan),
            "Band" if spectrum.wavelength_nm is None else "Wavelength (nm)",
            np.insert(means[:, order], gaps, np.nan, axis=1),
        )
