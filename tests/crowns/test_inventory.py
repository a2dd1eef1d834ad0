"""What `trees` says of each tree and each zone, and the sizes that it learns."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from crowns.stands import stand
from helpers import TRANSFORM, X, Y, box, write_tif, write_vector
from lidar.clouds import write_cloud

import qiemamba
from qiemamba import Scene
from qiemamba.crowns import canopy
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import read_layer
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import read_features

STAND = stand(96, 120)
ROW, COL, RADIUS, HEIGHT, _ = STAND.trees.T
STEMS = shapely.points(X + COL, Y - ROW)
DIAMETER = 0.6 * (HEIGHT * 2 * RADIUS) ** 0.8


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene.open(lidar=write_tif(tmp_path_factory.mktemp("stand") / "chm.tif", STAND.heights))


def in_order_of_stems(found):
    layer = read_layer(found.path, layer=found.path.stem)
    crown = shapely.STRtree(shapely.from_wkb(layer.wkb)).query(STEMS, "intersects")[1]
    return {name: values[crown] for name, values in layer.fields.items()}


def test_an_id_is_the_tops_northing_and_easting_whatever_else_is_read(tmp_path, scene):
    found = qiemamba.trees(scene, tmp_path / "all.gpkg")
    whole = in_order_of_stems(found)
    np.testing.assert_array_equal(whole["tree_id"], whole["top_y"] // 1 * 1e7 + whole["top_x"] // 1)
    place = TRANSFORM @ Affine.translation(36, 24)
    part = Scene.open(lidar=write_tif(tmp_path / "chm.tif", STAND.heights[24:, 36:], place))
    ids = read_layer(qiemamba.trees(part, tmp_path / "a.gpkg").path, layer="a").fields["tree_id"]
    assert set(ids) == set(whole["tree_id"][(ROW > 24) & (COL > 36)])


@pytest.mark.parametrize(("name", "layer"), [("t", "tops"), ("tops", "tree_tops")])
def test_tops_are_a_layer_that_does_not_hide_the_crowns(tmp_path, scene, name, layer):
    path = qiemamba.trees(scene, tmp_path / f"{name}.gpkg").path
    crowns, tops = read_features(Source(path), scene.tiles), read_layer(path, layer=layer)
    places = np.c_[crowns.fields["top_x"], crowns.fields["top_y"]]
    np.testing.assert_array_equal(shapely.get_coordinates(shapely.from_wkb(tops.wkb)), places)
    np.testing.assert_array_equal(tops.fields["tree_id"], crowns.fields["tree_id"])
    assert read_features(Source(path, layer), scene.tiles).are_points.all()


def test_a_tile_inside_the_box_around_others_is_counted_once(tmp_path):
    tree = STAND.heights[:12, :12]
    for row, col in [(0, 0), (0, 90), (0, 180), (90, 0), (180, 0), (170, 170)]:
        write_tif(tmp_path / f"chm/{row}-{col}.tif", tree, TRANSFORM @ Affine.translation(col, row))
    assert qiemamba.trees(Scene.open(lidar=tmp_path / "chm")).count == 6


def test_returns_are_measured_as_from_the_points_in_each_crown(tmp_path):
    random = np.random.default_rng(0)
    rows, cols = random.uniform(0, (36, 48), (30_000, 2)).T
    depth = random.choice([0, 0.6, 0.8, 1], len(rows)) * random.uniform(0.9, 1, len(rows))
    z = STAND.heights[rows.astype(int), cols.astype(int)] * depth
    x, y = X + cols, Y - rows
    cloud = write_cloud(tmp_path / "a.laz", x, y, 200 + z, np.where(depth, 5, 2))
    layer = read_layer(qiemamba.trees(Scene.open(lidar=cloud), tmp_path / "t.gpkg").path, layer="t")
    assert len(layer.wkb) == 12
    for at, polygon in enumerate(shapely.from_wkb(layer.wkb)):
        own, row = (
            z[shapely.contains_xy(polygon, x, y)],
            {k: v[at] for k, v in layer.fields.items()},
        )
        assert row["n_returns"] == pytest.approx(len(own), abs=8)  # some round over the rim
        assert [row["zmean"], row["zsd"]] == pytest.approx([own.mean(), own.std()], abs=0.3)
        assert [row["zq75"], row["zq95"]] == pytest.approx(np.percentile(own, [75, 95]), abs=0.7)
        assert row["pzabove2"] == pytest.approx(100 * np.mean(own > 2), abs=1)


def test_each_zone_has_its_stems_cover_and_heights(tmp_path, scene, monkeypatch):
    monkeypatch.setattr(canopy, "SIDE", 50)
    monkeypatch.setattr(canopy, "FEWEST_ROWS", 50)
    shapes = [box(0, 0, 96, 60), box(0, 0, 24, 24), box(0, 96, 48, 48), box(500, 0, 10, 10)]
    zones = write_vector(tmp_path / "z.gpkg", shapes, name=["West", "Plot", "Edge", "Away"])
    found = qiemamba.trees(scene, tmp_path / "t.gpkg", zones=zones)
    west, plot, edge, away = json.loads(json.dumps(found.data))["zones"]
    heights = np.sort(HEIGHT[COL < 60])
    assert (west["crowns"], west["hectares"]) == (40, pytest.approx(0.576))
    assert west["stems_per_ha"] == pytest.approx(40 / 0.576)
    assert west["canopy_cover"] == pytest.approx(np.mean(STAND.heights[:, :60] >= 2))
    assert west["mean_height_m"] == pytest.approx(heights.mean(), abs=0.3)
    assert plot["crowns"] == 4 and (away["crowns"], away["stems_per_ha"]) == (0, None)
    assert [edge["hectares"], edge["unmapped_hectares"]] == pytest.approx([0.1152, 0.1152])
    assert "only part of 1 zone" in found.summary() and "no data" in str(found)
    named = np.select([(ROW < 24) & (COL < 24), COL < 60], ["Plot", "West"], "")
    named = np.where((ROW < 48) & (COL > 96), "Edge", named)
    assert [name or "" for name in in_order_of_stems(found)["zone"]] == list(named)
    layer = read_layer(found.path, layer="zones")
    assert list(layer.fields["stems"]) == [40, 4, 8, 0]
    assert shapely.equals(shapely.from_wkb(layer.wkb), shapes).all()


def test_top_height_is_of_the_hundred_tallest_a_hectare(tmp_path):
    dense = stand(50, 50, spacing=7)
    scene = Scene.open(lidar=write_tif(tmp_path / "chm.tif", dense.heights))
    found = qiemamba.trees(scene, tmp_path / "t.gpkg")
    heights = np.sort(read_layer(found.path, layer="t").fields["height_m"])
    assert len(heights) > 35 and found.whole.top_height_m == pytest.approx(heights[-25:].mean())


def test_a_tree_belongs_where_its_top_is_among_zones_of_a_raster_too(tmp_path, scene):
    zones = write_tif(tmp_path / "z.tif", (1 + (np.indices((96, 120))[1] >= 9)).astype("uint8"))
    found = qiemamba.trees(scene, tmp_path / "t.gpkg", zones=zones)  # through the first crowns
    assert [zone.crowns for zone in found.zones] == [8, 72]


@pytest.fixture
def survey(tmp_path):
    """Two thirds of the stems, up to 2 m from their tops, and a sapling under each."""
    random, seen = np.random.default_rng(0), np.arange(len(STEMS)) % 3 > 0
    x, y = (np.tile(own[seen], 2) for own in (X + COL, Y - ROW))
    points = shapely.points(np.c_[x, y] + random.uniform(-1.4, 1.4, (len(x), 2)))
    dbh = np.r_[DIAMETER[seen] * random.lognormal(0, 0.08, seen.sum()), np.full(seen.sum(), 5)]
    height, noise = np.r_[HEIGHT[seen], np.full(seen.sum(), 4)], random.normal(size=len(x))
    columns = {"dbh": dbh, "height_m": height, "biomass_kg": 0.1 * dbh**2.4, "noise": noise}
    return write_vector(tmp_path / "stems.gpkg", points, **columns, crew=["A"] * len(x))


def test_sizes_are_learned_from_the_stems_that_own_a_crown(tmp_path, scene, survey):
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 96, 60)], name=["West"])
    options = {"labels": survey, "estimate": ["dbh", "biomass_kg"], "report": tmp_path / "a.html"}
    found = qiemamba.trees(scene, tmp_path / "t.gpkg", zones=zones, **options)
    trees, data = in_order_of_stems(found), found.data
    assert data["paired"] == {
        "trees": 106,
        "paired": 53,
        "hidden": 53,
        "by": "distance, height and diameter",
    }
    np.testing.assert_allclose(trees["dbh"], DIAMETER, rtol=0.12)
    assert ((trees["dbh_low"] < DIAMETER) & (trees["dbh_high"] > DIAMETER)).all()
    score = data["sizes"][0]
    assert score["held_out"]["rmse"] < 0.5 * score["of_the_mean"]["rmse"]
    assert 0.8 <= score["coverage"] <= 0.97
    amounts = found.zones[0].amounts
    assert amounts["dbh"]["mean"] == pytest.approx(trees["dbh"][COL < 60].mean())
    assert amounts["biomass_kg"]["total"] == pytest.approx(
        0.1 * sum(DIAMETER[COL < 60] ** 2.4), 0.08
    )
    for text in (str(found), (tmp_path / "a.html").read_text("utf-8")):
        assert "53 hidden" in text and "RMSE" in text
    assert {"Mean estimated dbh", "Total estimated biomass_kg"} < {*found.tables()[0][0]}


def test_a_size_that_crowns_do_not_tell_is_said_to_be_so(scene, survey):
    assert (
        "says little or nothing" in qiemamba.trees(scene, labels=survey, estimate="noise").summary()
    )


def test_a_height_neither_chooses_its_own_pairs_nor_replaces_the_crowns(tmp_path, scene, survey):
    found = qiemamba.trees(scene, tmp_path / "t.gpkg", labels=survey, estimate="height_m")
    assert found.paired.by == "distance and diameter"
    assert {"height_m", "estimated_height_m_low"} < {*in_order_of_stems(found)}


def test_bad_requests_stop_and_write_nothing(tmp_path, scene, survey):
    few = write_vector(tmp_path / "few.gpkg", STEMS[:10], dbh=DIAMETER[:10])
    for options, message in (
        ({"estimate": "dbh"}, "Give them as --labels"),
        ({"labels": survey}, "--labels would have no effect"),
        ({"labels": survey, "estimate": "age"}, "no column 'age'"),
        ({"labels": survey, "estimate": "crew"}, "no number"),
        ({"labels": few, "estimate": "dbh"}, "Only 10 trees"),
        ({"title": "Oaks"}, "--title would have no effect"),
        ({"zone_field": "name"}, "--zone-field would have no effect"),
    ):
        with pytest.raises(InputError, match=message):
            qiemamba.trees(scene, tmp_path / "t.gpkg", **options)
    with pytest.raises(OutputError, match="both an output and an input"):
        qiemamba.trees(scene, survey, labels=survey, estimate="dbh", overwrite=True)
    assert not (tmp_path / "t.gpkg").exists()
