"""The same ground and labels give the same results, however their files are delivered."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from deliveries import CLASSES, TRUTH, Delivery
from helpers import TRANSFORM

import qiemamba

DELIVERIES = [Delivery(cube_cut=(20, 31)), *Delivery.mixtures(8, seed=0)]
# Heights in another unit differ in their last digit, which a short training magnifies.
AGREEMENT_IN_ANOTHER_UNIT = 0.99


def trained(scene, labels):
    return qiemamba.train(scene, labels, max_steps=30, folds=2)


def on_ground(mapped):
    """A map's tiles as one north-up image."""
    whole = np.zeros(TRUTH.shape, int)
    for raster in mapped.rasters["map"]:
        col, row = (round(at) for at in ~TRANSFORM @ raster.grid.xy(0, 0))
        window = raster.grid.window
        whole[window.moved(row, col).slices] = raster.read(window)[0]
    return whole.tolist()


def places(points):
    return list(zip(points.x.round(3).tolist(), points.y.round(3).tolist(), strict=True))


def crowns(scene, classifier, path):
    qiemamba.trees(scene, path, run=classifier)
    meta, _, outlines, columns = pyogrio.raw.read(path, layer="trees")
    bounds = shapely.bounds(shapely.from_wkb(outlines)).round(3).tolist()
    return sorted(zip(bounds, columns[list(meta["fields"]).index("class")], strict=True))


def results(scene, labels, zones, classifier, folder):
    """What each command makes of a delivery, with one and the same model."""
    mapped, classes = classifier.predict(scene), qiemamba.inspect(scene, labels)["classes"]
    scores = qiemamba.evaluate(mapped, labels, zones=zones)
    return {
        "inspect": [(row["name"], row["pixels"], row["groups"]) for row in classes],
        "predict": on_ground(mapped),
        "predict in a mask": on_ground(classifier.predict(scene, mask=zones)),
        "evaluate": (scores["confusion_matrix"], scores["area"]),
        "evaluate in zones": scores["zones"],
        "finish": on_ground(qiemamba.finish(mapped, min_area=20)),
        "sample": places(qiemamba.sample(mapped, 40)),
        "sample in zones": places(qiemamba.sample(mapped, 40, zones=zones)),
        "trees": crowns(scene, classifier, folder / "trees.gpkg"),
        "suggest": places(qiemamba.suggest(scene, labels, count=5, mask=zones)),
    }


def written(delivery, folder):
    return delivery.scene(folder), delivery.labels(folder), delivery.zones(folder)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    scene, labels, zones = written(Delivery(), folder)
    classifier = trained(scene, labels)
    return classifier, results(scene, labels, zones, classifier, folder)


def test_the_plain_delivery_has_something_to_compare(plain):
    _, found = plain
    assert len(found["trees"]) == CLASSES.count("Oak") > 3
    assert np.mean(np.equal(found["predict"], TRUTH)[TRUTH > 0]) > 0.8
    assert 0.5 < np.mean(np.greater(found["predict in a mask"], 0)) < 0.9


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_every_command_gives_the_plain_deliverys_result(plain, delivery, tmp_path):
    classifier, expected = plain
    scene, labels, zones = written(delivery, tmp_path)
    found = results(scene, labels, zones, classifier, tmp_path)
    assert [command for command in expected if found[command] != expected[command]] == []

    again = trained(scene, labels)
    agreement = np.mean(np.equal(on_ground(again.predict(scene)), expected["predict"]))
    if delivery.height_unit == "m":
        assert again.metrics["confusion_matrix"] == classifier.metrics["confusion_matrix"]
        assert agreement == 1
    assert agreement >= AGREEMENT_IN_ANOTHER_UNIT


def test_explain_does_not_depend_on_how_the_cube_is_cut(plain, tmp_path_factory):
    found = []
    for delivery in (Delivery(), Delivery(cube_cut=(20, 31))):
        scene, labels, _ = written(delivery, tmp_path_factory.mktemp("explained"))
        found.append(
            qiemamba.explain(plain[0], scene, labels, groups=2, no_sources=True).data["bands"]
        )
    assert found[0] == found[1] and len(found[0]) == 2
