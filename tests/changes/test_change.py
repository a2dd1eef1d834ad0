"""`change` from imagery, on a simulated pair whose changes are known, and on real pairs."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import DATA, TRANSFORM, box, command, needs_data, read, write_tif, write_vector
from scipy import ndimage

import qiemamba
from qiemamba import InputError, OutputError, Scene

SHAPE, BANDS = (72, 96), 12
GRASS, ROOF, ROAD = 1, 2, 3  # a roof and a road differ only in height
NAMES = {"CLASS_1": "Grass", "CLASS_2": "Roof", "CLASS_3": "Road"}
ALONG = np.linspace(0, 1, BANDS)[:, None, None]
PAVED, BUILT, STRANGE, SPECK = (
    np.s_[14:21, 4:11],
    np.s_[50:56, 76:84],
    np.s_[40:46, 6:12],
    np.s_[60, 8],
)


def ground():
    """Grass in the west, road in the east, and a street of roofs between."""
    truth = np.full(SHAPE, GRASS, "uint8")
    truth[:, 64:] = ROAD
    truth[:, 36:60][np.indices((72, 24)).max(axis=0) % 12 < 8] = ROOF
    return truth


def flown(truth, seed, gain=1.0):
    """A cube and heights. The ground's texture is the same on each date, and the noise is not."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *SHAPE)), (0, 1, 1))
    random = np.random.default_rng(seed)
    cube = np.where(truth == GRASS, 500 + 3000 * ALONG, 1500 + 300 * ALONG)
    cube = gain * cube * (1 + 0.3 * texture[0] + 0.3 * texture[1] * ALONG)
    heights = np.abs(8.0 * (truth == ROOF) + random.normal(0, 0.1, SHAPE))
    return (cube + random.normal(0, 20, cube.shape)).astype("float32"), heights.astype("float32")


def write_map(path, codes, transform=TRANSFORM, names=NAMES):
    write_tif(path, codes, transform, nodata=0)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, **names)
    return path


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, old = tmp_path_factory.mktemp("pair"), ground()
    new = old.copy()
    new[PAVED], new[BUILT], new[SPECK] = ROAD, ROOF, ROAD
    (h0, l0), (h1, l1) = flown(old, 1), flown(new, 2, gain=1.5 - 0.6 * ALONG)
    h1[:, *STRANGE] = 4000 - 3500 * ALONG
    arrays = {"before_hsi": h0, "before_lidar": l0, "hsi": h1, "lidar": l1}
    files = {name: write_tif(folder / f"{name}.tif", values) for name, values in arrays.items()}
    expected = np.full(SHAPE, "No change", object)
    expected[PAVED], expected[BUILT] = "Grass to Road", "Road to Roof"
    expected[STRANGE] = "Grass to unknown"
    old_map = write_map(folder / "old.tif", old)
    zones = write_vector(
        folder / "zones.gpkg", [box(0, 0, 72, 48), box(0, 48, 72, 48)], name=["<b>West", "=East"]
    )
    outputs = {"map_out": folder / "new.tif", "run_out": folder / "run", "zones": zones}
    found = qiemamba.change(
        old_map, folder / "change.tif", **files, **outputs, report=folder / "r.html"
    )
    return SimpleNamespace(**locals())


def named(found, tile=None):
    return np.array(["", *found.classes.names], object)[found.read(tile=tile)]


def again(pair, old_map=None, **options):
    return qiemamba.change(
        pair.old_map if old_map is None else old_map, **(pair.files | {"model": "forest"} | options)
    )


def test_each_change_is_found_and_named_and_a_speck_is_not(pair):
    assert (named(pair.found) == pair.expected).all()
    reopened = qiemamba.Map.open(pair.folder / "change.tif")
    assert reopened.classes.legend[0][:2] == (1, "No change") and reopened.classes.nodata == 0
    assert (named(reopened) == pair.expected).all()


def test_the_new_map_has_the_old_legend_and_no_class_for_the_unknown(pair):
    expected = pair.new.copy()
    expected[STRANGE], expected[SPECK] = 0, GRASS
    assert (read(pair.folder / "new.tif") == expected).all()
    assert pair.found.new_map.classes.names == ("Grass", "Roof", "Road")


def test_areas_add_up_in_each_zone(pair):
    data = pair.found.data
    assert [(row["from"], row["to"], row["pixels"]) for row in data["changes"]] == [
        ("Grass", "Road", 49),
        ("Road", "Roof", 48),
        ("Grass", "unknown", 36),
    ]
    west, east = (
        {row["name"]: round(1e4 * (row["gained"] - row["lost"])) for row in zone["balance"]}
        for zone in data["zones"]
    )
    assert west == {"Grass": -85, "Roof": 0, "Road": 49, "unknown": 36}
    assert east == {"Grass": 0, "Roof": 48, "Road": -48}


def test_the_run_maps_the_new_date_and_claims_no_score(pair):
    run = qiemamba.load(pair.folder / "run")
    mapped = run.predict(Scene.open(pair.files["hsi"], pair.files["lidar"])).read()
    assert (mapped == pair.new).mean() > 0.98
    assert run.metrics["overall_accuracy"] is None and "earlier map" in " ".join(
        run.data["verdict"]
    )


def test_the_report_keeps_names_as_text_and_names_no_folder(pair):
    page = (pair.folder / "r.html").read_text("utf-8")
    assert "&lt;b&gt;West" in page and "<b>West" not in page and str(pair.folder) not in page
    assert "Grass to Road" in page and "133 m²" in page and "Not checked" in page


def test_a_sample_of_the_change_map_gives_areas_with_intervals(pair, tmp_path):
    change = pair.folder / "change.tif"
    points = qiemamba.sample(change, 120).to_geopandas()
    cols, rows = ~TRANSFORM @ (points.geometry.x.to_numpy(), points.geometry.y.to_numpy())
    points["class"] = pair.expected[rows.astype(int), cols.astype(int)]
    checked = qiemamba.evaluate(change, points, zones=pair.zones, report=tmp_path / "page.html")
    estimates = {row["name"]: row for row in checked["estimates"]["per_class"]}
    assert estimates["Road to Roof"]["area"]["estimate"] == pytest.approx(48e-4, rel=0.01)
    assert estimates["Road to Roof"]["intervals"]["area"]
    assert "Grass to unknown" in qiemamba.finish(change, min_area=20).classes.names


def test_tiling_and_the_cut_into_files_change_nothing(pair, tmp_path):
    def cut(name, values, at, write=write_tif):
        for index, (start, stop) in enumerate([(0, at), (at, SHAPE[1])]):
            place = TRANSFORM @ Affine.translation(start, 0)
            write(tmp_path / name / f"{index}.tif", values[..., start:stop], place)
        return tmp_path / name

    files = {name: cut(name, values, 7 + len(name)) for name, values in pair.arrays.items()}
    found = again(
        pair,
        cut("old", pair.old, 80, write_map),
        out=tmp_path / "c.tif",
        tile_size=19,
        model=None,
        **files,
    )
    assert found.classifier.key == pair.found.classifier.key
    assert (found.read() == pair.found.read()).all()


def test_another_sensor_shifted_and_upside_down_with_ground_beyond_the_old_map(pair, tmp_path):
    south_up = TRANSFORM @ Affine.translation(-4, 72 + 3) @ Affine.scale(1, -1)
    cube = write_tif(tmp_path / "h.tif", pair.h1[::2, ::-1] / 1e4, south_up)
    heights = write_tif(tmp_path / "l.tif", pair.l1[::-1], south_up)
    part = write_map(tmp_path / "part.tif", pair.old[:64])
    found = again(pair, part, hsi=cube, lidar=heights, map_out=True)
    assert found.shift_px == (3, -4)
    assert (named(found)[::-1][:64] == pair.expected[:64]).all() and not found.read()[:8].any()
    assert (found.new_map.read()[::-1][64:] == pair.new[64:]).mean() > 0.98


def test_coarser_imagery_before_makes_no_change_of_finer_detail(pair, tmp_path):
    coarse = pair.h0.reshape(BANDS, 24, 3, 32, 3).mean(axis=(2, 4))
    before = write_tif(tmp_path / "h.tif", coarse, TRANSFORM @ Affine.scale(3))
    found = named(again(pair, before_hsi=before, before_lidar=None))
    assert (found[PAVED] == "Grass to Road").mean() > 0.9
    assert (found[pair.expected == "No change"] != "No change").mean() < 0.015


def test_nodata_on_either_date_is_no_change_and_arrays_will_do(pair):
    h0, h1 = pair.h0.copy(), pair.h1.copy()
    h0[:, :8, :20] = h1[:, 64:, 70:] = np.nan
    found = qiemamba.change(
        pair.old,
        before_hsi=Scene.open(h0, pair.l0),
        hsi=Scene.open(h1, pair.l1),
        map_out=True,
        min_area=0,
        model="forest",
    )
    has_data = np.isfinite(h0[0] + h1[0])
    assert ((found.read() > 0) == has_data).all() and found.data["unit"] == "pixels"
    assert ((found.read() > 1) == (pair.new != pair.old) | (pair.expected != "No change")).all()
    assert (found.new_map.read()[:8, :20] == GRASS).all()


def test_a_felled_tree_becomes_unknown_and_a_gap(pair, tmp_path):
    """The map has two tall classes, and no class for the road."""
    heights = np.where(pair.old == ROAD, 0, 12).astype("float32") + pair.l0
    before = Scene.open(pair.files["before_hsi"], write_tif(tmp_path / "l0.tif", heights))
    labels = write_map(tmp_path / "labels.tif", pair.old * (pair.old != ROAD))
    options = {"model": "forest", "heights": "above-ground"}
    old = qiemamba.train(before, labels, split="none", **options).predict(before)
    heights[PAVED] = 0
    after = Scene.open(
        write_tif(tmp_path / "h1.tif", flown(pair.old, 3)[0]),
        write_tif(tmp_path / "l1.tif", heights),
    )
    found = qiemamba.change(old, before_hsi=before, hsi=after, map_out=True, **options)
    assert (named(found)[PAVED] == "Grass to unknown").all() and (found.read() > 1).sum() == 49
    assert found.new_map.gap_pixels == old.gap_pixels + 49
    assert qiemamba.evaluate(found.new_map, labels)["claim"] == "training-labels"


def test_other_ground_stops_and_writes_nothing(pair, tmp_path):
    other = {
        name: pair.arrays[name].swapaxes(-1, -2).reshape(-1, *SHAPE) for name in ("hsi", "lidar")
    }
    files = {name: write_tif(tmp_path / f"{name}.tif", values) for name, values in other.items()}
    with pytest.raises(InputError, match="too little unchanged ground"):
        again(pair, out=tmp_path / "out/c.tif", run_out=tmp_path / "out/run", model=None, **files)
    assert not (tmp_path / "out").exists()


def test_what_cannot_work_is_refused(pair, tmp_path):
    far = write_map(tmp_path / "far.tif", pair.old, TRANSFORM @ Affine.translation(5000, 0))
    for error, message, options in [
        (InputError, "does not overlap", {"old_map": far}),
        (InputError, "has one class", {"old_map": np.ones(SHAPE, "uint8")}),
        (InputError, "both dates", {"before_hsi": None}),
        (InputError, "--before-lidar would have no effect", {"lidar": None}),
        (InputError, "--lidar and --model would have no", {"after": pair.old_map}),
        (InputError, "minimum area", {"min_area": -1}),
        (InputError, "--title would have no effect", {"title": "Ours"}),
        (OutputError, "both an output and an input", {"out": pair.old_map, "overwrite": True}),
        (OutputError, "exists", {"map_out": pair.folder / "new.tif"}),
        (OutputError, "already holds a model", {"run_out": pair.folder / "run", "model": None}),
        (InputError, "forest cannot be saved", {"run_out": tmp_path / "run"}),
        (OutputError, "must end in .tif", {"out": tmp_path / "change.gpkg"}),
    ]:
        with pytest.raises(error, match=re.escape(message)):
            again(pair, **options)


def test_the_command(pair, tmp_path):
    flags = [
        word for name, file in pair.files.items() for word in (f"--{name.replace('_', '-')}", file)
    ]
    done = command(
        "change", pair.old_map, *flags, "--model", "forest", "--out", tmp_path / "c.tif", "--json"
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["changes"] == pair.found.data["changes"]


@needs_data
def test_real_dates_without_change_and_one_that_is_all_cloud():
    folder = DATA / "slovenia"
    options = {"before_hsi": folder / "date_2.tif", "model": "forest"}
    old = f"{folder / 'labels.tif'}#ignore=0"
    assert qiemamba.change(old, hsi=folder / "date_3.tif", **options).changed_share < 0.005
    with pytest.raises(InputError, match="under cloud"):
        qiemamba.change(old, hsi=folder / "date_0.tif", **options)


@needs_data
@pytest.mark.parametrize("cloudy", ["before_hsi", "hsi"])
def test_real_cloud_over_a_part_of_either_date_is_nodata(cloudy, tmp_path):
    folder = DATA / "slovenia"
    files = {"before_hsi": folder / "date_2.tif", "hsi": folder / "date_3.tif"}
    with rasterio.open(files[cloudy]) as file:
        cube, place = file.read(), (file.transform, file.crs)
    cube[:, 60:, :30] = read(folder / "date_0.tif")[:, 60:, :30]
    files[cloudy] = write_tif(tmp_path / "cloudy.tif", cube, *place)
    found = qiemamba.change(
        f"{folder / 'labels.tif'}#ignore=0", **files, map_out=True, model="forest"
    )
    assert not found.read()[60:, :30].any() and (found.read()[:50] > 0).mean() > 0.95
    assert found.changed_share < 0.005 and "under cloud" in found.summary()
    assert found.new_map.read()[60:, :30].any() == (cloudy == "before_hsi")


@needs_data
def test_a_large_simulated_burn_does_not_mask_itself_and_shade_is_no_change():
    cube, labels = (read(DATA / f"slovenia/{name}.tif") for name in ("date_3", "labels"))
    burn, shade = np.s_[30:60, 5:35], np.s_[65:95, 78:98]
    cube[:, *burn] *= np.r_[1, 1, 0.9, 1.3, 1, [0.5] * 5, 1, 1.2, 2][:, None, None]
    cube[:, *shade] *= np.linspace(0.7, 0.5, 13)[:, None, None]
    before = read(DATA / "slovenia/date_2.tif")
    old = qiemamba.Source(labels, ignore=[0])
    found = named(qiemamba.change(old, before_hsi=before, hsi=cube, model="forest"))
    assert (found[burn] == "2 to unknown").mean() > 0.95
    assert (found[shade] == "No change").mean() > 0.99
