"""Both reports as a reader meets them: their words, on paper and on a phone."""

import base64
import csv
import io
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from helpers import X, Y, box, write_tif, write_vector
from PIL import Image, ImageColor

from qiemamba import Scene, evaluate, sample, train
from qiemamba.assessment.metrics import Metrics
from qiemamba.labels.classes import Classes
from qiemamba.report.tables import Confusion, class_scores

NAMES = [f"Amelanchier laevis Wiegand, variety {n}" for n in range(1, 21)]
TITLE, AUTHOR = "Oak & <b>ash</b>", "<script>A. Ranger</script>"
JARGON = r"\b(kappa|leakage|F1|OA|AA|blocks?|loss|committee|teachers|precision|recall|sets)\b|`"
BOTH = pytest.mark.parametrize("report", ["run", "client"])
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="no poppler-utils")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The report of a sample, on a map with 20 long names and 60 zones."""
    folder = tmp_path_factory.mktemp("client")
    mapped = (1 + np.indices((120, 120))[1] // 6).astype("uint8")
    truth = np.where(np.random.default_rng(0).random(mapped.shape) < 0.2, 1, mapped)
    with rasterio.open(path := write_tif(folder / "final_v3.tif", mapped, nodata=0), "r+") as file:
        file.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(NAMES, 1)})
    shapes = [box(row, col, 12, 20) for row in range(0, 120, 12) for col in range(0, 120, 20)]
    zones = write_vector(folder / "z.gpkg", shapes, name=[f"Compartment {n}" for n in range(60)])
    points = sample(path, 700)
    answers = truth[(Y - points.y).astype(int), (points.x - X).astype(int)]
    columns = {"class": answers, "design": points.design}
    filled = write_vector(folder / "p.gpkg", shapely.points(points.x, points.y), **columns)
    page = folder / "page.html"
    result = evaluate(path, filled, zones=zones, report=page, title=TITLE, author=AUTHOR)
    return SimpleNamespace(map=path, page=page, result=result)


@pytest.fixture(scope="module")
def pages(world, client):
    return {"run": (world.run / "report.html").as_uri(), "client": client.page.as_uri()}


def poppler(program, *arguments, pdf):
    return subprocess.run([program, *arguments], input=pdf, capture_output=True, check=True).stdout


def printed_pages(pdf):
    return poppler("pdftotext", "-layout", "-", "-", pdf=pdf).decode().split("\f")[:-1]


@BOTH
def test_figures_are_explained_in_one_vocabulary(tab, pages, report):
    tab.goto(pages[report])
    text = "\n".join(tab.locator("h1, h2, p, li, th, figcaption, .scores").all_inner_texts())
    assert not re.findall(JARGON, text, re.IGNORECASE)
    assert tab.locator(".rows").first.locator("th").all_inner_texts()[-2:] == [
        "Right where mapped",
        "Found",
    ]
    assert "Right where mapped is how much" in text and "A 95% interval allows for" in text
    why = {"run": "both labelled and tested", "client": "differ from shares of these counts"}
    assert why[report] in text


def test_a_handful_of_pixels_is_counted_and_not_given_as_a_percentage():
    matrix = np.array([[6, 0, 0], [0, 90, 10], [0, 0, 0]])
    rows = class_scores(Metrics.of_matrix(matrix, Classes.from_names(["Ash", "Elm", "Oak"])))
    assert rows[1:] == [
        ["6", "6 of 6", "6 of 6"],
        ["100", "100%", "90%"],
        ["0", *["not tested"] * 2],
    ]


def test_a_samples_mistakes_are_ranked_by_area_and_not_by_points():
    counts, areas = np.array([[9, 8], [1, 9]]), np.array([[9, 1.0], [3, 9]])
    mistakes = Confusion(counts, Classes.from_names(["Ash", "Elm"]), areas).largest_mistakes()
    assert mistakes == [("Elm", "Ash", "75%"), ("Ash", "Elm", "25%")]


@needs_poppler
@BOTH
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_report_prints_whole_with_its_colours(tab, pages, report, paper):
    tab.goto(pages[report])
    pdf = tab.pdf(format=paper)  # without backgrounds, as browsers print by default
    sheets = printed_pages(pdf)
    text = re.sub(r"\s+", " ", " ".join(sheets))
    assert not re.search("Zoom in|Opacity|as a spreadsheet|slide it", text)
    cells = tab.locator(".rows").first.locator("td:last-child").all_inner_texts()
    assert all(cell in text for cell in cells)

    first = Image.open(io.BytesIO(poppler("pdftoppm", "-l", "1", "-r", "50", "-png", "-", pdf=pdf)))
    pixels = np.array(first.convert("RGB")).astype(int)
    is_coloured = np.ptp(pixels, axis=2) > 60
    assert is_coloured.any(axis=1).mean() > 0.3  # the whole height of the map is on page 1

    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 688, "height": 950})  # A4 within its margins
    assert tab.evaluate("document.documentElement.scrollWidth") == 688


@needs_poppler
@BOTH
def test_legends_print_in_colour(tab, pages, report):
    tab.goto(pages[report])
    colours = tab.eval_on_selector_all(".rows .key i", "keys => keys.map(k => k.style.background)")
    tab.add_style_tag(
        content="img, svg, h1, ul, .scores, .paper, .map { display: none !important }"
    )
    picture = poppler("pdftoppm", "-l", "1", "-r", "72", "-png", "-", pdf=tab.pdf())
    pixels = np.array(Image.open(io.BytesIO(picture)).convert("RGB")).astype(int)
    for colour in colours[:3]:
        assert (np.abs(pixels - ImageColor.getrgb(colour)).max(axis=2) <= 2).any()


@needs_poppler
def test_zones_have_a_row_each_and_their_header_on_every_page(tab, pages):
    tab.goto(pages["client"])
    sheets = [
        sheet
        for sheet in printed_pages(tab.pdf(format="A4"))
        if re.search(r"(?m)^ *Compartment \d+  ", sheet)
    ]
    assert len(sheets) > 1 and all(re.search(r"(?m)^ *Zone\b", sheet) for sheet in sheets)
    zones = tab.locator(".rows").nth(1)
    assert zones.locator("th").all_inner_texts() == ["Zone", "Mapped area", "Points", "Accuracy"]
    assert zones.locator("tbody tr").count() == 60


@BOTH
def test_nothing_is_clipped_on_a_phone(tab, pages, report):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(pages[report])
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert 300 < max(tab.eval_on_selector_all(".rows td, .scores b", edges)) <= 390


def test_the_wheel_scrolls_the_page_over_the_map_and_zooms_with_control(tab, pages):
    tab.goto(pages["run"])
    tab.hover("#view")
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    tab.wait_for_selector("#view.zoomed")
    tab.keyboard.up("Control")
    before = tab.evaluate("scrollY")
    tab.mouse.wheel(0, 200)
    tab.wait_for_function(f"scrollY > {before}")


def test_the_title_and_author_are_the_users_text_and_never_the_files_name(
    tab, pages, client, tmp_path
):
    tab.goto(pages["client"])
    assert tab.title() == tab.inner_text("h1") == TITLE and AUTHOR in tab.inner_text("h1 + p")
    evaluate(client.map, report=tmp_path / "page.html")
    assert "<h1>Map report</h1>" in (tmp_path / "page.html").read_text("utf-8")


def test_the_spreadsheets_hold_the_figures_to_quote(client):
    links = re.findall('data:text/csv;base64,([^"]*)', client.page.read_text("utf-8"))
    texts = (base64.b64decode(link).decode("utf-8-sig") for link in links)
    areas, zones = (list(csv.DictReader(io.StringIO(text))) for text in texts)
    found = client.result.estimates["per_class"][0]
    quoted = [float(areas[0][f"estimated_hectares{end}"]) for end in ("", "_low", "_high")]
    assert quoted == [found["area"]["estimate"], *found["intervals"]["area"]]
    scores = [float(row["accuracy"]) if row["accuracy"] else None for row in zones]
    assert scores == [zone["overall_accuracy"] for zone in client.result.zones]
    assert None in scores and any(scores)


def test_the_runs_report_counts_its_doubtful_labels(world):
    counts = world.classifier.metrics["doubtful"]
    said = f"<b>{counts['worth_checking']}</b> of the {counts['labels']} labels"
    assert said in (world.run / "report.html").read_text("utf-8")


def test_an_unscored_run_from_arrays_is_repeated_in_python(world):
    page = train(Scene.open(world.cube), world.truth, split="none", max_steps=1).report()
    words = page[: page.index("<script>")]
    assert "qiemamba.train(scene, labels, config=" in words
    assert "--hsi" not in words and "`" not in words
