import pytest
from helpers import simulated, write_tif


@pytest.fixture
def hsi(tmp_path):
    return write_tif(tmp_path / "hsi.tif", simulated(36, 48)[0])
