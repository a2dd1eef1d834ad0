"""Samples planned by margin and by zone, and each zone's own accuracy."""

import json

import numpy as np
import pytest
import shapely
from helpers import X, Y, box, command, write_tif, write_vector

from qiemamba import evaluate, sample
from qiemamba.assessment.area import Sample
from qiemamba.assessment.sample_plan import Strata
from qiemamba.errors import InputError

ROWS, COLS = np.indices((120, 120))
MAPPED = np.where(COLS < 90, 1, 2).astype("uint8")
WRONG = np.random.default_rng(0).random(MAPPED.shape) < np.where(ROWS < 20, 0.5, 0.04)
TRUE = np.where(WRONG, 3 - MAPPED, MAPPED).astype("uint8")
# North and East overlap, Speck lies within North, and the south-west is in no zone.
BOXES = {"North": (0, 0, 20, 120), "East": (0, 60, 120, 60), "Speck": (2, 2, 2, 2)}
BOXES |= {"Far": (500, 0, 9, 9)}


def inside(name):
    row, col, rows, cols = BOXES[name]
    return np.s_[row : row + rows, col : col + cols]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zones")
    shapes = [box(*place) for place in BOXES.values()]
    zones = write_vector(folder / "zones.gpkg", shapes, name=list(BOXES))
    return write_tif(folder / "map.tif", MAPPED), zones


def filled_in(path, points, **columns):
    truth = TRUE[(Y - points.y).astype(int), (points.x - X).astype(int)]
    return write_vector(path, shapely.points(points.x, points.y), **{"class": truth}, **columns)


def test_a_zoned_census_gives_every_true_value(files, tmp_path):
    path, zones = files
    points = sample(path, MAPPED.size, zones=zones)
    rows = {row[0]: row[2] for row in points.tables()[1][1:]}
    assert rows == {"North": "2,396", "East": "6,000", "Speck": "4", "(outside the zones)": "6,000"}
    result = evaluate(
        path, filled_in(tmp_path / "a.gpkg", points, design=points.design), zones=zones
    )
    assert result.overall_accuracy == pytest.approx(1 - WRONG.mean())
    for zone in result.zones[:2]:
        assert zone["overall_accuracy"] == pytest.approx(1 - WRONG[inside(zone["name"])].mean())


def test_zones_get_more_than_their_share_and_are_weighed_back(files, tmp_path):
    path, zones = files
    points = sample(path, 300, zones=zones)
    filled = filled_in(tmp_path / "a.gpkg", points, design=points.design)
    rows, cols = (Y - points.y).astype(int), (points.x - X).astype(int)
    part = np.select([ROWS < 20, COLS >= 60], [1, 2])
    part[inside("Speck")] = 3
    strata = 2 * part + MAPPED
    weights = np.bincount(strata.ravel()) / np.bincount(strata[rows, cols]).clip(1)
    weights, right = weights[strata[rows, cols]], ~WRONG[rows, cols]
    result = evaluate(path, filled, zones=zones)
    assert result.overall_accuracy == pytest.approx(np.average(right, weights=weights))
    assert evaluate(path, filled).overall_accuracy == result.overall_accuracy
    north, east, speck, far = result.zones
    assert east["overall_accuracy"] == pytest.approx(
        np.average(right, weights=weights * (cols >= 60))
    )
    assert north["support"] >= 50 and north["interval"][0] < 0.5 < north["interval"][1]
    assert (speck["claim"], speck["overall_accuracy"]) == ("too-little-tested", None)
    assert (far["claim"], far["support"]) == ("nothing", 0)
    assert any("zones differ" in line and "in North, but" in line for line in result.verdict)


def test_zones_of_a_sample_drawn_without_them_or_elsewhere_are_weighted(files, tmp_path):
    path, zones = files
    points = sample(path, 120)
    ours = evaluate(path, filled_in(tmp_path / "a.gpkg", points, design=points.design), zones=zones)
    plain = filled_in(tmp_path / "b.gpkg", points)
    theirs = evaluate(path, plain, zones=zones, probability_sample=True)
    for one, other in zip(ours.zones[:2], theirs.zones[:2], strict=True):
        assert one["interval"] == pytest.approx(other["interval"])
        assert one["overall_accuracy"] == pytest.approx(other["overall_accuracy"])


def test_other_labels_score_each_zone_in_the_terminal_and_the_json(files, tmp_path):
    path, zones = files
    arguments = "evaluate", path, "--labels", write_tif(tmp_path / "y.tif", TRUE), "--zones", zones
    north = json.loads(command(*arguments, "--json").stdout)["zones"][0]
    assert north["overall_accuracy"] == pytest.approx(1 - WRONG[:20].mean())
    assert (north["support"], north["claim"]) == (2400, "labels")
    said = command(*arguments).stdout
    rows = {line.split()[0]: line for line in said.splitlines() if line.strip()}
    assert f"{north['overall_accuracy']:.0%} (" in rows["North"]
    assert "too little tested" in rows["Speck"] and "not checked" in rows["Far"]


def test_a_raster_of_zones_is_scored_and_like_zones_are_not_said_to_differ(files):
    result = evaluate(files[0], TRUE, zones=(COLS // 45 + 1).astype("uint8"))
    expected = [1 - WRONG[:, col : col + 45].mean() for col in (0, 45, 90)]
    assert [zone["overall_accuracy"] for zone in result.zones] == pytest.approx(expected)
    assert "differ" not in " ".join(result.verdict)


def test_a_zone_whose_main_class_has_no_label_claims_nothing(files):
    labels = np.where((ROWS >= 20) | (COLS >= 90), MAPPED, 0)
    result = evaluate(files[0], labels, zones=files[1])
    assert [zone["claim"] for zone in result.zones[:2]] == ["too-little-tested", "labels"]


def test_a_margin_sets_the_count_and_says_what_it_assumed(files, tmp_path):
    path, zones = files
    points = sample(path, margin=0.03)
    assert len(points) == pytest.approx(1.96**2 / 4 / 0.03**2, abs=4)  # Cochran's 1,067
    assert sample(path, len(points) - 1).margin > 0.03 >= points.margin
    assert 0.049 < sample(path).margin <= 0.05
    done = command("sample", path, "--margin", 0.1, "--zones", zones, "--out", tmp_path / "a.csv")
    assert "50% right, because" in done.stdout and "North" in done.stdout


@pytest.mark.parametrize("accuracy", [0.5, 0.7, 0.95])
def test_the_margin_is_met_and_intervals_cover_with_thin_strata(accuracy, monkeypatch):
    monkeypatch.setattr("qiemamba.assessment.area.DRAWS", 100)
    random = np.random.default_rng(0)
    zone, kind = np.divmod(np.arange(48), 4)
    areas = random.lognormal(size=48)
    strata = Strata(zone, kind, np.full(48, 10**5), areas)
    quotas = strata.quotas(strata.count_for(0.08, 10**6))
    shares = np.bincount(kind, areas) / areas.sum()
    true_areas = areas.sum() * (accuracy * shares + (1 - accuracy) * np.roll(shares, 1))
    stratum, held = np.repeat(np.arange(48), quotas), []
    for _ in range(60):
        truth = (kind[stratum] + (random.random(len(stratum)) > accuracy)) % 4
        drawn = Sample(stratum, kind[stratum], truth, np.ones(len(stratum)), areas, 4)
        found = drawn.intervals()
        assert np.ptp(found["overall_accuracy"]) / 2 <= 0.08
        held.append((found["area"][:, 0] <= true_areas) & (true_areas <= found["area"][:, 1]))
    assert np.mean(held) > 0.9


def test_refusals(files, tmp_path):
    path, zones = files
    sliver = write_vector(tmp_path / "sliver.gpkg", [box(0, 0, 0.2, 0.2)], name=["Sliver"])
    for options, message in (
        ({"count": 50, "margin": 0.1}, "Give one of them"),
        ({"margin": 3}, "such as 0.03"),
        ({"margin": 0}, "such as 0.03"),
        ({"margin": 0.001}, "wider --margin"),
        ({"zone_field": "name"}, "no --zones"),
        ({"zones": sliver}, "No zone holds"),
        ({"count": 5, "zones": zones}, "6 pairs of zone and class"),
    ):
        with pytest.raises(InputError, match=message):
            sample(path, **options)
    with pytest.raises(InputError, match=r"--title and --author would have no .* no --report"):
        evaluate(path, title="Wood", author="A. Ranger")
