"""A sample keeps its weights and its places, whatever a GIS has done to its file."""

from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import CRS, TRANSFORM, X, Y, write_tif, write_vector

from qiemamba import evaluate, finish, sample
from qiemamba.errors import InputError
from qiemamba.geo.shapes import in_crs

NAMES = np.array(["", "Oak", "Pine", "Road"])
CODES = np.random.default_rng(0).choice([1, 2, 3], (60, 60), p=[0.85, 0.1, 0.05]).astype("uint8")
OF_RELEASE_0_3 = [
    "qs1ypgvlusrr77cwne3wgba2lddrugurra7a2snkwbxohmv3rxlps6zkamoxx32njbk",
    "qs1cmk5zfnmlqdqbvxk52asnyhkw3jms55ys25dqtx7yqnhx5jqiq3onvpzhlabo4hj",
    "qs12hpf5fnxlgmjmna2ly7xpglyyo4fmfthwgicegrxneh734hgy3rxx6jky4jzfgfz",
    "qs1omdu3ivwv4jzt5tcy6jcexxpkufeo6sdh7ezkaeti5flqhljjq7yvigof4qsmzvi",
]


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A speckled map, and its sample. With `harsh` for answers, all of its Road is wrong."""
    path = write_tif(tmp_path_factory.mktemp("survey") / "map.tif", CODES, nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": NAMES[code] for code in (1, 2, 3)})
    drawn = sample(path, 120)
    codes = CODES[(Y - drawn.y).astype(int), (drawn.x - X).astype(int)]
    return SimpleNamespace(
        map=path,
        points=shapely.points(drawn.x, drawn.y),
        columns={"point": np.arange(1, 121), "class": NAMES[codes], "design": drawn.design},
        codes=codes,
        harsh=NAMES[np.where(codes == 3, 1, codes)],
    )


def legend(path, *rows):
    path.write_text("\n".join(["class,name", *rows]))
    return path


def test_plots_are_scored_at_the_pixel_that_was_drawn(survey, tmp_path):
    off_centre = shapely.transform(survey.points, lambda xy: xy + 1.5)
    for shapes in (shapely.buffer(survey.points, 3), shapely.buffer(off_centre, 3)):
        plots = write_vector(tmp_path / "plots.gpkg", shapes, **survey.columns)
        assert evaluate(survey.map, plots).overall_accuracy == 1
    answers = {"class": survey.columns["class"]}
    foreign = write_vector(tmp_path / "theirs.gpkg", shapely.buffer(survey.points, 3), **answers)
    result = evaluate(survey.map, foreign, probability_sample=True)
    assert (result.overall_accuracy, result.pixels) == (1, 120)


def test_a_point_that_has_left_its_pixel_has_no_answer(survey, tmp_path):
    nudged = shapely.transform(survey.points, lambda xy: xy + 0.4)
    moved = shapely.transform(survey.points, lambda xy: xy + 2)
    some = np.where(np.arange(120) < 3, moved, nudged)
    result = evaluate(survey.map, write_vector(tmp_path / "a.gpkg", some, **survey.columns))
    assert (result.overall_accuracy, result.sample["blank"]) == (1, 3)
    assert result.sample["moved"] == [1, 2, 3] and result.remarks()[1].endswith("1, 2, 3.")
    with pytest.raises(InputError, match="120 have left the pixels that were drawn"):
        evaluate(survey.map, write_vector(tmp_path / "b.gpkg", moved, **survey.columns))


def test_a_join_or_another_crs_leaves_the_weights(survey, tmp_path):
    columns = survey.columns | {"class": survey.harsh}
    joined = {f"p_{name}": values for name, values in columns.items()}
    degrees = in_crs(survey.points, CRS, "EPSG:4326")
    for path in (
        write_vector(tmp_path / "a.gpkg", survey.points, **joined),
        write_vector(tmp_path / "b.gpkg", survey.points, **{"class": ["Oak"] * 120}, **joined),
        write_vector(tmp_path / "c.geojson", degrees, "EPSG:4326", **columns),
    ):
        assert evaluate(survey.map, path).overall_accuracy == pytest.approx(np.mean(CODES != 3))


@pytest.mark.parametrize(("decimals", "counter"), [(6, "point"), (7, "p_point"), (7, "id")])
def test_a_sample_in_degrees_without_its_design_stops(survey, tmp_path, decimals, counter):
    degrees = shapely.transform(
        in_crs(survey.points, CRS, "EPSG:4326"), lambda xy: xy.round(decimals)
    )
    columns = {counter: survey.columns["point"], "class": survey.harsh}
    path = write_vector(tmp_path / "a.gpkg", degrees, "EPSG:4326", **columns)
    with pytest.raises(InputError, match="lost its column design"):
        evaluate(survey.map, path)
    weighted = evaluate(survey.map, path, probability_sample=True)
    assert weighted.overall_accuracy == pytest.approx(np.mean(CODES != 3))


def test_answers_follow_every_legend_that_finish_has_applied(survey, tmp_path):
    first = legend(tmp_path / "a.csv", "Oak,Tree", "Pine,Tree")
    finish(survey.map, tmp_path / "once.tif", legend=first)
    second = legend(tmp_path / "b.csv", "Tree,Green", "Road,Grey")
    twice = finish(tmp_path / "once.tif", legend=second)
    halfway = np.array(["", "Tree", "Tree", "Road"])[survey.codes]
    for answers in (survey.columns["class"], halfway, survey.codes):
        path = write_vector(
            tmp_path / "y.gpkg", survey.points, **survey.columns | {"class": answers}
        )
        result = evaluate(twice, path)
        areas = {row["name"]: row["area"]["estimate"] for row in result.estimates["per_class"]}
        assert result.overall_accuracy == 1
        assert areas == pytest.approx(
            {"Green": np.sum(CODES < 3) / 1e4, "Grey": np.sum(CODES == 3) / 1e4}
        )


def test_a_name_that_changed_its_meaning_is_settled_by_the_others(survey, tmp_path):
    path = write_vector(tmp_path / "y.gpkg", survey.points, **survey.columns)
    shifted = finish(survey.map, legend=legend(tmp_path / "a.csv", "Oak,Pine", "Pine,Larch"))
    assert evaluate(shifted, path).overall_accuracy == 1
    swapped = finish(survey.map, legend=legend(tmp_path / "b.csv", "Oak,Pine", "Pine,Oak"))
    with pytest.raises(InputError, match="give their codes instead"):
        evaluate(swapped, path)


def test_a_sample_of_release_0_3_is_weighted_as_points_or_as_plots(tmp_path):
    codes = np.repeat([1, 2], [8, 2]).astype("uint8") * np.ones((10, 1), "uint8")
    path = write_tif(tmp_path / "m.tif", codes, nodata=0)
    points = shapely.points(X + np.array([1.5, 8.5, 8.5, 3.5]), Y - np.array([1.5, 7.5, 8.5, 0.5]))
    for shapes in (points, shapely.buffer(points, 3)):
        columns = {"class": [1, 2, 1, 1], "design": OF_RELEASE_0_3}
        result = evaluate(path, write_vector(tmp_path / "y.gpkg", shapes, **columns))
        assert result.overall_accuracy == pytest.approx(0.9)


def test_a_map_that_only_partly_overlaps_the_sample_says_so(survey, tmp_path):
    beside = write_tif(
        tmp_path / "m.tif", np.roll(CODES, -30, 1), TRANSFORM @ Affine.translation(30, 0)
    )
    labels = write_vector(
        tmp_path / "y.gpkg", survey.points, **survey.columns | {"class": survey.codes}
    )
    result = evaluate(beside, labels)
    assert 0.5 <= result.sample["share_of_map_sampled"] < 0.7
    assert "for that ground only" in result.remarks()[-1]


def test_a_coarse_raster_is_no_sample_of_fine_pixels(survey, tmp_path):
    coarse = write_tif(tmp_path / "y.tif", CODES[::3, ::3], TRANSFORM @ Affine.scale(3))
    with pytest.raises(InputError, match="covers several of the map's"):
        evaluate(survey.map, coarse, probability_sample=True)
