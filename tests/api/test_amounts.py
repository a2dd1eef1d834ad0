"""Fractions and numbers, from labels to maps, on simulated mixtures whose answers are known."""

import json
import pickle
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import X, Y, box, read, seen_in_qgis, write_tif, write_vector
from matplotlib import colormaps
from scipy.ndimage import gaussian_filter, minimum_filter
from typer.testing import CliRunner

import qiemamba
from qiemamba import InputError, Scene, train
from qiemamba.cli import app
from qiemamba.training.amounts import amount_fitter, regressors, unmixers

NAMES = ("grass", "roof", "water")
ROWS, COLS, FINER = 60, 90, 4
WAVELENGTHS = np.linspace(450, 2400, 20)
ALONG = np.linspace(0, 1, 20)
PURE = np.array([0.05 + 0.4 * np.sin(3 * ALONG) ** 2, 0.15 + 0.2 * ALONG, 0.08 - 0.07 * ALONG])
QUICK = {"max_steps": 80, "components": 4}


@pytest.fixture(scope="module", autouse=True)
def small_ensembles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(amount_fitter, "SYNTHETIC_PIXELS", 2000)
        patch.setattr(regressors, "EVIDENCE_STEPS", 5)
        patch.setattr(regressors, "CENTRES", 100)
        patch.setattr(regressors, "TREES", 12)
        patch.setattr(unmixers, "MIXTURES", 4000)
        patch.setattr(unmixers, "QUICK_MIXTURES", 600)
        patch.setattr(unmixers, "NETWORK_STEPS", 150)
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A finer class map, the cube that it mixes to, and biomass in proportion to its grass."""
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    fine = gaussian_filter(random.normal(size=(3, ROWS * FINER, COLS * FINER)), (0, 4, 4)).argmax(0)
    shares = np.eye(3)[fine].reshape(ROWS, FINER, COLS, FINER, 3).mean(axis=(1, 3))
    cube = (shares @ PURE + random.normal(0, 0.002, (ROWS, COLS, 20))).transpose(2, 0, 1)
    cube[:, :3, :4] = -1
    hsi = write_tif(folder / "hsi.tif", cube.astype("float32"), wavelengths=WAVELENGTHS, nodata=-1)
    finer = Affine(1 / FINER, 0, X, 0, -1 / FINER, Y)
    class_map = write_tif(folder / "fine.tif", (fine + 1).astype("uint8"), finer)
    rows = [
        ["class", *WAVELENGTHS],
        *([n, *(k * own)] for n, own in zip(NAMES, PURE, strict=True) for k in (0.97, 1.03)),
    ]
    (library := folder / "library.csv").write_text("\n".join(",".join(map(str, r)) for r in rows))
    shares, scene = shares.transpose(2, 0, 1), Scene.open(hsi)
    shares[:, :3, :4] = np.nan
    return SimpleNamespace(**locals(), biomass=300 * shares[0])


def plots(site, path, count, side=2, seed=1, **columns):
    """Square plots with the mean of each of `columns`."""
    corners = np.random.default_rng(seed).integers((4, 0), (ROWS - side, COLS - side), (count, 2))
    means = {
        name: [values[row : row + side, col : col + side].mean() for row, col in corners]
        for name, values in columns.items()
    }
    return write_vector(path, [box(*corner, side, side) for corner in corners], **means)


@pytest.fixture(scope="module")
def cover(site):
    return train(site.scene, site.library, target="fractions", out=site.folder / "cover", **QUICK)


@pytest.fixture(scope="module")
def biomass(site):
    noisy = site.biomass * np.random.default_rng(2).lognormal(0, 0.2, site.biomass.shape)
    labels = plots(site, site.folder / "plots.gpkg", 150, agb=noisy)
    model = train(site.scene, labels, target="number", out=site.folder / "biomass", **QUICK)
    return SimpleNamespace(model=model, labels=labels, noisy=noisy)


def error(mapped, truth):
    return np.nanmean(np.abs(mapped.read() - truth))


def test_a_library_unmixes_and_its_mixtures_are_no_score(site, cover):
    assert error(cover.predict(site.scene), site.shares) < 0.05
    assert cover.metrics.mae is None and "no score" in cover.summary()
    page = (site.folder / "cover/report.html").read_text("utf-8")
    assert "Not known" in page and "--interval" not in page


def test_a_map_of_fractions_names_its_bands_and_sums_to_one(site, cover, tmp_path):
    mapped = qiemamba.load(site.folder / "cover").predict(site.scene, tmp_path / "cover.tif")
    with rasterio.open(tmp_path / "cover.tif") as file:
        assert file.descriptions == NAMES and file.tags()["TARGET"] == "fractions"
        totals = file.read(masked=True).sum(axis=0) * file.scales[0]
    assert totals.mask.sum() == mapped.nodata_pixels == 12
    np.testing.assert_allclose(totals.compressed(), 1, atol=1e-9)
    np.testing.assert_array_equal(mapped.read(), cover.predict(site.scene).read())
    assert list(mapped.means.values()) == pytest.approx(
        np.nanmean(mapped.read(), axis=(1, 2)), 1e-4
    )
    renderer = ElementTree.parse(tmp_path / "cover.qml").find("pipe/rasterrenderer")
    assert [renderer.get(f"{own}Band") for own in ("red", "green", "blue")] == ["2", "1", "3"]


def test_qgis_shows_shares_as_primaries_and_a_number_on_its_ramp(site, cover, biomass, tmp_path):
    shares = cover.predict(site.scene, tmp_path / "cover.tif").read()
    number = biomass.model.predict(site.scene, tmp_path / "agb.tif").read()
    ramp, primaries = (
        np.array([[[*bytes.fromhex(colour[1:])] for colour in row] for row in own["picture"]]) / 255
        for own in seen_in_qgis(tmp_path, (ROWS, COLS), *sorted(tmp_path.glob("*.tif")))
    )
    expected = np.nan_to_num(shares[[1, 0, 2]].transpose(1, 2, 0), nan=1)  # nodata shows white
    np.testing.assert_allclose(primaries, expected, atol=0.01)
    low, high = biomass.model.amounts.shown
    expected = colormaps["viridis"]((number[4:] - low) / (high - low))[..., :3]
    np.testing.assert_allclose(ramp[4:], expected, atol=0.12)  # it has five stops


def test_heights_are_mixed_and_measured_too(site, tmp_path):
    heights = write_tif(tmp_path / "chm.tif", np.nan_to_num(9 * site.shares[1]).astype("float32"))
    pure = np.where(site.shares.max(axis=0) == 1, site.shares.argmax(axis=0) + 1, 0)
    scene, alike = Scene.open(site.hsi, heights), {"heights": "above-ground", "offset": "none"}
    model = train(scene, pure.astype("uint8"), target="fractions", **alike, **QUICK)
    assert error(model.predict(scene), site.shares) < 0.06

    scene = Scene.open(None, heights)
    labels = plots(site, tmp_path / "plots.gpkg", 30, side=3, roofed=site.shares[1])
    model = train(
        scene, labels, target="number", split="none", max_steps=80, heights="above-ground"
    )
    assert error(model.predict(scene), site.shares[1]) < 0.05
    with pytest.raises(InputError, match="cannot give an interval"):
        model.predict(scene, interval=True)


def test_ground_that_a_library_lacks_is_unlike_its_mixtures(site, cover, tmp_path):
    rows = [row for row in site.library.read_text().splitlines() if not row.startswith("grass")]
    (tmp_path / "library.csv").write_text("\n".join(rows))
    model = train(site.scene, tmp_path / "library.csv", target="fractions", max_steps=1)
    unlike = model.predict(site.scene, applicability=True).read("applicability")
    assert unlike[site.shares[0] > 0.9].mean() > 0.9
    assert cover.predict(site.scene).unlike_share < 0.05


def test_another_flight_is_matched(site, biomass, tmp_path):
    gains = np.linspace(0.8, 1.25, 20)[:, None, None]
    cube = np.where(site.cube == -1, -1, gains * site.cube).astype("float32")
    later = write_tif(tmp_path / "later.tif", cube, wavelengths=WAVELENGTHS, nodata=-1)
    matched, as_it_is = (biomass.model.predict(later, match=how) for how in ("auto", "none"))
    assert error(matched, site.biomass) < min(15, error(as_it_is, site.biomass))


def test_files_side_by_side_give_the_same_map_and_one_mosaic(site, cover, tmp_path):
    for name, start in (("west", 0), ("east", 45)):
        part, place = site.cube[:, :, start : start + 45], Affine(1, 0, X + start, 0, -1, Y)
        path = tmp_path / f"in/{name}.tif"
        write_tif(path, part.astype("float32"), place, wavelengths=WAVELENGTHS, nodata=-1)
    whole = cover.predict(site.scene, tmp_path / "whole.tif")
    cover.predict(tmp_path / "in", tmp_path / "maps", tile_size=17)
    with rasterio.open(tmp_path / "maps/mosaic.vrt") as file:
        assert (file.descriptions, file.scales) == (NAMES, (0.004,) * 3)
        assert np.mean(file.read() != read(tmp_path / "whole.tif")) < 0.001  # by rounding alone

    (tmp_path / "maps/east.tif").unlink()
    resumed = cover.predict(tmp_path / "in", tmp_path / "maps")
    assert resumed.means == pytest.approx(whole.means, abs=1e-4) and resumed.nodata_pixels == 12


def test_pure_points_are_mixed_and_true_shares_score_them(site, tmp_path):
    places = [np.argwhere(own == 1)[::40][:10] for own in site.shares]
    points = shapely.points([(X + col + 0.5, Y - row - 0.5) for row, col in np.concatenate(places)])
    labels = write_vector(tmp_path / "points.gpkg", points, cover=np.repeat(NAMES, 10).tolist())
    shares = {name: site.shares[at] for at, name in reversed(list(enumerate(NAMES)))}
    test = plots(site, tmp_path / "test.gpkg", 40, **shares)
    model = train(site.scene, labels, test_labels=test, target="fractions", **QUICK)
    assert model.metrics.plots == 40 and model.metrics.mae < 0.05 < model.metrics.baseline["mae"]
    assert error(model.predict(site.scene), site.shares) < 0.06


def test_a_finer_class_map_gives_true_shares(site):
    model = train(site.scene, site.class_map, target="fractions", train_fraction=0.05, **QUICK)
    assert model.metrics.learned_from["kind"] == "measured places"
    assert model.metrics.claim == "near-training"
    found = error(model.predict(site.scene), site.shares)
    assert found < 0.04 and model.metrics.mae == pytest.approx(found, abs=0.003)


def test_a_sparse_cover_is_measured_and_not_taken_for_pure(site, tmp_path):
    labels = plots(site, tmp_path / "plots.gpkg", 60, grass_pct=8 * site.shares[0] + 1)
    model = train(
        site.scene,
        labels,
        target="fractions",
        label_field="grass_pct",
        split="none",
        window=3,
        **QUICK,
    )
    assert model.classes.names == ("grass", "not grass")
    assert (
        np.nanmean(np.abs(model.predict(site.scene).read()[0] - (0.08 * site.shares[0] + 0.01)))
        < 0.012
    )


def test_polygons_on_pure_ground_are_mixed(site, tmp_path):
    pure = [np.argwhere(minimum_filter(own == 1, 3))[::9][:6] for own in site.shares]
    shapes = [box(row - 0.5, col - 0.5, 2, 2) for row, col in np.concatenate(pure)]
    names = np.repeat(NAMES, list(map(len, pure))).tolist()
    labels = write_vector(tmp_path / "pure.gpkg", shapes, cover=names)
    model = train(site.scene, labels, target="fractions", **QUICK)
    assert model.metrics.learned_from["kind"] == "pure spectra"
    assert error(model.predict(site.scene), site.shares) < 0.06


def test_plots_give_a_number_for_each_pixel_and_count_once(site, biomass):
    scores = biomass.model.metrics
    assert (scores.plots, scores.claim) == (scores.learned_from["count"], "unseen-ground")
    assert 140 < scores.plots <= 150 and scores.r2 > 0.85
    mapped = biomass.model.predict(site.scene)
    assert error(mapped, site.biomass) < 15 and np.nanmin(mapped.read()) >= 0
    assert "Measured against predicted" in (site.folder / "biomass/report.html").read_text("utf-8")


def test_the_interval_holds_nine_in_ten_of_other_plots(site, biomass, tmp_path):
    out, interval = tmp_path / "agb.tif", tmp_path / "interval.tif"
    line = ["predict", site.folder / "biomass", "--hsi", site.hsi, "--out", out]
    result = CliRunner().invoke(app, [*map(str, line), "--interval", str(interval)])
    assert "plot of about 4 pixels" in result.output

    def by_plot(values):
        return values[4:].reshape(-1, 2, COLS // 2, 2).mean(axis=(1, 3))

    (low, high), truth = read(interval), by_plot(biomass.noisy)
    assert 0.85 < np.mean((by_plot(low) <= truth) & (truth <= by_plot(high))) < 0.97
    assert np.array_equal((low <= read(out)) & (read(out) <= high), np.isfinite(site.biomass))


def test_runs_survive_pickling_and_describe_themselves(site, biomass, cover):
    again = pickle.loads(pickle.dumps(biomass.model))
    assert again.key == biomass.model.key == qiemamba.load(site.folder / "biomass").key
    assert "the number agb" in qiemamba.inspect(site.folder / "biomass").summary()
    assert qiemamba.inspect(site.folder / "cover")["target"] == "fractions"
    mapped = again.predict(site.scene, interval=True)
    assert mapped.to_xarray("interval").dims == ("end", "y", "x")
    assert mapped.to_xarray().attrs["TARGET"] == "number" and "agb" in mapped._repr_html_()


def test_the_exported_file_gives_the_number(site, biomass, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(biomass.model.export(tmp_path / "model.onnx"))
    (found,) = session.run(["number"], {"hsi": site.cube[None, :, 10:40, 10:50].astype("float32")})
    expected = biomass.model.predict(site.scene).read()[17:33, 17:43]
    np.testing.assert_allclose(found[0, 0], expected, atol=0.05)
    assert json.loads(session.get_modelmeta().custom_metadata_map["interval"])["above"] > 0


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize("field", [None, "agb"])
def test_measurements_without_a_target_stop_and_name_it(site, tmp_path, whole_numbers, field):
    values = np.random.default_rng(0).uniform(0, 300, 30).round(0 if whole_numbers else 2)
    shapes = [box(4 + row, 10, 1, 1) for row in range(30)]
    labels = write_vector(tmp_path / "plots.gpkg", shapes, agb=values)
    with pytest.raises(InputError, match=r"agb.*--target number"):
        train(site.scene, labels, label_field=field)


def test_what_is_only_for_classes_says_so(site, cover, biomass, tmp_path):
    scene, labels, number = site.scene, biomass.labels, {"target": "number"}
    refusals = {
        "need a run that was trained without": lambda: qiemamba.explain(cover, scene, labels),
        "--from work with": lambda: train(scene, labels, start_from=biomass.model, **number),
        "Only `train` takes": lambda: qiemamba.compare(
            scene, labels, models=["qie", "svm"], **number
        ),
        "forest learns only classes": lambda: train(scene, labels, model="forest", **number),
        "for learning classes": lambda: train(scene, labels, class_weight_power=1, **number),
        "none is held out": lambda: train(scene, site.library, target="fractions", folds=3),
        "--confidence.*maps fractions": lambda: cover.predict(scene, confidence=True),
        "--interval.*maps fractions": lambda: cover.predict(scene, interval=True),
        "evaluate --zones": lambda: cover.predict(scene, polygons=labels),
        "8 are needed": lambda: train(
            scene, plots(site, tmp_path / "few.gpkg", 5, agb=site.biomass), **number
        ),
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()


def test_shares_are_the_nearest_that_can_be():
    found = regressors.as_shares(np.array([[0.7, 0.5, -0.2], [0.2, 0.3, 0.5], [2, 0, 0]]))
    np.testing.assert_allclose(found, [[0.6, 0.4, 0], [0.2, 0.3, 0.5], [1, 0, 0]], atol=1e-12)
