"""Labels as they are delivered, and their splits."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import (
    CRS,
    DATA,
    TRANSFORM,
    X,
    Y,
    box,
    needs_data,
    painted,
    simulated,
    write_tif,
    write_vector,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qiemamba import Scene, Source
from qiemamba.errors import InputError
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import block_splits, nearest, random_split, thinned
from qiemamba.scene.labelled import on_data

CUBE, HEIGHTS, _ = simulated(10, 14)
BOXES = [box(1, 1, 3, 4), box(5, 8, 4, 5)]
CLEAN = np.full((10, 14), -1)
CLEAN[1:4, 1:5], CLEAN[5:9, 8:13] = 11, 42
TO_DEGREES = pyproj.Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform


@pytest.fixture
def scene(tmp_path):
    return Scene.open(write_tif(tmp_path / "hsi.tif", CUBE))


@pytest.mark.parametrize(
    ("background", "dtype"), [(0, "u1"), (255, "u1"), (-1, "i2"), (np.nan, "f4")]
)
def test_backgrounds_are_unlabelled(tmp_path, scene, background, dtype):
    values = np.where(CLEAN < 0, background, CLEAN).astype(dtype)
    for given_as in (values, write_tif(tmp_path / "y.tif", values)):
        np.testing.assert_array_equal(painted(given_as, scene), CLEAN)


def test_zero_beside_another_background_stops_until_told(scene):
    values = np.where(CLEAN == 11, 0, CLEAN)
    with pytest.raises(InputError, match=r"12 pixels of 0, 108 pixels of nodata.*#ignore"):
        painted(values, scene)
    np.testing.assert_array_equal(painted(Source(values, ignore=(-1,)), scene), values)
    assert read_labels(Source(values, ignore=(0,)), scene.tiles).classes.codes == (42,)


def test_pictures_have_one_class_a_colour(tmp_path, scene):
    rgb = np.stack([CLEAN == 42, CLEAN == 11, CLEAN == 0], axis=2).astype("uint8") * 255
    Image.fromarray(rgb).save(path := tmp_path / "y.png")
    expected = np.select([CLEAN == 11, CLEAN == 42], [1, 2], -1)
    np.testing.assert_array_equal(painted(path, scene), expected)
    assert read_labels(path, scene.tiles).classes.names == ("#00ff00", "#ff0000")
    rgb[0, :8, 0] = np.arange(8) * 20 + 20
    Image.fromarray(rgb).save(path)
    with pytest.raises(InputError, match="#colours="):
        painted(path, scene)
    np.testing.assert_array_equal(painted(f"{path}#colours=ff0000,00ff00", scene), expected)


def test_a_palette_gives_the_colours(tmp_path, scene):
    path = write_tif(tmp_path / "y.tif", CLEAN.clip(0).astype("uint8"))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {0: (0, 0, 0), 11: (1, 2, 3), 42: (255, 0, 0)})
    classes = read_labels(path, scene.tiles).classes
    assert (classes.codes, classes.colours) == ((11, 42), ("#010203", "#ff0000"))


def test_another_grid_is_resampled_and_another_bare_shape_stops(tmp_path, scene):
    fine = np.kron(CLEAN, np.ones((2, 2), "int16"))
    path = write_tif(tmp_path / "y.tif", fine.astype("int16"), TRANSFORM @ Affine.scale(0.5))
    np.testing.assert_array_equal(painted(path, scene), CLEAN)
    with pytest.raises(InputError, match=r"\(20, 28\).*\(10, 14\)"):
        painted(fine, scene)


@pytest.mark.parametrize("codes", [[11, 42], [11.0, 42.0], ["11", " 42 "]])
@pytest.mark.parametrize(("name", "crs"), [("y.gpkg", CRS), ("y.shp", None), ("y.geojson", None)])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_vector_forms_give_the_same_labels(tmp_path, scene, codes, name, crs):
    path = write_vector(tmp_path / name, BOXES, crs, id=[1, 2], kind=codes)
    np.testing.assert_array_equal(painted(path, scene), CLEAN)


def test_another_crs_is_converted_and_text_is_numbered_in_order(tmp_path, scene):
    shapes = shapely.transform(BOXES, TO_DEGREES, interleaved=False)
    path = write_vector(tmp_path / "y.gpkg", shapes, "EPSG:4326", kind=["Pine", "Oak"])
    assert read_labels(path, scene.tiles, "KIND").classes.names == ("Oak", "Pine")
    np.testing.assert_array_equal(
        painted(path, scene), np.select([CLEAN == 11, CLEAN == 42], [2, 1], -1)
    )


def test_awkward_geometry(tmp_path, scene, caplog):
    holed = box(0, 0, 3, 3).difference(box(1, 1, 1, 1)).union(box(0, 5, 1, 1))
    bow_tie = shapely.Polygon([(X, Y - 4), (X + 8, Y - 8), (X + 8, Y - 4), (X, Y - 8)])
    shapes = [holed, bow_tie, None, box(9.1, 13.1, 0.2, 0.2), box(2, 2, 1, 2), box(50, 50, 1, 1)]
    image = painted(write_vector(tmp_path / "y.gpkg", shapes, kind=[1, 2, 2, 3, 4, 4]), scene)
    assert (image[1, 1], image[0, 5], (image == 1).sum()) == (-1, 1, 8)
    assert (image[:, :4] == 2).sum() == (image[:, 4:] == 2).sum() == 8
    assert (image[9, 13], image[2, 2], image[2, 3]) == (3, -1, 4)
    for note in ("Skipped 1 features", "Left 1 pixels unlabelled", "off the scene (4: 1)"):
        assert note in caplog.text


def test_several_layers_or_columns_are_listed(tmp_path, scene):
    write_vector(path := tmp_path / "y.gpkg", BOXES, layer="a", kind=[11, 42], site=["p", "q"])
    write_vector(path, BOXES, layer="b", kind=[11, 42])
    with pytest.raises(InputError, match="layers a, b"):
        painted(path, scene)
    with pytest.raises(InputError, match="--label-field: kind, site"):
        painted(f"{path}#a", scene)
    np.testing.assert_array_equal(painted(f"{path}#b", scene), CLEAN)


LON, LAT = TO_DEGREES([X + 2.5, X + 9.5], [Y - 1.5, Y - 6.5])
TABLE = "x,y,kind\n500002.5,3999998.5,Érable\n500009.5,3999993.5,Chêne\n"


@pytest.mark.parametrize(
    ("text", "encoding", "hint"),
    [
        (TABLE, "utf-8", ""),
        (TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "cp1252", ""),
        (
            "Survey, 2026\n\n" + TABLE.replace("x,y", "Easting (m), NORTHING") + ",,\n",
            "utf-8-sig",
            "",
        ),
        (TABLE.replace(",", "\t"), "utf-16", ""),
        (f"Lat,Lon,kind\n{LAT[0]},{LON[0]},Érable\n{LAT[1]},{LON[1]},Chêne", "utf-8", ""),
        (TABLE.replace("x,y", "A,B"), "utf-8", "#xy=A,B"),
        (TABLE.replace(",", " "), "utf-8", ""),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, scene, text, encoding, hint):
    (path := tmp_path / "y.csv").write_bytes(text.encode(encoding))
    labels = read_labels(f"{path}{hint}", scene.tiles)
    assert labels.classes.names == ("Chêne", "Érable")
    assert np.stack([labels.row, labels.col, labels.target]).T.tolist() == [[1, 2, 1], [6, 9, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("x,y", "A,B"), "#xy="),
        ("x,y,kind", "no numbers in x,y"),
        (TABLE.replace("500009.5", "?"), r"line 3: '\?'"),
    ],
)
def test_unclear_tables_stop(tmp_path, scene, text, message):
    (tmp_path / "y.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "y.csv", scene.tiles)


def test_labels_off_the_scene_or_on_nodata(tmp_path, scene, caplog):
    with pytest.raises(InputError, match=r"x 500900 .*x 500000 "):
        painted(write_vector(tmp_path / "y.gpkg", [box(0, 900, 2, 2)], kind=[1]), scene)
    holed = Scene.open(np.where(np.arange(14) < 3, np.nan, CUBE), HEIGHTS)
    assert on_data(read_labels(CLEAN, holed.tiles), holed).counts.tolist() == [6, 20]
    assert "on nodata (11: 6)" in caplog.text


def test_groups_are_regions_polygons_or_a_field(tmp_path, scene):
    diagonal = np.eye(10, 14, dtype=int) + np.eye(10, 14, 5, dtype=int)
    assert len(set(read_labels(diagonal, scene.tiles).group)) == 2
    path = write_vector(tmp_path / "y.gpkg", BOXES, kind=[1, 2], plot=["p", "p"])
    assert len(set(read_labels(path, scene.tiles, "kind").group)) == 2
    assert len(set(read_labels(path, scene.tiles, "kind", "plot").group)) == 1


@given(seed=st.integers(0, 999), buffer=st.sampled_from([0, 6, 14]))
def test_blocks_keep_groups_whole_and_apart(seed, buffer):
    _, heights, truth = simulated(96, 144, 1, seed)
    truth[40, 50] = 9
    labels = read_labels(truth, Scene.open(lidar=heights).tiles)
    groups = np.zeros(truth.shape, int)
    groups[labels.row, labels.col] = labels.group
    (split,) = block_splits(labels, buffer, seed)
    assert nearest(split.test, split.train)[0].min() > buffer
    assert not {*groups[split.train.row, split.train.col]} & {
        *groups[split.test.row, split.test.col]
    }
    assert split.train.counts.all() and split.test.counts[-1] == 0
    assert 0.15 < len(split.test) / len(labels) < 0.35


def test_one_place_in_two_cubes_is_on_one_side(tmp_path):
    cube, _, truth = simulated()
    write_tif(tmp_path / "cubes/a.tif", cube)
    write_tif(tmp_path / "cubes/b.tif", cube[:, :, 30:], TRANSFORM @ Affine.translation(30, 0))
    labels = read_labels(write_tif(tmp_path / "y.tif", truth), Scene.open(tmp_path / "cubes").tiles)
    for split in (*block_splits(labels, 14, 0, folds=3), random_split(labels, 0)):
        assert nearest(split.test, split.train)[0].min() > 0


def test_thinning_spares_rare_classes():
    truth = np.ones((200, 200), int)
    truth[:3, :3] = 2
    labels = read_labels(truth, Scene.open(lidar=truth * 1.0).tiles)
    assert thinned(labels, 1000, 0).counts.tolist() == [991, 9]


@needs_data
@pytest.mark.parametrize("name", ["gt.mat", "variant/gt.mat"])
def test_a_fifth_of_muufl_is_table_1(name):
    labels = read_labels(DATA / "muufl" / name, Scene.open(lidar=DATA / "muufl/LiDAR.mat").tiles)
    split = random_split(labels, 0, 0.2)
    assert split.train.counts.tolist() == [4649, 854, 1376, 365, 1337, 93, 446, 1248, 277, 36, 53]
    assert split.test.counts.tolist() == [
        18597,
        3416,
        5506,
        1461,
        5350,
        373,
        1787,
        4992,
        1108,
        147,
        216,
    ]


@needs_data
def test_real_labels_have_their_known_counts():
    plots, trento = (
        Scene.open(DATA / "idtrees/hsi"),
        Scene.open(lidar=DATA / "trento/Italy_lidar.mat"),
    )
    for name, classes, pixels in (
        ("crowns", 8, 13_861 - 1465),
        ("crowns_all_taxa", 31, 15_620 - 1984),
    ):
        labels = read_labels(DATA / f"idtrees/{name}.gpkg", plots.tiles, "taxon")
        assert (len(labels.classes), len(labels)) == (classes, pytest.approx(pixels, abs=15))
    with pytest.raises(InputError, match="832 classes"):
        read_labels(DATA / "idtrees/as_published", plots.tiles, "indvdID")
    for name, pixels in (("allgrd", 30_214), ("split/TRLabel", 819), ("split/TSLabel", 29_395)):
        assert len(read_labels(DATA / f"trento/{name}.mat", trento.tiles)) == pixels
