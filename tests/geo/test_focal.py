"""Focal statistics, against NumPy's sliding windows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.geo.focal import focal


@pytest.mark.parametrize("combine", [np.add, np.maximum])
@pytest.mark.parametrize("side", [2, 3, 5])
def test_each_square_is_reduced(combine, side):
    values = np.random.default_rng(0).integers(100, size=(2, 6, 9))
    squares = sliding_window_view(values, (side, side), axis=(1, 2))
    assert np.array_equal(focal(combine, values, side), combine.reduce(squares, axis=(3, 4)))
