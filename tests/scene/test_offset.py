"""The LiDAR is moved only by a shift that stands clear of the others. All is simulated."""

import numpy as np
import pytest

from qiemamba import InputError, Scene, Watch
from qiemamba.scene.offset import aligned, measure_offset


def plantation(spacing, shift=(0, 0), in_rows=False):
    """Like crowns at a regular spacing in pixels, with their heights shifted."""

    def cover(down, right):
        rows, cols = np.indices((100, 100)) - np.reshape([down, right], (2, 1, 1))
        across = 0 if in_rows else cols % spacing - spacing / 2
        return 1 / (1 + np.exp(3 * np.hypot(rows % spacing - spacing / 2, across) - spacing))

    random, along = np.random.default_rng(0), np.linspace(0, 1, 20)[:, None, None]
    cube = cover(0, 0) * (300 + 3000 * along**2) + (1 - cover(0, 0)) * (1000 + 800 * along)
    heights = 12 * cover(*shift) + random.normal(0, 0.2, (100, 100))
    return Scene.open(cube + random.normal(0, 40, cube.shape), heights).view


@pytest.mark.parametrize("in_rows", [False, True])
@pytest.mark.parametrize("shift", [(0, 0), (0.5, 0.5)])
@pytest.mark.parametrize("spacing", [3, 4.5, 5, 5.5, 6])
def test_an_aligned_plantation_is_not_shifted_by_its_spacing(spacing, shift, in_rows):
    assert measure_offset(plantation(spacing, shift, in_rows)).correction == (0, 0)


def test_a_wide_plantation_is_corrected():
    assert measure_offset(plantation(14, (2, 1))).correction == (2, 1)


@pytest.mark.parametrize(("shift", "notes"), [((0, 0), 0), ((2, 1), 1)])
def test_an_offset_that_cannot_be_measured_is_mentioned(shift, notes):
    view = plantation(5, shift)
    with Watch() as watch:
        assert measure_offset(view).correction == (0, 0)
    assert sum("--offset" in note for note in watch.notes) == notes


def test_an_offset_is_any_pair_of_numbers_and_nothing_else():
    view = plantation(8)
    assert aligned(view, np.array([1, -2])).offset == (1, -2)
    for wrong in (5, None, (1, None), "1"):
        with pytest.raises(InputError, match="ROWS,COLS"):
            aligned(view, wrong)
