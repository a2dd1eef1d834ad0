"""The minimum mapping unit and the tracing of polygons, on arrays."""

import numpy as np
import pytest
import shapely
from helpers import CRS, TRANSFORM
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize

from qiemamba.finishing.outlines import PatchOutlines, outlines
from qiemamba.finishing.sieve import NODATA, Sieve, label_patches, sieve
from qiemamba.geo.grid import Grid


def drawn(text):
    """Digits are classes, and a dot is nodata."""
    rows = [[NODATA if cell == "." else int(cell) for cell in row] for row in text.split()]
    return np.array(rows, "int16")


def speckled(seed, rows=37, cols=45):
    random = np.random.default_rng(seed)
    count, side = random.integers(2, 6), random.integers(1, 7)
    squares = np.kron(random.integers(0, count, (rows, cols)), np.ones((side, side), int))
    specks = random.integers(NODATA, count, (rows, cols))
    is_speck = random.random((rows, cols)) < random.choice([0.05, 0.3, 1])
    return np.where(is_speck, specks, squares[:rows, :cols]).astype("int16")


def whole(kinds, min_area):
    return sieve(kinds, np.ones(kinds.shape), min_area)


@pytest.mark.parametrize(
    ("before", "min_area", "after"),
    [
        ("0000 0110 0000", 2, "0000 0110 0000"),  # exactly the unit
        ("0000 0110 0000", 3, "0000 0000 0000"),
        ("0000 0100 0010 0000", 2, "0000 0000 0000 0000"),  # a corner joins nothing
        ("000011 000021 000011", 2, "000011 000011 000011"),  # the longest border, not the largest
        ("1121100000 ....000000", 4, "1111100000 ....000000"),  # the smallest goes first
        (".... .1.0 ...0", 2, ".... .1.0 ...0"),  # nodata neither takes nor gives
    ],
)
def test_small_patches_join_a_neighbour(before, min_area, after):
    np.testing.assert_array_equal(whole(drawn(before), min_area).kinds, drawn(after))


@given(seed=st.integers(0, 10**6), min_area=st.integers(2, 150))
def test_only_small_patches_change_and_only_islands_stay_small(seed, min_area):
    kinds = speckled(seed)
    result = whole(kinds, min_area)

    def in_small_patch(kinds):
        labels = label_patches(kinds)
        return (np.bincount(labels.ravel())[labels] < min_area) & (labels > 0)

    assert not (result.kinds != kinds)[~in_small_patch(kinds)].any()
    assert (result.kinds[kinds != NODATA] >= 0).all()
    on_small_island = in_small_patch(np.minimum(kinds, 0))
    np.testing.assert_array_equal(in_small_patch(result.kinds), on_small_island)
    np.testing.assert_array_equal(result.stranded, on_small_island)
    np.testing.assert_array_equal(whole(kinds.T[::-1], min_area).kinds, result.kinds.T[::-1])


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), min_area=st.integers(3, 40), side=st.integers(12, 20))
def test_windows_give_the_result_of_the_whole(seed, min_area, side):
    kinds = speckled(seed)
    grid, padded = Grid(*kinds.shape, TRANSFORM, CRS, True), np.pad(kinds, 1, constant_values=-1)
    by_window = Sieve(lambda at: padded[at.moved(1, 1).slices].copy(), grid, grid.window, min_area)
    by_window.halo = 1
    expected = whole(kinds, min_area)
    for window in grid.window.pieces(side, side):
        for found, values in zip(by_window(window), expected, strict=True):
            np.testing.assert_array_equal(found, values[window.slices])


@given(seed=st.integers(0, 10**6), side=st.integers(5, 20))
def test_polygons_are_valid_whole_and_show_no_seam(seed, side):
    kinds = speckled(seed, 23, 29)
    grid = Grid(*kinds.shape, TRANSFORM, CRS, True)

    def traced(side):
        blocks = ((window, kinds[window.slices]) for window in grid.window.pieces(side, side))
        return PatchOutlines.joined(list(outlines(grid, blocks)))

    found = traced(side)
    assert shapely.is_valid(found.polygons).all()
    assert len(found.polygons) == label_patches(kinds).max()
    np.testing.assert_array_equal(shapely.area(found.polygons), found.areas_m2)
    burnt = rasterize(zip(found.polygons, found.kinds, strict=True), kinds.shape, NODATA)
    np.testing.assert_array_equal(burnt, kinds)
    texts = [sorted(map(str, shapely.normalize(each.polygons))) for each in (found, traced(99))]
    assert texts[0] == texts[1]
