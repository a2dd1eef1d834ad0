"""The page, in a real browser."""

import base64
import io
import shutil
import threading

import numpy as np
import pyogrio
import pytest
from helpers import read, write_tif
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import qiemamba
from qiemamba.api import label as labelling
from qiemamba.labels.reading import read_labels
from qiemamba.progress import track

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = '<img src=x onerror="document.title=1">'
PATIENCE_MS = 60_000
ON_SCREEN = """async ([row, col]) => {
    const { map } = await import("./viewer.js");
    const box = map.getContainer().getBoundingClientRect();
    const point = map.latLngToContainerPoint([row + 0.5, col + 0.5]);
    return [point.x + box.x, point.y + box.y];
}"""

pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=BROWSER, args=["--disable-quic"])
        context = launched.new_context(viewport={"width": 1000, "height": 700})
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def serve(browser, small):
    """Opens a tab on a file. No script may fail, and nothing may be fetched from elsewhere."""
    servers, problems = [], []

    def serve(path, **options):
        servers.append(qiemamba.label(small.scene, path, browser=False, wait=False, **options))
        tab, ours = browser.new_page(), (servers[-1].url.partition("?")[0], "data:")
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("request", lambda asked: asked.url.startswith(ours) or problems.append(asked.url))
        tab.goto(servers[-1].url)
        tab.wait_for_selector(".leaflet-tile-loaded")
        return tab

    yield serve
    for tab in browser.pages:
        tab.close()
    for server in servers:
        server.close()
    assert not problems


def at(tab, row, col):
    return tab.evaluate(ON_SCREEN, [int(row), int(col)])


def drag(tab, start, end):
    tab.mouse.move(*at(tab, *start))
    tab.mouse.down()
    tab.mouse.move(*at(tab, *end))
    tab.mouse.up()


def name_classes(tab, *names):
    for name in names:
        tab.fill("#new-class", name)
        tab.keyboard.press("Enter")
    expect(tab.locator("#classes .chosen .name")).to_have_text(names[-1])
    tab.keyboard.press("Escape")


def counts(tab, *pixels):
    expect(tab.locator("#classes small")).to_have_text([str(count) for count in pixels])


def answer(tab, kinds, title):
    expect(tab.locator("#stop-title")).to_contain_text(title)
    stop = tab.evaluate("async () => (await import('./walk.js')).stop")
    tab.keyboard.press(str(kinds[stop["row"], stop["col"]]))
    return stop["row"], stop["col"]


def test_from_an_empty_file_to_a_trained_run(serve, browser, small, tmp_path):
    (tmp_path / "short.toml").write_text("max_steps = 40")
    tab = serve(tmp_path / "l.gpkg", config=tmp_path / "short.toml")
    assert "token" not in tab.url
    looks = ["True colour", "False colour", "Components", "Height"]
    expect(tab.locator("#looks button")).to_have_text(looks)
    expect(tab.locator("#train")).to_be_disabled()
    name_classes(tab, "grass", HOSTILE, "road")
    first, second, third = (np.argwhere(small.kinds == kind)[0] + 3 for kind in (1, 2, 3))

    tab.keyboard.press("1")
    tab.mouse.click(*at(tab, *first))
    tab.keyboard.type("2b")
    drag(tab, second, np.add(second, (0, 4)))
    tab.keyboard.type("3p")
    for corner in ((0, 0), (0, 5), (4, 5), (4, 0), (0, 0)):
        x, y = at(tab, *third + corner)
        tab.mouse.click(x - 3, y - 3)
    counts(tab, 1, 21, 20)
    tab.keyboard.type("e[")
    drag(tab, third, third)
    counts(tab, 1, 21, 19)
    tab.keyboard.press("Control+z")
    counts(tab, 1, 21, 20)
    with tab.expect_response(lambda response: "api/paint" in response.url):
        tab.keyboard.type("1g]]]]]")
        tab.mouse.click(*at(tab, *first))
    expect(tab.locator("#classes small").first).not_to_have_text("1")
    expect(tab.locator("#spectrum path")).to_have_count(5)  # the axes, three classes, the cursor

    expect(tab.locator("#draft-note")).to_be_empty()
    encoded = tab.get_attribute("img.draft", "src").partition(",")[2]
    draft = np.array(Image.open(io.BytesIO(base64.b64decode(encoded))))
    colours = np.array(
        [list(bytes.fromhex(e.input_value()[1:])) for e in tab.locator("#classes input").all()]
    )
    assert (draft[..., :3] == colours[small.kinds - 1]).all(axis=-1).mean() > 0.85
    tab.keyboard.press("d")
    expect(tab.locator("#ramps")).to_contain_text("In doubt")

    assert not read_labels(tmp_path / "l.gpkg", small.scene.tiles).suggested
    tab.keyboard.type("cn")
    for number in (1, 2, 3):
        answer(tab, small.kinds, f"Suggestion {number}:")
    expect(tab.locator("#stop-title")).to_contain_text("Suggestion 4:")
    labels = read_labels(tmp_path / "l.gpkg", small.scene.tiles)
    names = np.array(["", "grass", HOSTILE, "road"])
    assert labels.suggested
    assert (
        np.array(labels.classes.names)[labels.target] == names[small.kinds[labels.row, labels.col]]
    ).all()

    tab.click("#train")
    with browser.expect_page() as opened:
        tab.click("text=Open the report")
    expect(opened.value.locator("body")).to_contain_text("qiemamba sample")
    expect(tab.locator("[data-overlay=mapped]")).to_have_attribute("aria-pressed", "true")
    run = tmp_path / "l-runs/run-1"
    classes = qiemamba.load(run).classes
    mapped = np.array(classes.names)[classes.positions(read(run / "map.tif"))]
    assert (mapped == names[small.kinds]).mean() > 0.8
    assert tab.title() == "l.gpkg · qiemamba" and not tab.locator("aside img, #stop img").count()


def test_a_reload_a_second_tab_and_a_cancelled_run_lose_nothing(
    serve, browser, tmp_path, monkeypatch
):
    def endless(*_):
        for _ in track(range(10**6), "Training"):
            threading.Event().wait(0.01)

    monkeypatch.setattr(labelling, "_train_and_map", endless)
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak", "ash")
    tab.mouse.click(*at(tab, 20, 20))
    other = browser.new_page()
    other.goto(tab.url)
    counts(other, 0, 1)
    other.mouse.click(*at(other, 30, 30))
    counts(tab, 1, 1)
    other.dblclick("#classes .name >> text=oak")
    other.keyboard.type("elm\n")
    expect(tab.locator("#classes .name")).to_have_text(["elm", "ash"])
    other.close()

    tab.click("#train")
    tab.reload()
    expect(tab.locator("#outcome")).to_have_text("Training…")
    tab.click("#cancel")
    expect(tab.locator("#outcome")).to_contain_text("cancelled")
    counts(tab, 1, 1)


def test_a_sample_is_a_blind_walk_that_evaluate_then_takes(serve, small, tmp_path):
    map_file = write_tif(tmp_path / "map.tif", small.kinds.astype("uint8"))
    qiemamba.sample(map_file, 6, tmp_path / "points.gpkg")
    columns = list(pyogrio.read_info(tmp_path / "points.gpkg")["fields"])
    tab = serve(tmp_path / "points.gpkg")
    expect(tab.locator("#classes .name")).to_have_text(["1", "2", "3"])
    for hidden in ("#overlays", "#tools", "#train"):
        expect(tab.locator(hidden)).to_be_hidden()
    answer(tab, small.kinds % 3 + 1, "Point 1 of 6")
    expect(tab.locator("#stop-title")).to_contain_text("Point 2 of 6")
    tab.keyboard.press("Control+z")
    for number in range(1, 7):
        answer(tab, small.kinds, f"Point {number} of 6")
    expect(tab.locator("#progress")).to_have_text("6 of 6 points have a class.")
    for name in ("draft?row=0&col=0&rows=9&cols=9", "spectra"):
        assert "blind" in tab.evaluate("async (n) => (await fetch(`api/${n}`)).text()", name)
    assert not tab.locator("img.draft").count()
    assert list(pyogrio.read_info(tmp_path / "points.gpkg")["fields"]) == columns
    result = qiemamba.evaluate(map_file, tmp_path / "points.gpkg")
    assert result["overall_accuracy"] == pytest.approx(1) and result["estimates"]
