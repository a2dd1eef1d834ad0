import pytest
from helpers import CRS, TRANSFORM

from qiemamba.geo.grid import Grid, Tile


@pytest.fixture(scope="session")
def tiles():
    return [Tile("scene", Grid(20, 30, TRANSFORM, CRS, placed=True))]
