"""Groups of bands, and what takes their place."""

import numpy as np
import torch
from helpers import write_tif

from qiemamba import Scene
from qiemamba.explaining.filling import Filling
from qiemamba.explaining.groups import Spectrum
from qiemamba.scene.bands import Bands


def spans(spectrum, count):
    return [tuple(spectrum.numbers[group][[0, -1]]) for group in spectrum.groups(count)]


def test_groups_stop_at_gaps_and_keep_the_files_order():
    numbers = np.arange(1, 13)
    jumping = Spectrum(numbers, np.r_[400:490:10, 900:930:10])
    assert spans(jumping, 4) == [(1, 3), (4, 6), (7, 9), (10, 12)]
    dropped = Spectrum(np.r_[1:3, 4:14], None)
    assert spans(dropped, 4) == [(1, 2), (4, 7), (8, 10), (11, 13)]
    descending = Spectrum(numbers[::-1], np.r_[400:520:10])
    assert spans(descending, 2) == [(1, 6), (7, 12)]
    assert spans(Spectrum(numbers[:1], None), 16) == [(1, 1)]


def test_resampled_bands_take_the_numbers_of_the_nearest_in_the_file(tmp_path):
    cube = np.random.default_rng(0).integers(1, 99, (10, 4, 4), "int16")
    scene = Scene.open(write_tif(tmp_path / "a.tif", cube, wavelengths=np.r_[400:500:10]))
    view = scene.with_bands({"hsi": Bands(3, (0, 1, 2), (432, 442, 452))})
    assert Spectrum.of(view.layers["hsi"].rasters[0]).numbers.tolist() == [4, 5, 6]


def test_missing_bands_are_their_least_squares_fit_to_the_known_ones():
    random = np.random.default_rng(0)
    spectra = (5 + random.normal(size=(500, 6)) @ random.normal(size=(6, 6))).astype("float32")
    filling, groups = Filling.of(spectra.T), [np.r_[4, 5], np.r_[0], np.r_[1, 2, 3]]
    stages = filling.stages(torch.tensor(spectra), filling.steps(groups))
    for known, filled in zip(([], [4, 5], [0, 4, 5], range(6)), stages, strict=True):
        given = np.c_[np.ones(500), spectra[:, known]]
        np.testing.assert_allclose(filled, given @ np.linalg.lstsq(given, spectra)[0], atol=2e-3)
