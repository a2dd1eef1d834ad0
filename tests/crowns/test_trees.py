"""`trees`, from files to a GeoPackage."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from crowns.stands import stand
from helpers import CRS, ROOT, TRANSFORM, X, Y, box, read, write_tif, write_vector
from lidar.clouds import write_cloud
from scipy import ndimage

import qiemamba
from qiemamba import Scene
from qiemamba.assessment.metrics import Metrics
from qiemamba.crowns import canopy
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import read_layer
from qiemamba.mapping.writing import batches

STAND = stand(96, 120)
STEMS = shapely.points(X + STAND.trees[:, 1], Y - STAND.trees[:, 0])
NAMES = np.array(["", "oak", "pine"])[STAND.trees[:, 4].astype(int)]


def outlined(folder, hsi, lidar, **options):
    """Polygons and their columns, in an order that depends only on the polygons."""
    found = qiemamba.trees(Scene.open(hsi, lidar), folder / "t.gpkg", overwrite=True, **options)
    meta, _, wkb, columns = pyogrio.raw.read(found.path, layer="t")
    polygons = shapely.from_wkb(wkb)
    assert found.count == len(polygons) and shapely.is_valid(polygons).all()
    order = np.lexsort(shapely.get_coordinates(shapely.centroid(polygons)).round(4).T)
    fields = {name: column[order] for name, column in zip(meta["fields"], columns, strict=True)}
    return polygons[order], fields, found


def by_stem(polygons, stems=STEMS):
    """The crown of each simulated tree, which must be one to one."""
    stem, crown = shapely.STRtree(polygons).query(stems, "intersects")
    assert list(stem) == list(range(len(stems))) and sorted(crown) == list(range(len(polygons)))
    return crown


def as_files(folder):
    return write_tif(folder / "hsi.tif", STAND.cube), write_tif(folder / "chm.tif", STAND.heights)


def as_surface(folder):
    return None, write_tif(folder / "dsm.tif", STAND.heights + np.linspace(300, 301, 120))


def as_points(folder):
    fine = stand(96, 120, pixel=0.5)
    rows, cols = (np.indices(fine.owner.shape).reshape(2, -1) + 0.5) / 2
    z, kind = 200 + fine.heights.ravel(), np.where(fine.owner.ravel(), 5, 2)
    return None, write_cloud(folder / "a.laz", X + cols, Y - rows, z, kind)


def at_sizes(cube_m, lidar_m, cloud=False):
    def write(folder):
        cube, heights = stand(96, 120, cube_m).cube, stand(96, 120, lidar_m).heights
        hsi = write_tif(folder / "hsi.tif", cube, TRANSFORM @ Affine.scale(cube_m))
        lidar = write_tif(folder / "chm.tif", heights, TRANSFORM @ Affine.scale(lidar_m))
        return hsi, as_points(folder)[1] if cloud else lidar

    return write


def south_up(folder):
    return None, write_tif(folder / "chm.tif", STAND.heights[::-1], Affine(1, 0, X, 0, 1, Y - 96))


FORMS = {
    "cube and canopy": as_files,
    "surface model": as_surface,
    "points": as_points,
    "fine": at_sizes(0.5, 0.25),
    "coarse cube": at_sizes(12, 1),
    "coarse cube and points": at_sizes(4, 1, cloud=True),
    "south up": south_up,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_tree_has_its_height_and_area(tmp_path, form):
    polygons, fields, _ = outlined(tmp_path, *FORMS[form](tmp_path))
    crown = by_stem(polygons)
    assert list(fields)[:6] == ["tree_id", "top_x", "top_y", "height_m", "area_m2", "crown_width_m"]
    assert ("zq95" in fields) == ("points" in form)
    tops = shapely.points(fields["top_x"], fields["top_y"])
    assert shapely.contains(polygons, tops).all() and shapely.dwithin(tops[crown], STEMS, 1.6).all()
    np.testing.assert_allclose(fields["crown_width_m"][crown], 2 * STAND.trees[:, 2], rtol=0.2)
    np.testing.assert_allclose(fields["height_m"][crown], STAND.trees[:, 3], atol=0.9)
    np.testing.assert_allclose(fields["area_m2"][crown], np.pi * STAND.trees[:, 2] ** 2, rtol=0.4)
    np.testing.assert_allclose(fields["area_m2"], shapely.area(polygons))


def test_areas_are_on_the_ground_in_any_crs(tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform(15, 60)
    mercator = write_tif(tmp_path / "a.tif", STAND.heights, Affine(2, 0, x, 0, -2, y), "EPSG:3857")
    areas = [outlined(tmp_path, None, chm)[2].area_m2 for chm in (mercator, as_files(tmp_path)[1])]
    assert areas[0] == pytest.approx(areas[1], rel=0.01)


@pytest.mark.parametrize("pixel", [1, 0.5])
def test_neither_windows_nor_files_leave_a_seam(tmp_path, monkeypatch, pixel):
    noise = np.random.default_rng(0).normal(size=(5, int(130 / pixel), int(150 / pixel)))
    fields = ndimage.gaussian_filter(noise, (0, 1.5 / pixel, 1.5 / pixel)) / pixel
    heights, cube = (12 + 30 * fields[0]).clip(0), 1000 * np.exp(fields[1:])
    place = TRANSFORM @ Affine.scale(pixel)
    for name, values in (("hsi", cube), ("chm", heights[None])):
        write_tif(tmp_path / f"{name}.tif", values, place)
        for row, col, end in ((0, 0, 77), (0, 61, 70), (70, 61, None), (77, 0, None)):
            part = values[:, row:end, col : None if col else 68]  # they overlap in places
            write_tif(
                tmp_path / f"{name}/{-row}{-col}.tif", part, place @ Affine.translation(col, row)
            )
    whole, fields, _ = outlined(tmp_path, tmp_path / "hsi.tif", tmp_path / "chm.tif")
    monkeypatch.setattr(canopy, "SIDE", 50)
    monkeypatch.setattr(canopy, "FEWEST_ROWS", 50)
    monkeypatch.setattr(canopy, "WIDEST", 50)
    monkeypatch.setattr(batches, "POINTS_AT_ONCE", 1 if pixel == 1 else 2000)
    cut, cut_fields, _ = outlined(tmp_path, tmp_path / "hsi", tmp_path / "chm")
    assert len(whole) == len(cut) > 200 and shapely.equals(whole, cut).all()
    np.testing.assert_equal(fields, cut_fields)
    assert len(set(fields["tree_id"])) == len(whole)
    assert shapely.union_all(whole).area == pytest.approx(fields["area_m2"].sum())


def test_a_shifted_lidar_is_drawn_where_the_cube_has_it(tmp_path):
    hsi = as_files(tmp_path)[0]
    shifted = write_tif(tmp_path / "a.tif", np.roll(STAND.heights, (0, 5), (0, 1)))
    polygons = outlined(tmp_path, hsi, shifted)[0]
    inland = shapely.get_x(STEMS) < X + 108
    by_stem(polygons[shapely.get_x(shapely.centroid(polygons)) < X + 108], STEMS[inland])


def test_min_height_drops_low_trees(tmp_path):
    chm = as_files(tmp_path)[1]
    tall = outlined(tmp_path, None, chm, min_height=18)[2].count
    assert np.sum(STAND.trees[:, 3] > 19.5) <= tall <= np.sum(STAND.trees[:, 3] > 18)


def test_the_canopy_height_from_points_can_be_written(tmp_path):
    outlined(tmp_path, *as_points(tmp_path), heights_out=tmp_path / "h.tif")
    with rasterio.open(tmp_path / "h.tif") as written:
        assert (written.transform, written.crs, written.units) == (TRANSFORM, CRS, ("m",))
    assert np.median(np.abs(read(tmp_path / "h.tif") - STAND.heights)[STAND.owner > 0]) < 1


def test_bad_calls_stop_and_nothing_is_lost(tmp_path):
    hsi, chm = as_files(tmp_path)
    scene, out = Scene.open(hsi, chm), tmp_path / "t.gpkg"
    for given, options, message in (
        (Scene.open(hsi), {}, "Give --lidar"),
        (Scene.open(lidar=STAND.heights), {}, "no georeferencing"),
        (scene, {"min_height": float("nan")}, "min_height is nan"),
        (scene, {"cell_size": 0}, "cell size"),
    ):
        with pytest.raises(InputError, match=message):
            qiemamba.trees(given, out, **options)
    with pytest.raises(OutputError, match="both an output and an input"):
        qiemamba.trees(scene, out, heights_out=chm, overwrite=True)
    out.write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        qiemamba.trees(scene, out)
    write_tif(chm, STAND.heights + 1)
    with pytest.raises(InputError, match=r"chm.tif changed"):
        qiemamba.trees(scene, out, overwrite=True)
    assert out.read_text() == "mine"


def test_heights_that_no_wood_has_stop_the_call(tmp_path):
    for heights, options, message in (
        (0 * STAND.heights, {}, "no tree of 2 m.*ground model"),
        (100 * STAND.heights, {}, "states no unit.*#z-unit="),
        (STAND.heights / 0.3048, {}, "states no unit.*#z-unit=ft"),
        (STAND.heights + 300, {"heights": "above-ground"}, "120 m or taller.*#dtm="),
    ):
        with pytest.raises(InputError, match=message):
            outlined(tmp_path, None, write_tif(tmp_path / "a.tif", heights), **options)
        assert not (tmp_path / "t.gpkg").exists()


def test_a_lone_tower_is_left_out(tmp_path):
    heights = np.where(STAND.owner == 1, 140, STAND.heights)
    polygons, _, found = outlined(tmp_path, None, write_tif(tmp_path / "chm.tif", heights))
    by_stem(polygons, STEMS[1:])
    assert any("120 m or taller" in text for text in found.notes)


def test_a_closed_canopy_of_unknown_zero_needs_a_name_or_the_option(tmp_path):
    closed = stand(spacing=4).heights.clip(8)
    with pytest.raises(InputError, match=r"no open ground.*above-ground.*#dtm="):
        outlined(tmp_path, None, write_tif(tmp_path / "plot/a.tif", closed))
    told = outlined(tmp_path, None, tmp_path / "plot/a.tif", heights="above-ground")[1]
    named = outlined(tmp_path, None, write_tif(tmp_path / "plot/a_CHM.tif", closed))[1]
    np.testing.assert_array_equal(told["height_m"], named["height_m"])
    assert named["height_m"].max() == pytest.approx(closed.max(), abs=0.5)


def test_a_closed_surface_model_needs_its_ground(tmp_path):
    closed = 300 + 0.3 * stand(spacing=4).heights.clip(12) + 15
    dsm = write_tif(tmp_path / "a.tif", closed)
    with pytest.raises(InputError, match=r"no open ground.*#dtm="):
        outlined(tmp_path, None, dsm)
    dtm = write_tif(tmp_path / "b.tif", 0 * closed + 300)
    fields = outlined(tmp_path, None, f"{dsm}#dtm={dtm}")[1]
    assert fields["height_m"].max() == pytest.approx(closed.max() - 300, abs=0.1)


def test_options_without_effect_are_refused(tmp_path):
    (hsi, chm), cloud = as_files(tmp_path), as_points(tmp_path)[1]
    for lidar, options, flag in (
        (chm, {"match": chm}, "--match"),
        (chm, {"device": "cuda"}, "--device"),
        (chm, {"network": "a:b"}, "--network"),
        (cloud, {"heights": "surface"}, "--heights surface"),
    ):
        with pytest.raises(InputError, match=f"{flag} would have no effect"):
            outlined(tmp_path, None, lidar, **options)
    with pytest.raises(InputError, match="--extra radar would have no effect"):
        qiemamba.trees(Scene.open(lidar=chm, extra={"radar": hsi}), tmp_path / "t.gpkg")
    anyway = {"heights": "above-ground", "match": "none", "device": "cpu"}
    assert outlined(tmp_path, None, cloud, **anyway)[2].count == len(STEMS)


def test_the_command_needs_no_torch_without_a_run(tmp_path):
    hsi, chm = as_files(tmp_path)
    code = "import sys; sys.modules['torch'] = None; from qiemamba.cli import main; main()"
    options = "--hsi", hsi, "--lidar", chm, "--out", tmp_path / "t.gpkg", "--json"
    done = subprocess.run([sys.executable, "-c", code, "trees", *options], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["crowns"] == len(STEMS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained on the cube alone, from crown polygons."""
    folder = tmp_path_factory.mktemp("stand")
    labels = write_vector(folder / "l.gpkg", shapely.buffer(STEMS, 2.5), species=list(NAMES))
    return qiemamba.train(Scene.open(as_files(folder)[0]), labels, model="svm")


def test_a_run_names_each_crown_and_counts_stems(tmp_path, run):
    polygons, fields, found = outlined(tmp_path, *as_files(tmp_path), run=run)
    assert list(fields["class"][by_stem(polygons)]) == list(NAMES)
    assert ((fields["confidence"] > 0.8) & (fields["confidence"] <= 1)).all()
    for row in json.loads(json.dumps(found.data))["stems"]:
        low, high = row["interval"]
        assert (
            row["mapped"] == np.sum(row["name"] == NAMES) == pytest.approx(row["estimate"], abs=1)
        )
        assert 0.85 * row["mapped"] < low <= row["mapped"] <= high < 1.15 * row["mapped"]
    assert "held-out polygons" in found.summary()


def test_a_run_says_only_what_it_has_evidence_for(tmp_path, run):
    older = replace(run, metrics=Metrics({**run.metrics, "crowns": None}))
    _, fields, found = outlined(tmp_path, *as_files(tmp_path), run=older)
    assert np.isfinite(fields["confidence"]).all() and found.stems[0]["estimate"] is None
    assert any("not calibrated for crowns" in text for text in found.notes)
    hard_cases = replace(run, metrics=Metrics({**run.metrics, "suggested_labels": True}))
    found = outlined(tmp_path, *as_files(tmp_path), run=hard_cases)[2]
    assert found.stems[0]["estimate"] is None and any("hard cases" in n for n in found.notes)
    guesses = run.metrics["crowns"] | {"confusion_matrix": [[12, 10], [11, 9]]}
    guessing = replace(run, metrics=Metrics({**run.metrics, "crowns": guesses}))
    found = outlined(tmp_path, *as_files(tmp_path), run=guessing)[2]
    assert found.stems[0]["estimate"] is None and any("than chance" in n for n in found.notes)
    unscored = replace(older, calibration=None)
    polygons, fields, found = outlined(tmp_path, *as_files(tmp_path), run=unscored)
    assert list(fields["class"][by_stem(polygons)]) == list(NAMES)
    assert np.isnan(fields["confidence"]).all()


def test_the_evidence_that_format_3_saved_still_gives_counts(tmp_path, run):
    saved = {"units": "polygons", "confusion_matrix": [[38, 2], [1, 39]], "design_effect": 1.2}
    saved |= {"slope": 1.1, "intercept": -0.2}
    older = replace(run, metrics=Metrics({**run.metrics, "crowns": saved}))
    for row in outlined(tmp_path, *as_files(tmp_path), run=older)[2].stems:
        assert row["interval"][0] < np.sum(row["name"] == NAMES) < row["interval"][1]


def test_each_zone_has_its_own_species(tmp_path, run):
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 96, 36)], name=["<b>West"])
    page = tmp_path / "page.html"
    found = outlined(tmp_path, *as_files(tmp_path), run=run, zones=zones, report=page)[2]
    west, layer = NAMES[STAND.trees[:, 1] < 36], read_layer(found.path, layer="zones").fields
    for row in found.zones[0].stems:
        assert row["mapped"] == np.sum(west == row["name"]) == layer[f"stems_{row['name']}"]
        assert row["interval"][0] <= row["mapped"] <= row["interval"][1] <= len(west)
        assert f"{row['name']}: {row['mapped']}" in str(found) and row["name"] in page.read_text(
            "utf-8"
        )
    assert "<b>West" not in page.read_text("utf-8") and "&lt;b&gt;West" in page.read_text("utf-8")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_runs_of_earlier_formats_name_crowns(tmp_path, version):
    files = (ROOT / "tests/format-1" / name for name in ("hsi.tif", "chm.tif"))
    found = outlined(tmp_path, *files, run=ROOT / f"tests/format-{version}/run")[2]
    assert found.count == sum(row["mapped"] for row in found.stems) > 0
