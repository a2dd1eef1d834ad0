import os
from types import SimpleNamespace

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
os.environ["MPLBACKEND"] = "Agg"  # so that no plot asks for a window
os.environ.pop("COLUMNS", None)  # else tables wrap at the width of whoever runs the tests

import pytest
from hypothesis import settings

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=25)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["QIEMAMBA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A simulated scene as files, and a run trained on it."""
    from helpers import simulated, write_tif

    import qiemamba

    folder = tmp_path_factory.mktemp("world")
    cube, heights, truth = simulated()
    wavelengths = [400 + 20 * band for band in range(len(cube))]
    hsi = write_tif(folder / "hsi.tif", cube, wavelengths=wavelengths)
    lidar, labels = write_tif(folder / "chm.tif", heights), write_tif(folder / "labels.tif", truth)
    scene, run = qiemamba.Scene.open(hsi, lidar), folder / "run"
    classifier = qiemamba.train(scene, labels, out=run, max_steps=40)
    expected = classifier.predict(scene).read()
    return SimpleNamespace(**{k: v for k, v in locals().items() if k != "tmp_path_factory"})
