from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CRS, box, simulated, write_tif, write_vector

from qiemamba import Scene
from qiemamba.classifier.doubtful import DoubtfulLabels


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


@pytest.fixture
def doubted(tmp_path):
    """Twenty crowns, and a run's list that doubts three of them. `rows` are theirs, in order."""
    shapes = np.array([box(row, col, 6, 6) for row in (5, 15, 25, 35) for col in range(5, 55, 10)])
    codes, rows = np.array(["QU", "FR"] * 10, object), [7, 2, 12]
    latin = ["Quercus", "Fraxinus"] * 10
    path = write_vector(tmp_path / "l.gpkg", list(shapes), layer="l", code=list(codes), latin=latin)
    order = np.array([*rows, *np.setdiff1d(range(20), rows)])
    likely = np.append(codes[order[:3] + 1], codes[order[3:]])
    fields = {"class": codes[order], "likely": likely, "doubt": np.repeat([0.9, 0.1], [3, 17])}
    (tmp_path / "run").mkdir()
    listed = DoubtfulLabels(shapes[order], fields, CRS)
    listed.write(tmp_path / "run/doubtful.gpkg")
    return SimpleNamespace(path=path, run=tmp_path / "run", rows=rows, listed=listed)
