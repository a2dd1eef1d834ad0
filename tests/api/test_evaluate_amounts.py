"""`evaluate` on maps of fractions and of a number, and what the other commands do with them."""

import base64
import re

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import X, Y, box, read, write_tif, write_vector

import qiemamba
from qiemamba import InputError
from qiemamba.checking import amount_comparison

COARSE = Affine(10, 0, X, 0, -10, Y)
FINE = np.random.default_rng(0).choice([1, 2, 3], (60, 80), p=[0.6, 0.3, 0.1]).astype("uint8")
SHARES = np.array([(code == FINE).reshape(6, 10, 8, 10).mean(axis=(1, 3)) for code in (1, 2, 3)])
SHIFT = np.array([-0.02, 0.02, 0])[:, None, None]
HEIGHTS = np.arange(48, dtype="float32").reshape(6, 8) + 0.25


def amount_map(path, values, names=(), transform=COARSE, scale=None, **tags):
    write_tif(path, values, transform)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(**tags)
        if names:
            dataset.descriptions = names
        if scale:
            dataset.scales = [scale] * dataset.count
    return path


@pytest.mark.parametrize(
    "stored",
    [
        {"values": (SHARES + SHIFT).astype("float32")},
        {"values": np.round(100 * (SHARES + SHIFT)).astype("uint8")},
        {"values": np.round(1e4 * (SHARES + SHIFT)).astype("uint16"), "scale": 1e-4},
    ],
    ids=["floats", "percent", "scaled"],
)
def test_fractions_against_a_finer_class_map(tmp_path, stored):
    mapped = amount_map(tmp_path / "map.tif", **stored)
    result = qiemamba.evaluate(mapped, write_tif(tmp_path / "fine.tif", FINE))
    assert (result.target, result.plots, result.claim) == ("fractions", 48, "labels")
    assert [row["bias"] for row in result.per_class] == pytest.approx([-0.02, 0.02, 0], abs=1e-6)
    assert result.mae == pytest.approx(0.04 / 3, abs=1e-6)
    departures = SHARES - SHARES.mean(axis=(1, 2), keepdims=True)
    assert result.baseline["mae"] == pytest.approx(np.abs(departures).mean())
    hectares = 0.48 * (SHARES + SHIFT).mean(axis=(1, 2))
    assert [row["hectares"] for row in result.area] == pytest.approx(hectares, rel=2e-3)


def test_classes_meet_by_name_and_the_rest_is_pooled(tmp_path):
    shares = np.broadcast_to(np.float32([0.5, 0.3, 0.2])[:, None, None], (3, 6, 8))
    mapped = amount_map(tmp_path / "map.tif", shares, ("roof", "Tree", "water"))
    plots = [box(0, 0, 20, 20), box(30, 30, 10, 10)]
    cover = write_vector(tmp_path / "a.gpkg", plots, tree_pct=[20.0, 60.0])
    rows = qiemamba.evaluate(mapped, cover, label_field="tree_pct").per_class
    assert {row["name"]: row["mae"] for row in rows} == pytest.approx(
        {"Tree": 0.2, "not tree (roof, water)": 0.2}
    )
    others = write_vector(tmp_path / "b.gpkg", plots, cover=["house", "tree"])
    with pytest.raises(InputError, match=r"classes roof, water, where .* has house"):
        qiemamba.evaluate(mapped, others)
    points = write_vector(tmp_path / "c.gpkg", shapely.centroid(plots), cover=["roof", "tree"])
    with pytest.raises(InputError, match="cannot test shares"):
        qiemamba.evaluate(mapped, points)


def test_a_plot_meets_the_maps_mean_over_its_area_and_counts_once(tmp_path):
    mapped = amount_map(tmp_path / "map.tif", HEIGHTS, ("height",))
    plots = [box(0, 0, 20, 40), shapely.Point(X + 75, Y - 55)]  # the map has 5.75 and 47.25
    labels = write_vector(tmp_path / "a.gpkg", plots, dbh=[0.5, 0.7], height=[6.75, 44.25])
    result = qiemamba.evaluate(mapped, labels)
    assert (result.plots, result.mae, result.bias) == (2, pytest.approx(2), pytest.approx(1))
    assert result.claim == "too-little-tested"
    with pytest.raises(InputError, match="other units"):
        qiemamba.evaluate(mapped, labels, label_field="dbh")


def test_whole_numbers_are_classes_unless_they_meet_a_measurement(tmp_path):
    mapped = amount_map(tmp_path / "map.tif", HEIGHTS.astype("uint8") + 1)
    labels = write_vector(tmp_path / "a.gpkg", [shapely.Point(X + 75, Y - 55)], height=[45])
    assert qiemamba.evaluate(mapped, labels, label_field="height").bias == 3
    assert len(qiemamba.evaluate(mapped).area) == 48


def test_zones_and_overlapping_files_count_each_place_once(tmp_path):
    heights = np.where(HEIGHTS < 1, np.nan, HEIGHTS)
    amount_map(tmp_path / "map/a.tif", heights[:, :5], ("height",))
    amount_map(
        tmp_path / "map/b.tif", heights[:, 3:], ("height",), COARSE @ Affine.translation(3, 0)
    )
    shapes = [box(0, 0, 30, 80), box(30, 0, 40, 80)]
    zones = write_vector(tmp_path / "zones.gpkg", shapes, name=["North", "South"])
    result = qiemamba.evaluate(tmp_path / "map", zones=zones)
    assert (result.pixels, result.area[0]["mean"]) == (47, pytest.approx(np.nanmean(heights)))
    means = [zone["area"][0]["mean"] for zone in result.zones]
    assert means == pytest.approx([np.nanmean(heights[:3]), heights[3:].mean()])
    unmapped = [zone["unmapped_hectares"] for zone in result.zones]
    assert unmapped == pytest.approx([0.01, 0.08], rel=2e-3)


def test_a_random_sample_corrects_the_mean(tmp_path):
    random = np.random.default_rng(0)
    truth = random.uniform(0, 30, (120, 120)).astype("float32")
    mapped = amount_map(tmp_path / "map.tif", truth + 5 + random.normal(0, 1, truth.shape))
    rows, cols = np.divmod(random.permutation(truth.size)[:100], 120)
    points = shapely.points(X + 10 * cols + 5, Y - 10 * rows - 5)
    labels = write_vector(tmp_path / "a.gpkg", points, height=truth[rows, cols])
    result = qiemamba.evaluate(mapped, labels, probability_sample=True)
    low, high = result.area[0]["interval"]
    assert result.claim == "map" and low < truth.mean() < high < low + 1
    errors = read(mapped)[rows, cols] - truth[rows, cols]
    assert high - low == pytest.approx(2 * 1.984 * errors.std(ddof=1) / 10, rel=1e-3)  # Student's t


def test_many_pixels_are_scored_on_a_fair_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(amount_comparison, "MOST_PLOTS", 2000)
    truth = np.random.default_rng(0).uniform(0, 30, (4, 3000)).astype("float32")
    mapped = amount_map(tmp_path / "map.tif", truth + np.float32(np.arange(3000) >= 1500))
    result = qiemamba.evaluate(mapped, amount_map(tmp_path / "truth.tif", truth))
    assert (result.plots, result.bias) == (2000, pytest.approx(0.5, abs=0.04))


def test_a_copy_of_the_map_is_no_reference(tmp_path):
    mapped, copy = (amount_map(tmp_path / name, HEIGHTS) for name in ("map.tif", "copy.tif"))
    with pytest.raises(InputError, match="the map itself"):
        qiemamba.evaluate(mapped, copy)


def test_what_only_looks_like_amounts_is_not_taken_for_them(tmp_path):
    blended = np.where(np.arange(80) % 10 == 0, FINE + 0.5, FINE).astype("float32")
    with pytest.raises(InputError, match="nearest neighbour"):
        qiemamba.evaluate(write_tif(tmp_path / "blended.tif", blended))
    probabilities = amount_map(tmp_path / "p.tif", SHARES, MODEL_KEY="abc")
    with pytest.raises(InputError, match="a class map has one"):
        qiemamba.evaluate(probabilities)


def test_the_report_keeps_users_text_as_text(tmp_path):
    mapped = amount_map(tmp_path / "map.tif", SHARES + SHIFT, ("1", "2", "3"))
    zones = write_vector(tmp_path / "zones.gpkg", [box(0, 0, 60, 80)], name=["=<b>North"])
    report = tmp_path / "report.html"
    qiemamba.evaluate(mapped, write_tif(tmp_path / "fine.tif", FINE), zones=zones, report=report)
    page = report.read_text("utf-8")
    assert page.count("measured against predicted") == 3
    assert "=&lt;b&gt;North" in page and str(tmp_path) not in page
    cover = base64.b64decode(re.findall('data:text/csv;base64,([^"]+)', page)[0]).decode()
    assert f"'=<b>North,3,{SHARES[2].mean():.4f}"[:-1] in cover


def test_other_commands_describe_it_or_say_why_not(tmp_path):
    mapped = amount_map(tmp_path / "map.tif", SHARES, ("a", "b", "c"), TARGET="fractions")
    described = qiemamba.inspect(mapped)
    assert described["bands"][0]["mean"] == pytest.approx(SHARES[0].mean())
    described.save_picture(tmp_path / "look.png")
    for command in (qiemamba.finish, qiemamba.sample):
        with pytest.raises(InputError, match="is a map of fractions"):
            command(mapped)


def test_our_own_map_in_memory_knows_its_quantity_and_its_training_plots(world, tmp_path):
    rows, cols = np.divmod(np.random.default_rng(0).permutation(72 * 96)[:120], 96)
    points = shapely.points(X + cols + 0.5, Y - rows - 0.5)
    plots = write_vector(tmp_path / "a.gpkg", points, dbh=rows / 7, top=world.heights[rows, cols])
    options = {"target": "number", "label_field": "top", "split": "none", "max_steps": 20}
    result = qiemamba.evaluate(
        qiemamba.train(world.scene, plots, **options).predict(world.scene), plots
    )
    assert (result.area[0]["name"], result.claim) == ("top", "training-labels")


def test_hard_classes_in_coarse_pixels_point_to_fractions(tmp_path):
    fine, coarse = write_tif(tmp_path / "a.tif", FINE), write_tif(tmp_path / "b.tif", FINE, COARSE)
    assert "--target fractions" in qiemamba.evaluate(coarse).summary()
    assert "fractions" not in qiemamba.evaluate(fine).summary()
