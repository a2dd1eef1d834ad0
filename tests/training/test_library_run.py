"""A model of classes from a spectral library."""

import numpy as np
import pytest
from helpers import simulated, write_tif

import qiemamba
from qiemamba import InputError

NM = np.arange(400, 800, 20)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A cube in whole numbers, and a library from 0 to 1 that lacks its last two bands."""
    folder = tmp_path_factory.mktemp("library")
    cube, heights, truth = simulated(36, 48)
    along, random = np.linspace(0, 1, 20)[:18], np.random.default_rng(1)
    rows = [",".join(["cover", "site", *map(str, NM[:18])])]
    for name, line in (("plant", 0.1 + 0.2 * along), ("soil", 0.3 - 0.15 * along)):
        spectra = line + random.normal(0, 0.01, (8, 18))
        rows += [",".join([name, f"{name}{n // 4}", *map(str, s)]) for n, s in enumerate(spectra)]
    (folder / "library.csv").write_text("\n".join(rows))
    write_tif(folder / "hsi.tif", cube, wavelengths=NM.tolist())
    write_tif(folder / "chm.tif", heights)
    return folder, truth


def test_it_maps_like_any_model_and_its_score_is_not_the_maps(files):
    folder, truth = files
    options = {"label_field": "cover", "group_field": "site", "folds": 2, "max_steps": 40}
    qiemamba.train(folder / "hsi.tif", folder / "library.csv", out=folder / "run", **options)
    classifier = qiemamba.load(folder / "run")
    mapped = classifier.predict(folder / "hsi.tif")
    assert np.mean((mapped.read() == np.where(truth == 3, 2, 1))[truth > 0]) > 0.98

    metrics = classifier.metrics
    assert (metrics.overall_accuracy, metrics.claim) == (None, "nothing")
    assert (metrics.library["pixels"], metrics.library["overall_accuracy"]) == (16, 1)
    assert qiemamba.evaluate(mapped).made_by["run_score"]["overall_accuracy"] is None
    page = (folder / "run/report.html").read_text("utf-8")
    assert "Held-out spectra" in page and "lacks: 19-20" in page
    assert "not the map&#39;s accuracy" in page


def test_labels_on_the_ground_give_it_a_score(files):
    folder, truth = files
    test = write_tif(folder / "test.tif", np.array([0, 1, 1, 2], "uint8")[truth])
    options = {"label_field": "cover", "max_steps": 40, "out": folder / "tested"}
    metrics = qiemamba.train(
        folder / "hsi.tif", folder / "library.csv", test_labels=test, **options
    ).metrics
    assert metrics.claim == "labels" and metrics.overall_accuracy > 0.98
    assert metrics.pixels == np.count_nonzero(truth)


@pytest.mark.parametrize(
    ("lidar", "options", "said"),
    [
        ("chm.tif", {}, "--lidar would have no effect"),
        (None, {"split": "random"}, "--split random would have no effect"),
        (None, {"points": "stems", "offset": "none", "min_height": 0}, "^points would have no"),
        (None, {"model": "forest"}, "needs each label's surroundings"),
    ],
)
def test_what_a_library_cannot_use_is_refused(files, lidar, options, said):
    folder, _ = files
    scene = qiemamba.Scene.open(folder / "hsi.tif", lidar and folder / lidar)
    with pytest.raises(InputError, match=said):
        qiemamba.train(scene, folder / "library.csv", label_field="cover", **options)
