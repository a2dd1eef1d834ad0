"""Pairing field trees with crowns, and learning from the paired crowns."""

import numpy as np
import pytest
import shapely
from crowns.stands import stand
from helpers import CRS, X, Y, box, write_tif, write_vector

import qiemamba
from qiemamba import Scene, Watch
from qiemamba.classifier.configuration import Settings
from qiemamba.crowns.field import FieldTrees
from qiemamba.crowns.partners import Outlines, pair
from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.shapes import in_crs
from qiemamba.training.protocol.study import Study

TOPS = np.array([[X, Y], [X + 5, Y], [X + 40, Y]], float)
CROWNS = Outlines(shapely.buffer(shapely.points(TOPS), 2.5), TOPS, np.array([25.0, 15, 20]))


def paired(east, shapes=None, **columns):
    shapes = shapely.points(X + np.array(east, float), Y) if shapes is None else np.array(shapes)
    fields = {name: np.array(values, object) for name, values in columns.items()}
    return pair(FieldTrees.of(Features("stems", shapes, fields, CRS)), CROWNS)


def test_stems_pair_one_to_one_so_that_most_have_a_crown():
    """The first is nearer to the second crown, but the second stem has no other."""
    assert list(paired([2.8, 7, 20]).crown) == [0, 1, -1]


@pytest.mark.parametrize(
    "column",
    [
        {"height": [15, 24]},
        {"Tree height (ft)": ["49,2", "79"]},
        {"ht": [None, 25]},
        {"height_in_feet": [49, 79]},
        {"Height (metres)": [15, 24]},
    ],
)
def test_heights_settle_which_stem_is_which(column):
    assert list(paired([2.2, 2.8]).crown) == [0, 1]
    assert list(paired([2.2, 2.8], **column).crown) == [1, 0]


@pytest.mark.parametrize("column", [{"height": [8, 24, 9, 20, 15]}, {"dbh_cm": [9, 45, 8, 40, 28]}])
def test_a_small_stem_under_a_crown_is_hidden_however_near_it_is(column):
    found = paired([0, -2, 40, 80, 5], **column)
    assert list(found.crown) == [-1, 0, -1, -1, 1] and list(found.is_hidden) == [1, 0, 1, 0, 0]
    assert "2 of 5 field trees" in str(found.among(found.is_distinct))


def test_heights_that_are_not_of_trees_are_left_out_and_named():
    with Watch() as watch:
        found = paired([0, 5], height=[312.5, 311], crown_base_height=[2, 2])
    assert list(found.crown) == [0, 1] and found.by == "distance"
    assert "the column height." in watch.notes[0]


def test_a_tree_that_is_listed_twice_counts_once():
    found = paired([0, 0, 5], dbh=[30, 34, 20])
    assert list(found.crown) == [-1, 0, 1] and list(found.is_distinct) == [0, 1, 1]


def test_drawn_crowns_pair_by_the_overlap_of_their_boxes():
    shapes = [box(-2, -2, 5, 5), box(-1, 4, 2, 2), box(-10, 30, 20, 20)]
    assert list(paired(None, shapes).crown) == [0, -1, -1]


def test_lines_and_groups_of_points_are_no_trees():
    others = [shapely.multipoints(TOPS[:2]), shapely.linestrings(TOPS[1:])]
    with Watch() as watch:
        assert list(paired(None, [shapely.Point(X, Y), *others]).is_distinct) == [1, 0, 0]
    assert "2 rows" in watch.notes[0]
    with pytest.raises(InputError, match="no single point and no polygon"):
        paired(None, others)


def test_distances_are_on_the_ground_in_any_crs():
    stems = in_crs(shapely.points(X + np.array([-2.0, 47]), Y), CRS, "EPSG:4326")
    polygons = in_crs(CROWNS.polygons, CRS, "EPSG:4326")
    crowns = Outlines(
        polygons, shapely.get_coordinates(shapely.centroid(polygons)), CROWNS.height_m
    )
    assert list(pair(FieldTrees.of(Features("", stems, {}, "EPSG:4326")), crowns).crown) == [0, -1]


STAND = stand(96, 120)
ROW, COL, _, HEIGHT, KIND = STAND.trees.T
NAMES = np.array(["", "oak", "pine"])[KIND.astype(int)]
TURN = np.exp(2j * np.pi * np.random.default_rng(0).random(len(ROW)))
STEMS = shapely.points(X + COL + 2.5 * TURN.real, Y - ROW + 2.5 * TURN.imag)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand")
    cube = write_tif(folder / "hsi.tif", STAND.cube)
    return Scene.open(cube, write_tif(folder / "chm.tif", STAND.heights))


def labels_of(scene, path, **settings):
    return Study.of(scene, path, None, Settings(**settings)).labels


def test_a_run_learns_the_whole_crowns_of_the_stems_that_are_not_hidden(tmp_path, scene):
    others = np.where(NAMES == "oak", "pine", "holly")
    stems = write_vector(
        tmp_path / "stems.gpkg",
        [*STEMS, *shapely.points(X + COL, Y - ROW)],
        species=[*NAMES, *others],
        height=np.r_[HEIGHT, 0.3 * HEIGHT],
    )
    with Watch() as watch:
        labels = labels_of(scene, stems)
    owner = STAND.owner[labels.row, labels.col]
    assert (NAMES[owner - 1] == np.array(labels.classes.names)[labels.target]).all()
    assert len(labels) > 0.95 * np.count_nonzero(STAND.owner) and labels.features.are_points.all()
    notes = " ".join(watch.notes)
    assert "Paired 80 of 160" in notes and "80 hidden" in notes and "has a crown: holly" in notes


def test_points_stay_pixels_unless_something_says_that_they_are_stems(tmp_path, scene):
    def pixels_a_point(places, columns, **settings):
        path = write_vector(tmp_path / "a.gpkg", places, **columns)
        labels, names = labels_of(scene, path, **settings), next(iter(columns.values()))
        counts = zip(labels.classes.names, labels.counts, strict=True)
        return {name: count / names.count(name) for name, count in counts}

    centres, trees = shapely.points(X + COL // 1 + 0.5, Y - ROW // 1 - 0.5), list(NAMES)
    with_grass = [*STEMS, *shapely.points(X + COL[:6] + 5.7, Y - ROW[:6] - 5.7)]
    covers = trees + ["grass"] * 6
    for places, columns, settings, is_stem in (
        (STEMS, {"class": trees}, {}, False),
        (STEMS, {"class": trees}, {"points": "stems"}, True),
        (STEMS, {"class": trees, "height": HEIGHT}, {}, True),
        (STEMS, {"taxon": trees}, {}, True),
        (STEMS, {"taxon": trees}, {"points": "pixels"}, False),
        (centres, {"taxon": trees}, {}, False),
        (with_grass, {"class": covers, "height": np.full(86, 20.5)}, {}, False),
        (with_grass, {"species": covers}, {}, True),
    ):
        found = pixels_a_point(places, columns, **settings)
        assert (found["oak"] > 30 if is_stem else found["oak"] <= 1) and found.get("grass", 1) == 1


def test_stems_are_refused_where_there_can_be_none(tmp_path, scene):
    stems = write_vector(tmp_path / "a.gpkg", STEMS, species=list(NAMES))
    crowns = write_vector(tmp_path / "b.gpkg", shapely.buffer(STEMS, 1), species=list(NAMES))
    for given, labels, why in ((scene.only(["hsi"]), stems, "LiDAR"), (scene, crowns, "no label")):
        with pytest.raises(InputError, match=f"--points stems would have no effect.*{why}"):
            qiemamba.train(given, labels, model="svm", points="stems")


def test_a_map_knows_the_stems_that_trained_it(tmp_path, scene):
    stems = write_vector(tmp_path / "a.gpkg", STEMS, species=list(NAMES))
    mapped = qiemamba.train(scene, stems, model="svm", split="none").predict(scene)
    assert qiemamba.evaluate(mapped, stems).claim == "training-labels"
