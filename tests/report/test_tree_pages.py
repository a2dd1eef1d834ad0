"""The reports of `trees` and of its check, on paper and on a phone."""

import numpy as np
import pytest
import shapely
from affine import Affine
from crowns.stands import stand
from helpers import TRANSFORM, X, Y, box, write_tif, write_vector

from qiemamba import Scene, evaluate, trees

A4_TEXT_WIDTH = 688  # pixels


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Two plots that lie 5 km apart, with two estimates."""
    folder, wood = tmp_path_factory.mktemp("inventory"), stand()
    row, col, _, height, _ = wood.trees.T
    for east in (0, 5000):
        write_tif(folder / f"chm/{east}.tif", wood.heights, TRANSFORM @ Affine.translation(east, 0))
    plots = [box(0, east, 60, 84) for east in (0, 5000)]
    zones = write_vector(folder / "z.gpkg", plots, name=["Compartment 12a", "Compartment 12b"])
    sizes = {"stemDiameter": 2 * height, "biomass_kg": height**3}
    stems = write_vector(folder / "s.gpkg", shapely.points(X + col, Y - row), **sizes)
    options = {"labels": stems, "estimate": list(sizes), "report": folder / "inventory.html"}
    found = trees(Scene.open(lidar=folder / "chm"), zones=zones, **options)
    evaluate(found, stems, zones=zones, report=folder / "check.html")
    return folder


@pytest.mark.parametrize("name", ["inventory", "check"])
def test_nothing_is_cut_off_on_paper_or_on_a_phone(tab, pages, name):
    tab.goto((pages / f"{name}.html").as_uri())
    for media, width in (("print", A4_TEXT_WIDTH), ("screen", 390)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 900})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_plots_that_lie_far_apart_are_drawn_together_and_named(tab, pages):
    tab.goto((pages / "inventory.html").as_uri())
    assert sorted(tab.locator("svg text").all_text_contents()) == [
        f"Compartment 12{x}" for x in "ab"
    ]
    picture, *outlines = (shape.bounding_box() for shape in tab.locator("svg, svg path").all())
    covered = np.sum([own["width"] * own["height"] for own in outlines])
    assert covered > 0.8 * picture["width"] * picture["height"]
