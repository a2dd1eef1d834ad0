"""`sample`, and `evaluate` on what it drew."""

import csv

import numpy as np
import pyogrio
import pytest
import rasterio
from affine import Affine
from helpers import X, Y, write_tif

from qiemamba import evaluate, sample
from qiemamba.assessment.area import Sample, allocate
from qiemamba.errors import InputError, OutputError

NAMES = {1: "forest", 2: "grass", 3: "water"}
MAPPED = np.repeat([1, 2, 3], [80, 18, 2]).astype("uint8") * np.ones((100, 1), "uint8")
TRUE = MAPPED.copy()
TRUE[:10, :80], TRUE[:50, 80:] = 2, 1  # so the map is 82% right


def write_map(path, codes=MAPPED):
    with rasterio.open(write_tif(path, codes, nodata=0), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in NAMES.items()})
    return path


def at(image, x, y):
    return image[(Y - np.asarray(y, float)).astype(int), (np.asarray(x, float) - X).astype(int)]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A map, and the rows of its sample, filled in."""
    folder = tmp_path_factory.mktemp("sample")
    path = write_map(folder / "map.tif")
    sample(path, 300, folder / "points.csv", seed=1)
    rows = list(csv.DictReader((folder / "points.csv").read_text().splitlines()))
    assert {row["class"] for row in rows} == {""}
    return path, [row | {"class": NAMES[at(TRUE, row["x"], row["y"])]} for row in rows]


def saved(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return path


def column(rows, name):
    return [row[name] for row in rows]


def test_rare_classes_get_a_floor_and_the_rest_their_share():
    many = np.full(4, 10**6)
    assert allocate(640, np.array([2, 1.5, 32, 64.5]), many).tolist() == [50, 50, 179, 361]
    assert allocate(30, np.array([1, 1, 1, 997]), many).tolist() == [5, 5, 5, 15]
    assert allocate(200, np.array([1, 3, 996]), np.array([1, 3, 996])).tolist() == [1, 3, 196]


def test_the_sample_is_stratified_and_does_not_show_the_map(drawn):
    _, rows = drawn
    mapped = at(MAPPED, column(rows, "x"), column(rows, "y"))
    assert np.bincount(mapped).tolist() == [0, 200, 50, 50]
    assert len({(row["x"], row["y"]) for row in rows}) == 300
    assert np.count_nonzero(np.diff(mapped)) > 100
    assert list(rows[0]) == ["point", "x", "y", "class", "crs", "design"]
    letters = np.array([list(row["design"][3:]) for row in rows])[mapped == 3]
    assert min(len(set(place)) for place in letters.T) > 15


def test_a_pixels_chance_follows_its_ground_and_overlaps_count_once(tmp_path):
    for name, side, size, east in (("a", 20, 2, 0), ("b", 40, 1, 40), ("c", 40, 1, 40)):
        place = Affine(size, 0, X + east, 0, -size, Y)
        write_tif(tmp_path / f"{name}.tif", np.ones((side, side), "uint8"), place)
    x = np.concatenate([sample(tmp_path, 40, seed=seed).x for seed in range(20)])
    assert np.mean(x < X + 40) == pytest.approx(0.5, abs=0.05)


def test_the_result_is_the_weighted_estimate_in_any_format(tmp_path, drawn):
    path, rows = drawn
    result = evaluate(path, saved(tmp_path / "a.csv", rows[::-1] + rows[:9]))
    x, y = column(rows, "x"), column(rows, "y")
    mapped, right = at(MAPPED, x, y), at(MAPPED == TRUE, x, y)
    expected = np.dot([0.8, 0.18, 0.02], [right[mapped == code].mean() for code in NAMES])
    assert result.overall_accuracy == pytest.approx(expected)
    assert abs(expected - right.mean()) > 0.03 and f"{expected:.1%}" in result.headline()
    assert result.estimates["overall_accuracy"]["estimate"] == pytest.approx(expected)

    plain = [{key: row[key] for key in ("x", "y", "class")} for row in rows]
    flagged = evaluate(path, saved(tmp_path / "b.csv", plain), probability_sample=True)
    for ours, theirs in zip(*(r.estimates["per_class"] for r in (result, flagged)), strict=True):
        for key in ("area", "users_accuracy", "producers_accuracy"):
            assert ours[key] == pytest.approx(theirs[key])

    sample(path, 300, tmp_path / "points.gpkg", seed=1)
    meta, _, wkb, fields = pyogrio.raw.read(tmp_path / "points.gpkg")
    fields[1] = np.array(column(rows, "class"), object)
    for name in ("again.shp", "again.geojson"):
        options = {"crs": meta["crs"], "geometry_type": "Point"}
        pyogrio.raw.write(tmp_path / name, wkb, fields, meta["fields"], **options)
        assert evaluate(path, tmp_path / name).overall_accuracy == pytest.approx(expected)


def test_blank_and_deleted_rows_are_counted_and_bounded(tmp_path, drawn):
    path, rows = drawn
    whole = evaluate(path, saved(tmp_path / "a.csv", rows)).overall_accuracy
    wrong = at(MAPPED != TRUE, column(rows, "x"), column(rows, "y"))
    blanked = [row | {"class": ""} if hard else row for row, hard in zip(rows, wrong, strict=True)]
    for kept in (blanked, [row for row in blanked if row["class"]]):
        result = evaluate(path, saved(tmp_path / "a.csv", kept))
        assert (result.overall_accuracy, result.sample["blank"]) == (1, wrong.sum())
        assert result.sample["overall_accuracy_bounds"] == pytest.approx([whole, 1])
        worst = result.sample["widest_interval"][0]
        assert worst < min(whole - 0.03, result.intervals["overall_accuracy"][0])
        assert f"{worst:.1%} (all wrong)" in result.remarks()[0]
        assert result.intervals["overall_accuracy"][0] < 0.99


def test_a_class_without_answers_or_a_changed_design_stops(tmp_path, drawn):
    path, rows = drawn
    water = [row for row in rows if at(MAPPED, row["x"], row["y"]) == 3]
    others = [row for row in rows if row not in water]
    for kept, message in (
        (others + [r | {"class": ""} for r in water], f"`point` is {water[0]['point']}, "),
        (others, "deleted"),
        ([row | {"design": ""} for row in rows], "lost its column design"),
        ([rows[0] | {"design": rows[0]["design"][:-8]}, *rows[1:]], "cut short in row 1"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(path, saved(tmp_path / "a.csv", kept))


def test_a_sample_also_scores_another_map_of_the_ground(tmp_path, drawn):
    _, rows = drawn
    points, other = saved(tmp_path / "a.csv", rows), np.ones_like(MAPPED)
    result = evaluate(write_map(tmp_path / "all_forest.tif", other), points)
    assert result.overall_accuracy == pytest.approx(
        result.estimates["per_class"][0]["area"]["estimate"]
    )
    low, high = result.intervals["overall_accuracy"]
    assert low < np.mean(TRUE == 1) < high

    other[:50] = 0
    result = evaluate(write_map(tmp_path / "half.tif", other), points)
    assert result.sample["off_map"] == sum(float(row["y"]) > Y - 50 for row in rows)
    low, high = result.intervals["overall_accuracy"]
    assert low < np.mean(TRUE[50:] == 1) < high


def test_the_data_of_points_holds_a_whole_crs(tmp_path, drawn):
    assert sample(drawn[0], 10).data["crs"] == "EPSG:32617"
    local = rasterio.CRS.from_proj4("+proj=tmerc +lon_0=-80.3 +x_0=500000 +datum=WGS84")
    points = sample(write_tif(tmp_path / "map.tif", MAPPED, crs=local), 10)
    assert rasterio.CRS.from_user_input(points.data["crs"]) == local


def test_refusals(tmp_path, drawn):
    path, _ = drawn
    with pytest.raises(InputError, match="from 6 to 10,000, not 5"):
        sample(path, 5, tmp_path / "a.csv")
    with pytest.raises(InputError, match="Give a whole number"):
        sample(path, 50.0)
    with pytest.raises(InputError, match="--seed is None"):
        sample(path, 50, seed=None)
    with pytest.raises(OutputError, match="--overwrite"):
        sample(path, 50, path.with_name("points.csv"))
    with pytest.raises(InputError, match="georeferencing"):
        sample(MAPPED, 50)
    assert not list(tmp_path.iterdir())


def test_intervals_cover_the_truth_even_for_rare_classes(monkeypatch):
    """The population is Olofsson's Table 8, where estimate ± margin covers under 90%."""
    monkeypatch.setattr("qiemamba.assessment.area.DRAWS", 400)
    table = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    areas, within = np.array([0.02, 0.015, 0.32, 0.645]), table / table.sum(axis=1, keepdims=True)
    shares = areas[:, None] * within
    truth = {
        "overall_accuracy": shares.trace(),
        "area": shares.sum(axis=0),
        "users_accuracy": within.diagonal(),
        "producers_accuracy": shares.diagonal() / shares.sum(axis=0),
    }
    points, random = allocate(400, areas, np.full(4, 10**6)), np.random.default_rng(0)
    samples = (Sample.by_map_class(random.multinomial(points, within), areas) for _ in range(1000))
    found = [each.intervals() for each in samples]
    for key, value in truth.items():
        low, high = np.moveaxis([intervals[key] for intervals in found], -1, 0)
        covered = np.mean((low <= value) & (value <= high), axis=0)
        assert np.all((covered >= 0.92) & (covered <= 0.98)), (key, covered)
