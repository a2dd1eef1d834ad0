from types import SimpleNamespace

import numpy as np
import pytest
from helpers import simulated, write_tif

from qiemamba import Scene


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Squares of 12 pixels, of three kinds."""
    folder = tmp_path_factory.mktemp("small")
    cube, heights, truth = simulated(48, 60)
    hsi = write_tif(folder / "hsi.tif", cube, wavelengths=range(400, 800, 20))
    lidar = write_tif(folder / "chm.tif", heights)
    kinds = np.kron(truth[2::12, 2::12], np.ones((12, 12), int))
    return SimpleNamespace(
        hsi=hsi, lidar=lidar, scene=Scene.open(hsi, lidar), kinds=kinds, cube=cube
    )
