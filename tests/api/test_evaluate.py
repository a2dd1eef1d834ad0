"""`evaluate`."""

import json
import tracemalloc

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import TRANSFORM, X, Y, box, command, write_tif, write_vector

from qiemamba import evaluate
from qiemamba.assessment.intervals import block_intervals
from qiemamba.errors import InputError, OutputError
from qiemamba.wording import AreaUnit

HALVES = np.repeat([1, 2], 10).astype("uint8") * np.ones((20, 1), "uint8")


def write_map(path, codes=HALVES, names=("Oak", "Pine"), transform=TRANSFORM, **tags):
    with rasterio.open(write_tif(path, codes, transform, nodata=0), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(names, 1)})
        dataset.update_tags(**tags)
    return path


def test_evaluate_gives_areas_and_estimates(tmp_path):
    codes = np.where(np.arange(100) < 25, 1, 2) * np.ones((100, 1), "uint8")
    path = write_tif(tmp_path / "m.tif", codes.astype("uint8"))
    points = shapely.points(X + np.repeat([5.5, 50.5], 10), Y - np.arange(20) - 0.5)
    sample = write_vector(tmp_path / "y.gpkg", points, kind=[1] * 8 + [2] * 12)
    metrics = evaluate(path, sample, probability_sample=True)
    assert [row["hectares"] for row in metrics.area] == [0.25, 0.75]
    assert metrics.overall_accuracy == pytest.approx(0.95)  # 90% of the points are right
    assert metrics.estimates["overall_accuracy"]["estimate"] == pytest.approx(0.95)
    assert metrics.per_class[1]["recall"] == pytest.approx(0.75 / 0.8)
    assert "95.0%" in metrics.headline()
    assert metrics.estimates["per_class"][0]["area"] == pytest.approx(
        {"estimate": 0.2, "margin": 1.96 / 30}
    )


def test_evaluate_lists_no_class_that_is_neither_mapped_nor_labelled_here(tmp_path):
    shapes = write_vector(tmp_path / "y.gpkg", [box(0, 0, 2, 2), box(90, 0, 2, 2)], kind=[1, 2])
    metrics = evaluate(write_tif(tmp_path / "m.tif", np.ones((9, 9), "uint8")), shapes)
    assert [row["code"] for row in metrics.per_class] == [1]


def test_names_match_across_case_and_strays_are_named(tmp_path, caplog):
    path, shapes = write_map(tmp_path / "m.tif"), [box(0, 0, 2, 2), box(0, 12, 2, 2)]
    assert (
        evaluate(path, write_vector(tmp_path / "a.gpkg", shapes, kind=["oak", "PINE"])).kappa == 1
    )
    result = evaluate(path, write_vector(tmp_path / "b.gpkg", shapes, kind=["oak", "Pinus"]))
    assert result.overall_accuracy == 0.5 and "no known one: Pinus. It has no Pine." in caplog.text
    for kinds, message in (([11, 2], "11 cannot be matched"), (["ash", "elm"], "--label-field")):
        with pytest.raises(InputError, match=message):
            evaluate(path, write_vector(tmp_path / "c.gpkg", shapes, kind=kinds))


def test_a_reference_class_with_a_lower_code_shifts_nothing(tmp_path):
    reference = 10 * HALVES
    reference[:2] = 5
    result = evaluate(write_tif(tmp_path / "m.tif", 10 * HALVES), reference)
    assert result.confusion_matrix == [[0, 20, 20], [0, 180, 0], [0, 0, 180]]
    assert [row["pixels"] for row in result.area] == [0, 200, 200]


def test_overlapping_maps_count_their_ground_and_labels_once(tmp_path):
    holed = HALVES.copy()
    holed[:, 15:] = 0
    write_map(tmp_path / "maps/a.tif", holed)
    write_map(tmp_path / "maps/b.tif", transform=TRANSFORM @ Affine.translation(10, 0))
    shapes = write_vector(tmp_path / "y.gpkg", [box(0, 0, 1, 30)], kind=["Oak"])
    result = evaluate(tmp_path / "maps", shapes)
    assert [row["pixels"] for row in result.area] == [300, 300]
    assert result.confusion_matrix[0] == [15, 15]


@pytest.mark.parametrize(
    ("crs", "place"),
    [("EPSG:3857", Affine(9e3, 0, 0, 0, -9e3, 8e6)), ("EPSG:4326", Affine(0.1, 0, 5, 0, -0.1, 70))],
)
def test_areas_are_those_on_the_ground(tmp_path, crs, place):
    result = evaluate(write_tif(tmp_path / "m.tif", HALVES.T.copy(), place, crs))
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    for row, top in zip(result.area, (0, 10), strict=True):
        outline = shapely.box(*place @ (0, top + 10), *place @ (20, top)).segmentize(place.a / 9)
        outline = shapely.transform(outline, to_degrees, interleaved=False)
        true = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]) / 1e4
        assert row["hectares"] == pytest.approx(true, rel=0.002)


def test_zones_may_overlap_have_several_parts_or_leave_the_map(tmp_path):
    shapes = [box(0, 0, 10, 15), box(5, 0, 10, 5), box(0, 15, 2, 10), box(50, 0, 2, 2)]
    names = ["North", "North", "East", "Far"]
    zones = write_vector(
        tmp_path / "z.gpkg", [*shapes, box(0, 0, 20, 20)], id=range(5), name=[*names, "All"]
    )
    result = evaluate(write_map(tmp_path / "m.tif"), zones=zones)
    pixels = {zone["name"]: [row["pixels"] for row in zone["area"]] for zone in result.zones}
    assert pixels == {"North": [125, 50], "East": [0, 10], "Far": [0, 0], "All": [200, 200]}
    assert ["East", "10 m²", "10 m²", "", "10 m²"] in result.zone_tables()[0]
    assert result.overall_accuracy is None and "No labels" in result.headline()

    assert [zone["unmapped_hectares"] for zone in result.zones] == [0, 0.001, 0.0004, 0]

    by_raster = evaluate(tmp_path / "m.tif", zones=HALVES.T * 7)
    assert [(zone["name"], zone["pixels"]) for zone in by_raster.zones] == [("7", 200), ("14", 200)]


def test_units_suit_the_size():
    assert AreaUnit.suiting(0.25).text(0.0123) == "123 m²"
    assert [AreaUnit.suiting(40).text(n) for n in (12.345, 0.0004)] == ["12.35 ha", "0.00040 ha"]
    assert AreaUnit.suiting(900_000).text(21_157.76) == "212 km²"


@pytest.mark.parametrize(("gaps", "said"), [(40, "4 labelled pixels fell"), (30, "Up to 4")])
def test_gaps_are_stated(tmp_path, gaps, said):
    codes = HALVES.copy()
    codes[:2] = 0
    path = write_map(tmp_path / "m.tif", codes, MIN_HEIGHT_M=2, GAP_PIXELS=gaps, GAP_AREA_M2=gaps)
    result = evaluate(path, write_vector(tmp_path / "y.gpkg", [box(0, 0, 4, 2)], kind=["Oak"]))
    assert (result.gaps["hectares"], result.gaps["labels"], result.pixels) == (gaps / 1e4, 4, 4)
    assert "lower than 2 m" in result.remarks()[0] and result.remarks()[1].startswith(said)


def test_a_gap_in_one_file_counts_where_another_has_no_data(tmp_path):
    codes = HALVES.copy()
    codes[:2] = 0
    write_map(tmp_path / "maps/a.tif", codes)
    for name in "bc":
        write_map(tmp_path / f"maps/{name}.tif", codes, MIN_HEIGHT_M=2, GAP_PIXELS=40)
    result = evaluate(tmp_path / "maps", write_map(tmp_path / "y.tif"), zones=tmp_path / "y.tif")
    assert [zone["gap_hectares"] for zone in result.zones] == [0.002, 0.002]
    assert (result.gaps["pixels"], result.gaps["labels"], result.pixels) == (40, 40, 360)


def test_suggested_labels_do_not_pass_for_accuracy(tmp_path):
    columns = {"class": ["Oak", "Pine"], "suggested": [1, 1]}
    labels = write_vector(tmp_path / "y.gpkg", [box(0, 0, 2, 2), box(0, 12, 2, 2)], **columns)
    result = evaluate(write_map(tmp_path / "m.tif"), labels)
    assert "not the map's accuracy" in result.headline() and "sample" in result.verdict_lines()[1]
    with pytest.raises(InputError, match="not a random sample"):
        evaluate(tmp_path / "m.tif", labels, probability_sample=True)


def test_a_score_on_labels_that_a_model_had_corrected_says_so(tmp_path):
    columns = {"cover": ["Oak", "Pine"], "doubted": ["kept", "corrected"]}
    labels = write_vector(tmp_path / "y.gpkg", [box(0, 0, 2, 2), box(0, 12, 2, 2)], **columns)
    result = evaluate(write_map(tmp_path / "m.tif"), labels)
    said = "after correcting 1 label that a model doubted"
    assert result["corrected_labels"] == 1 and said in result.headline()
    assert any(said in line for line in result["verdict"])


def test_the_report_is_one_page_whose_text_stays_text(tmp_path):
    path = write_map(tmp_path / "m.tif", names=("<script>x</script>", "=Pine"))
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 10, 15)], name=["<b>North</b>"])
    truth = write_map(tmp_path / "y.tif", names=("<script>x</script>", "=Pine"))
    arguments = path, "--labels", truth, "--zones", zones, "--report", tmp_path / "page.html"
    done = command("evaluate", *arguments, "--json")
    assert json.loads(done.stdout)["overall_accuracy"] == 1
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;North" in page and "200 m²" in page and "<script>" not in page
    assert "http" not in page and str(tmp_path) not in page
    with pytest.raises(OutputError, match="--overwrite"):
        evaluate(path, report=tmp_path / "page.html")


def peak_mb(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_wall_to_wall_reference_streams(tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.checking.comparison.MOST_FOR_INTERVALS", 1000)
    peaks = []
    for cols in (2048, 8192):
        path = write_tif(tmp_path / f"{cols}.tif", np.ones((256, cols), "uint8"))
        truth = write_tif(tmp_path / f"true{cols}.tif", np.ones((256, cols), "uint8"))
        result, peak = peak_mb(lambda path=path, truth=truth: evaluate(path, truth))
        assert result.pixels == 256 * cols
        peaks.append(peak)
    assert peaks[1] < 1.25 * peaks[0]


def test_the_bootstrap_of_scattered_points_is_small_and_binomial():
    truth = np.arange(100_000) % 7
    mapped = np.where(np.arange(100_000) % 5, truth, (truth + 1) % 7)
    found, peak = peak_mb(lambda: block_intervals(truth, mapped, np.arange(100_000)))
    margin = 1.96 * (0.8 * 0.2 / 100_000) ** 0.5
    assert found["overall_accuracy"] == pytest.approx([0.8 - margin, 0.8 + margin], abs=3e-4)
    assert peak < 40
