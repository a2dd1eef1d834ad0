"""Finding crowns in arrays."""

import numpy as np
import pytest
import shapely
from crowns.stands import SPECTRA, stand
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label

from qiemamba.crowns.delineation import REACH, find_crowns
from qiemamba.crowns.rims import crown_polygons

ROWS, COLS = np.indices((40, 50))


def disc(row, col, radius):
    return np.hypot(ROWS - row, COLS - col) <= radius


def found(heights, spectra=None, min_height=2):
    spectra = None if spectra is None else spectra.astype("float32")
    return find_crowns(heights.astype("float32"), spectra, min_height)


@pytest.mark.parametrize("with_spectra", [False, True])
def test_each_tree_of_an_open_stand_is_one_whole_crown(with_spectra):
    truth = stand()
    crowns = found(truth.heights, truth.cube if with_spectra else None)
    tree = truth.owner[crowns.rows, crowns.cols]
    assert sorted(tree) == list(range(1, len(truth.trees) + 1))
    outlined = np.r_[0, tree][crowns.numbers]
    assert (outlined == truth.owner)[outlined > 0].all()
    assert np.count_nonzero(outlined) > 0.97 * np.count_nonzero(truth.owner)
    np.testing.assert_allclose(crowns.height_m, truth.trees[tree - 1, 3], atol=0.5)


@pytest.mark.parametrize("radius", [2, 5, 9])
def test_a_level_crown_is_one_tree(radius):
    crowns = found(15 * disc(20, 25, radius))
    np.testing.assert_array_equal(crowns.numbers, disc(20, 25, radius))


def test_spectra_part_two_crowns_of_one_height():
    crown = disc(20, 25, 5)
    species = crown * np.where(COLS < 25, 1, 2)
    assert len(found(15 * crown).rows) == 1
    crowns = found(15 * crown, np.moveaxis(SPECTRA[species], -1, 0))
    assert sorted(species[crowns.rows, crowns.cols]) == [1, 2]
    assert all(len(set(species[crowns.numbers == number])) == 1 for number in (1, 2))


def test_a_pit_and_a_bird_change_nothing():
    heights = 15.0 * disc(20, 25, 4)
    heights[20, 24], heights[19, 27], heights[5, 5] = 0, 80, 60
    crowns = found(heights)
    np.testing.assert_array_equal(crowns.numbers, disc(20, 25, 4))
    assert crowns.height_m.tolist() == [15]


def test_no_crown_lies_below_the_least_height():
    heights = 3 * disc(10, 10, 3) + 9 * disc(25, 30, 3)
    assert [len(found(heights, None, least).rows) for least in (0, 2, 5, 10)] == [2, 2, 1, 0]


@given(seed=st.integers(0, 10**6), row=st.integers(0, 30), rounded=st.booleans())
def test_a_crown_depends_only_on_the_cells_within_reach(seed, row, rounded):
    random = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(random.normal(size=(4, 150, 140)), (0, 2, 2)).astype("float32")
    heights, spectra = 10 + 40 * fields[0], np.exp(fields[1:])
    heights[random.random(heights.shape) < 0.01] = np.nan
    if rounded:  # so that there are plateaus and ties
        heights, spectra = (heights / 8).round() * 8, np.ones_like(spectra)
    part = np.s_[row : row + 2 * REACH + 30, 7 : 2 * REACH + 47]
    whole = find_crowns(heights, spectra, 2)
    cut = find_crowns(heights[part], spectra[:, *part], 2, corner=(row, 7))
    core = np.zeros(heights.shape, bool)
    core[part][REACH:-REACH, REACH:-REACH] = True
    whole, cut = whole.only(core[whole.rows, whole.cols]), cut.only(core[part][cut.rows, cut.cols])
    assert len(whole.rows)
    np.testing.assert_array_equal(cut.numbers, whole.numbers[part])


@given(seed=st.integers(0, 10**6), share=st.floats(0.3, 0.9))
def test_polygons_are_valid_and_cover_exactly_their_cells(seed, share):
    """Random patches have holes, and holes that touch the rim or each other at a corner."""
    random = np.random.default_rng(seed)
    kinds = np.where(random.random((9, 13)) < share, 1, random.choice([0, 2], (9, 13)))
    numbers = label(kinds, connectivity=1)
    polygons = crown_polygons(numbers, lambda rows, cols: (cols, rows))
    assert len(polygons) == numbers.max() and shapely.is_valid(polygons).all()
    for number, polygon in enumerate(polygons, 1):
        rows, cols = np.nonzero(numbers == number)
        assert polygon.equals(shapely.union_all(shapely.box(cols, rows, cols + 1, rows + 1)))
