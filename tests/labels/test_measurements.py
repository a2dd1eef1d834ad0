"""Measured values and shares at plots, and true shares from finer labels."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import CRS, DATA, X, Y, box, needs_data, write_tif, write_vector

from qiemamba import InputError, Scene, Watch
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.measurements import read_measurements
from qiemamba.labels.splits import block_splits, cut_up


def tile(rows=6, cols=8, col=0, pixel=10):
    transform = Affine(pixel, 0, X + col * pixel, 0, -pixel, Y)
    return Tile("cube", Grid(rows, cols, transform, CRS, placed=True))


TILES = [tile()]


def table(folder, header, *rows):
    """Each row is at the centre of the next pixel of the first row."""
    lines = [f"{X + 5 + 10 * col};{Y - 5};{row}" for col, row in enumerate(rows)]
    (folder / "plots.csv").write_text("\n".join([f"x;y;{header}", *lines]))
    return f"{folder / 'plots.csv'}#crs={CRS}"


def test_a_plot_is_shared_among_its_pixels_by_area_and_counts_once(tmp_path):
    plots = [box(0, 5, 10, 20), shapely.Point(X + 12, Y - 3), box(0, 75, 10, 20)]
    path = write_vector(tmp_path / "a.gpkg", plots, plot_id=[1, 2, 3], biomass=[7.5, 2.0, 9.0])
    with Watch() as watch:
        measured = read_measurements(path, TILES, "number")
    assert measured.classes.names == ("biomass",)
    assert measured.values.tolist() == [[7.5], [2.0]]
    assert measured.weight[measured.plot == 0].tolist() == [0.25, 0.5, 0.25]
    assert measured.means(measured.col[:, None] ** 2).tolist() == [[1.5], [1.0]]
    assert len(measured.once()) == 4
    assert measured[measured.col != 1].whole().values.size == 0
    assert any("Dropped 1 plot" in note for note in watch.notes)


def test_a_plot_in_two_tiles_is_there_once(tmp_path):
    plots = [box(0, 60, 10, 20), box(20, 50, 10, 40)]
    path = write_vector(tmp_path / "a.gpkg", plots, lai=[1.5, 2.5])
    measured = read_measurements(path, [tile(), tile(col=6)], "number")
    np.testing.assert_allclose(np.bincount(measured.plot, measured.weight), 1)


def test_values_as_spreadsheets_write_them(tmp_path):
    path = table(tmp_path, "id;year;n_pct", "1;2020;1,5", "2;2021;-9999", "3;2020;", "4;2020;3")
    assert read_measurements(path, TILES, "number").values.ravel().tolist() == [1.5, 3]
    with pytest.raises(InputError, match=r"'<0,1', which is no number"):
        read_measurements(table(tmp_path, "n", "2", "<0,1"), TILES, "number", "n")
    with pytest.raises(InputError, match="--label-field: lai, height"):
        read_measurements(table(tmp_path, "lai;height", "2;3", "4;5"), TILES, "number")


def test_rows_at_one_place_are_one_plot(tmp_path):
    points = [shapely.Point(X + 5, Y - 5)] * 2 + [shapely.Point(X + 25, Y - 5)]
    path = write_vector(tmp_path / "a.gpkg", points, lai=[1.0, 2.0, 5.0])
    assert read_measurements(path, TILES, "number").values.ravel().tolist() == [1.5, 5]


@pytest.mark.parametrize("whole", [1, 100])
def test_columns_of_shares_are_found_beside_other_numbers(tmp_path, whole):
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 8).round(2)
    rows = [";".join(map(str, [*own * whole, 3 + at**2])) for at, own in enumerate(shares)]
    path = table(tmp_path, "tree_pct;grass_pct;soil_pct;slope", *rows)
    measured = read_measurements(path, TILES, "fractions")
    assert measured.classes.names == ("tree", "grass", "soil")
    np.testing.assert_allclose(measured.values, shares, atol=0.011)
    np.testing.assert_allclose(measured.values.sum(axis=1), 1)


def test_some_classes_shares_leave_a_rest(tmp_path):
    path = table(tmp_path, "tree_cover;shrub", "20;10", "0;45", "100;0")
    alone = read_measurements(path, TILES, "fractions", "tree_cover")
    assert alone.classes.names == ("tree", "not tree")
    np.testing.assert_allclose(alone.values, [[0.2, 0.8], [0, 1], [1, 0]])
    both = read_measurements(path, TILES, "fractions", "tree_cover,shrub")
    np.testing.assert_allclose(both.values[:, 2], [0.7, 0.55, 0])
    with pytest.raises(InputError, match="no shares of a whole"):
        read_measurements(table(tmp_path, "a;b", "90;80", "70;60"), TILES, "fractions", "a,b")


def test_no_two_shares_have_one_name(tmp_path):
    path = table(tmp_path, "tree;Other", "20;10", "0;45")
    measured = read_measurements(path, TILES, "fractions", "tree,Other,tree,")
    assert measured.classes.names == ("tree", "Other", "the rest")


def test_polygons_give_the_shares_of_the_pixels_that_they_cover(tmp_path):
    shapes = [box(0, 0, 10, 12.5), box(0, 12.5, 10, 22.5), box(0, 20, 5, 5)]
    path = write_vector(tmp_path / "a.gpkg", shapes, cover=["roof", "tree", "roof"])
    measured = read_measurements(path, TILES, "fractions")
    assert measured.col.tolist() == [0, 1]  # the third is disputed, and the fourth half bare
    assert measured.values.tolist() == [[1, 0], [0.25, 0.75]]


def test_a_finer_class_map_gives_exact_shares(tmp_path):
    codes = np.random.default_rng(0).integers(1, 4, (60, 80)).astype("uint8")
    path = write_tif(tmp_path / "fine.tif", codes)
    measured = read_measurements(path, [tile(), tile(cols=4, col=4)], "fractions")
    expected = [(codes == code).reshape(6, 10, 8, 10).mean(axis=(1, 3)) for code in (1, 2, 3)]
    np.testing.assert_allclose(measured.values, np.reshape(expected, (3, -1)).T, atol=1e-6)
    assert read_measurements(path, [tile(60, 80, pixel=1)], "fractions") is None


@pytest.mark.parametrize("column", ["cover", "landcover", "Land cover", "cover_code"])
def test_points_with_a_class_give_no_shares(tmp_path, column):
    path = table(tmp_path, column, "0", "2", "0")
    assert read_measurements(path, TILES, "fractions", column) is None
    assert read_measurements(path, TILES, "fractions") is None


def test_a_lone_column_that_is_named_as_a_share_is_one(tmp_path):
    measured = read_measurements(table(tmp_path, "Tree cover (%)", "5", "40"), TILES, "fractions")
    assert measured.classes.names == ("Tree", "not Tree")


def test_a_raster_of_values_is_averaged_or_counted_once_for_each_of_its_pixels(tmp_path):
    heights = np.random.default_rng(0).uniform(0, 30, (60, 80)).astype("float32")
    finer = read_measurements(f"{write_tif(tmp_path / 'h.tif', heights)}#scale=2", TILES, "number")
    means = 2 * heights.reshape(6, 10, 8, 10).mean(axis=(1, 3))
    np.testing.assert_allclose(finer.values.ravel(), means.ravel(), rtol=1e-5)

    path = write_tif(tmp_path / "coarse.tif", heights[:3, :4], Affine(20, 0, X, 0, -20, Y))
    coarser = read_measurements(path, TILES, "number")
    assert (len(coarser), set(coarser.weight)) == (48, {0.25})
    np.testing.assert_allclose(coarser.values.ravel(), heights[:3, :4].ravel())


def test_a_raster_of_percent_has_a_class_for_each_band(tmp_path):
    tree = np.arange(48, dtype="uint8").reshape(6, 8)
    path = write_tif(tmp_path / "shares.tif", [tree, 100 - tree], TILES[0].grid.transform)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = "tree", "open"
    measured = read_measurements(path, TILES, "fractions")
    assert measured.classes.names == ("tree", "open")
    np.testing.assert_allclose(measured.values[:, 0], tree.ravel() / 100)


def test_splits_keep_named_groups_of_plots_together(tmp_path):
    corners = [(row, col) for row in range(0, 600, 50) for col in range(0, 600, 50)]
    sites = [f"site {row // 200}{col // 200}" for row, col in corners]
    plots = [box(row + 3, col + 3, 20, 20) for row, col in corners]
    path = write_vector(tmp_path / "a.gpkg", plots, site=sites, lai=np.arange(144) / 2)
    measured = read_measurements(path, [tile(60, 60)], "number", group_field="site")
    (split,) = block_splits(measured, buffer=3, seed=0)
    train, test = split.train.whole(), split.test.whole()
    assert not {sites[plot] for plot in train.plot} & {sites[plot] for plot in test.plot}
    assert test.values.ravel().tolist() == (np.unique(test.plot) / 2).tolist()


@needs_data
def test_berlins_polygons_give_their_exact_shares():
    tiles = Scene.open(DATA / "berlin/enmap.tif").tiles
    measured = read_measurements(DATA / "berlin/cover.gpkg", tiles, "fractions")
    assert 630 < len(measured) < 670
    grid, shapes = tiles[0].grid, measured.features.geometries
    covers = measured.features.column("cover")
    for at in range(0, len(measured), 100):
        x, y = grid.xy(measured.row[at], measured.col[at])
        areas = shapely.area(shapely.clip_by_rect(shapes, x, y - 30, x + 30, y))
        exact = [areas[covers == name].sum() / areas.sum() for name in measured.classes.names]
        np.testing.assert_allclose(measured.value[at], exact, atol=0.035)
    assert block_splits(cut_up(measured, 14), buffer=7, seed=0)
