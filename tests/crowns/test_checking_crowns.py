"""`evaluate` and `sample` on a layer of crowns."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from crowns.stands import stand
from helpers import CRS, X, Y, box, command, write_tif, write_vector

import qiemamba
from qiemamba import Scene, evaluate, sample
from qiemamba.assessment.area import Sample
from qiemamba.crowns.visits import counts_of
from qiemamba.errors import InputError
from qiemamba.geo.shapes import in_crs

ROW, COL = 5 + 10 * np.indices((20, 20)).reshape(2, -1)
TOPS = shapely.points(X + COL, Y - ROW)
MAPPED = np.where(np.arange(400) % 4, "oak", "pine")
TRUE = np.where(np.arange(400) % 10 == 1, "ash", MAPPED)  # 40 of the 300 oaks


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """Another program's crowns, and two zones."""
    folder = tmp_path_factory.mktemp("layer")
    columns = {"species": list(MAPPED), "height": np.full(400, 20.0)}
    crowns = write_vector(folder / "crowns.gpkg", shapely.buffer(TOPS, 3), **columns)
    halves = [box(0, 0, 200, 100), box(0, 100, 200, 100)]
    zones = write_vector(folder / "z.gpkg", halves, name=["West", "<i>East"])
    return SimpleNamespace(crowns=crowns, zones=zones)


def test_stems_find_the_missed_the_extra_and_the_hidden(tmp_path, layer):
    """A plot across both zones, where two crowns have no stem and three stems no crown."""
    in_plot = (ROW < 60) & (COL > 70) & (COL < 130)
    seen = in_plot & ~((ROW == 25) & np.isin(COL, [85, 95]))
    others = shapely.points(X + np.r_[110, 110, 120, 85, 900], Y - np.r_[10, 20, 30, 36, 5])
    stems = write_vector(
        tmp_path / "stems.gpkg",
        in_crs(np.r_[shapely.points(X + COL + 1, Y - ROW)[seen], others], CRS, "EPSG:4326"),
        "EPSG:4326",
        genus=["Quercus"] * 39,
        common=[*TRUE[seen], *["oak"] * 5],
        height=np.r_[np.full(37, 19.0), 6, 19],
    )
    check = evaluate(layer.crowns, stems, zones=layer.zones, report=tmp_path / "a.html")
    data = json.loads(json.dumps(check.data))
    counts = [data["detection"][key] for key in ("found", "missed", "extra", "hidden", "beyond")]
    assert counts == [34, 3, 2, 1, 1] and data["detection"]["unchecked"] == 400 - 36
    assert [data["detection"][key] for key in ("recall", "precision")] == [34 / 37, 34 / 36]
    west, east = (zone["detection"] for zone in data["zones"])
    assert [(own["found"], own["missed"], own["extra"]) for own in (west, east)] == [
        (16, 0, 2),
        (18, 3, 0),
    ]
    right = (TRUE == MAPPED) & seen
    assert (data["species"]["crowns"], data["species"]["right"]) == (34, right.sum()) != (34, 34)
    assert data["zones"][0]["species"]["right"] == np.sum(right & (COL < 100))
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "Found 34 of 37" in page and "&lt;i&gt;East" in page and str(tmp_path) not in page


def test_reference_crowns_without_species_score_the_outlines_alone(tmp_path, layer):
    boxes = shapely.envelope(shapely.buffer(TOPS[:40], np.where(np.arange(40) == 5, 1, 3.5)))
    check = evaluate(layer.crowns, write_vector(tmp_path / "a.gpkg", boxes, id=np.arange(40)))
    found = check.whole.detection
    assert (found.found, found.missed, found.extra, check.whole.species) == (39, 1, 1, None)


def test_a_zone_that_is_the_plot_says_which_crowns_are_extra(tmp_path, layer):
    """The plot's last row of trees was not found in the field, and the next row lies outside it."""
    stems = write_vector(tmp_path / "a.gpkg", TOPS[(ROW < 50) & (COL < 60)], id=np.arange(30))
    plot = write_vector(tmp_path / "z.gpkg", [box(0, 0, 60, 60)], name=["Plot"])
    extra = [evaluate(layer.crowns, stems, zones=z).whole.detection.extra for z in (None, plot)]
    assert extra == [0, 6]


def test_stems_are_told_what_chance_would_find(tmp_path, layer):
    places = np.random.default_rng(1).uniform(5, 195, (200, 2)) * (1, -1) + (X, Y)
    check = evaluate(layer.crowns, write_vector(tmp_path / "a.gpkg", shapely.points(places)))
    assert check.found_by_chance == pytest.approx(check.whole.detection.recall, abs=0.12)
    assert "random places would find" in check.summary()


def test_without_labels_crowns_are_counted_by_zone(layer):
    west = evaluate(layer.crowns, zones=layer.zones).zones[0]
    assert west.crowns == 200 and west.stems[1]["mapped"] == np.sum(MAPPED[COL < 100] == "pine")


def answered(points, path, blank=0):
    """As a crew fills the sample in."""
    truth = TRUE[((Y - points.y) // 10 * 20 + (points.x - X) // 10).astype(int)]
    columns = {"class": [*truth[: len(truth) - blank], *[""] * blank], "design": points.design}
    return write_vector(path, shapely.points(points.x + 2, points.y), **columns)


def test_visits_give_each_species_count_overall_and_by_zone(tmp_path, layer):
    points = sample(layer.crowns, 160, tmp_path / "visit.csv", zones=layer.zones)
    assert "oak" not in (tmp_path / "visit.csv").read_text() and len(set(points.design)) == 160
    answers = answered(points, tmp_path / "a.gpkg", blank=10)
    check = evaluate(layer.crowns, answers, zones=layer.zones, report=tmp_path / "a.html")
    assert check.sample == {"drawn": 160, "answered": 150, "crowns": 400}
    for stand_, inside in ((check.whole, COL > 0), (check.zones[0], COL < 100)):
        assert sum(row["estimate"] for row in stand_.stems) == pytest.approx(inside.sum(), abs=1)
        for row in stand_.stems:
            low, high = row["interval"]
            assert low <= np.sum(TRUE[inside] == row["name"]) <= high < low + 45
    assert check.whole.species.interval[0] < 0.9 < check.whole.species.interval[1]
    assert "10 had no answer" in check.summary() and "figure to quote" in (
        tmp_path / "a.html"
    ).read_text("utf-8")


def test_a_visit_to_every_crown_leaves_no_doubt(tmp_path, layer):
    check = evaluate(layer.crowns, answered(sample(layer.crowns, 400), tmp_path / "a.gpkg"))
    counts = {row["name"]: [row["estimate"], *row["interval"]] for row in check.whole.stems}
    assert counts == {"oak": [260] * 3, "pine": [100] * 3, "ash": [40] * 3}


@pytest.mark.parametrize("visits", [15, 80])
def test_the_intervals_of_visits_hold_about_95_times_in_100(visits):
    random, held = np.random.default_rng(0), []
    strata = np.array([[150, 40, 10], [15, 80, 5], [5, 25, 70]])
    for _ in range(100):
        seen = np.array([random.multivariate_hypergeometric(own, visits) for own in strata])
        counts = counts_of(Sample.by_map_class(seen, strata.sum(axis=1).astype(float)))
        held.append((counts.low.round() <= strata.sum(0)) & (strata.sum(0) <= counts.high.round()))
    assert 0.92 <= np.mean(held) <= 0.99


def test_what_cannot_check_crowns_is_refused(tmp_path, layer):
    raster = write_tif(tmp_path / "map.tif", np.ones((200, 200), "uint8"))
    of_crowns = answered(sample(layer.crowns, 20), tmp_path / "a.gpkg")
    of_pixels = answered(sample(raster, 20), tmp_path / "b.gpkg")
    columns = {"point": [1, 2], "class": ["oak", "ash"], "tree_id": [7, 8]}
    without_design = write_vector(tmp_path / "c.gpkg", TOPS[:2], **columns)
    for given, labels, options, message in (
        (raster, of_crowns, {}, "a sample of crowns"),
        (layer.crowns, of_pixels, {}, "a sample of a map's pixels"),
        (layer.crowns, without_design, {}, "lost its column design"),
        (layer.crowns, layer.crowns, {}, "copy of them"),
        (layer.crowns, of_crowns, {"probability_sample": True}, "--probability-sample would"),
        (layer.crowns, raster, {}, "not points or polygons"),
        (layer.zones, None, {}, "no crowns"),
        (of_crowns, None, {}, "only polygons"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(given, labels, **options)
    with pytest.raises(InputError, match="--count must be from 4 to 400"):
        sample(layer.crowns, 401)


def test_our_own_crowns_know_their_training_trees_and_go_through_the_commands(tmp_path):
    wood = stand(96, 120)
    names = np.array(["", "oak", "pine"])[wood.trees[:, 4].astype(int)]
    stems = shapely.points(X + wood.trees[:, 1] + 1, Y - wood.trees[:, 0])
    files = (
        write_tif(tmp_path / "hsi.tif", wood.cube),
        write_tif(tmp_path / "chm.tif", wood.heights),
    )
    learned, unseen = (
        write_vector(tmp_path / f"{at}.gpkg", stems[at::2], species=list(names[at::2]))
        for at in (0, 1)
    )
    run = qiemamba.train(Scene.open(*files), learned, model="svm", split="none")
    found = qiemamba.trees(Scene.open(*files), tmp_path / "t.gpkg", run=run)
    assert "cannot say how good" in evaluate(found, learned).summary()
    assert "species is right for 100%" in evaluate(found, unseen).summary()

    visits = tmp_path / "visits.csv"
    assert command("sample", found.path, "--count", 30, "--out", visits).returncode == 0
    rows = list(csv.DictReader(visits.read_text().splitlines()))
    with visits.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *((row | {"class": "oak"}).values() for row in rows)])
    done = command("evaluate", found.path, "--labels", visits, "--json")
    assert [row["estimate"] for row in json.loads(done.stdout)["stems"]] == [80, 0]
