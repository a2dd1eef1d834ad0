"""The page, in a real browser: Chromium, or the Firefox that QIEMAMBA_TEST_FIREFOX names.

Playwright must be no newer than that Firefox: 1.58 drives Firefox 153, and 1.66 does not.
"""

import base64
import io
import os
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
from affine import Affine
from helpers import TRANSFORM, X, Y, box, read, write_tif, write_vector
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import qiemamba
from qiemamba.api import label as labelling
from qiemamba.assessment.verdict import verdict
from qiemamba.errors import InputError
from qiemamba.labeller import geopackage, routes
from qiemamba.labeller.draft import Drafter
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labels.reading import read_labels
from qiemamba.progress import track

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FIREFOX = os.environ.get("QIEMAMBA_TEST_FIREFOX")
HOSTILE = '<img src=x onerror="document.title=1">'
PATIENCE_MS = 60_000
SIZE = {"width": 1024, "height": 700}
ON_SCREEN = """async ([row, col]) => {
    const { map } = await import("/viewer.js");
    const box = map.getContainer().getBoundingClientRect();
    const point = map.latLngToContainerPoint([row + 0.5, col + 0.5]);
    return [point.x + box.x, point.y + box.y];
}"""
TWO_HASTY_PRESSES = """(key) => {
    const press = () => new KeyboardEvent("keydown", { key, bubbles: true });
    for (const event of [press(), press()]) document.body.dispatchEvent(event);
}"""
SETTLE = """async () => {
    const [walk, store] = [await import("/walk.js"), await import("/store.js")];
    await new Promise((resolve) => walk.inTurn(resolve)());
    await store.saved();
    await store.refresh();
}"""

pytestmark = pytest.mark.skipif(not (CHROMIUM or FIREFOX), reason="no Chromium")
double_clicks = pytest.mark.skipif(
    bool(FIREFOX), reason="Playwright sends Firefox two single clicks"
)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        if FIREFOX:
            launched = playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        else:
            launched = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        context = launched.new_context(viewport=SIZE)
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture(scope="module")
def one_tab(browser):
    """No script may fail in it, and nothing may be fetched from elsewhere."""
    tab, problems, ours = browser.new_page(), [], ("http://127.0.0.1:", "data:", "about:")
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("request", lambda asked: asked.url.startswith(ours) or problems.append(asked.url))
    return tab, problems


@pytest.fixture
def servers():
    started = []
    yield started
    for server in started:
        server.close()


@pytest.fixture
def serve(one_tab, servers, small, monkeypatch):
    """Opens the tab on a file. The draft is slow, so it is drawn only where it is asked for."""
    tab, problems = one_tab

    def serve(path, scene=small.scene, draft=False, **options):
        if not draft:
            monkeypatch.setattr(Drafter, "draw", lambda *_: None)
        servers.append(qiemamba.label(scene, path, browser=False, wait=False, **options))
        tab.goto(servers[-1].url)
        tab.wait_for_selector(".leaflet-tile-loaded")
        expect(tab.locator("#saved")).to_contain_text("Saved")
        return tab

    yield serve
    tab.goto("about:blank")
    tab.set_viewport_size(SIZE)
    # Firefox reports that the page refused the style which Playwright adds for a screenshot.
    found, problems[:] = [own for own in problems if "style-src-elem" not in str(own)], []
    assert not found


@pytest.fixture
def crowns(tmp_path):
    """A survey. The third crown lies on the second."""
    shapes = [box(10, 20, 8, 8), box(10, 28, 8, 8), box(14, 32, 6, 6)]
    columns = {
        "taxon": ["oak", "ash", "oak"],
        "tag": ["T1", HOSTILE, "T3"],
        "dbh": [2**60 + 1, 2, 3],
    }
    return write_vector(tmp_path / "crowns.gpkg", shapes, layer="l", **columns)


@pytest.fixture
def suggesting(serve, tmp_path, monkeypatch):
    """A tab at the first of some known suggestions, with two classes."""
    places = [(20, col) for col in range(10, 50, 4)]
    monkeypatch.setattr(Drafter, "suggest", lambda *_: places)
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak", "ash")
    tab.keyboard.press("n")
    asks(tab, "Suggestion 1:")
    return tab


@pytest.fixture
def sampled(small, tmp_path):
    map_file = write_tif(tmp_path / "map.tif", small.kinds.astype("uint8"))
    drawn = qiemamba.sample(map_file, 6, tmp_path / "l.gpkg")
    rows, cols = (Y - drawn.y).astype(int), (drawn.x - X).astype(int)
    return SimpleNamespace(map=map_file, path=tmp_path / "l.gpkg", rows=rows, cols=cols)


def rows_of(path, columns="*"):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"SELECT {columns} FROM l").fetchall()


def settle(tab):
    """Wait until the page has done all that it was asked to."""
    tab.evaluate(SETTLE)


def asks(tab, title):
    expect(tab.locator("#stop")).to_be_visible()
    expect(tab.locator("#stop-title")).to_contain_text(title)


def look_at(tab, row, col, zoom):
    script = """async ([row, col, zoom]) =>
        void (await import("/viewer.js")).map.setView([row, col], zoom, { animate: false })"""
    tab.evaluate(script, [row, col, zoom])


def act_on_class(tab, name, action):
    row = tab.locator(f"#classes li[data-name='{name}']")
    row.hover()
    row.get_by_text(action).click()


def second_click(tab):
    """The second half of a double click, which is made once the page has followed the first."""
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)
    settle(tab)


def is_in_sight(locator):
    """Whether a click at its middle, with no scrolling, would reach it."""
    return locator.evaluate("""(own) => {
        const { x, y, width, height } = own.getBoundingClientRect();
        return own.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def tile_colours(tab, layer):
    """Those of the first picture of a layer."""
    script = """(picture) => {
        const canvas = new OffscreenCanvas(256, 256).getContext("2d");
        canvas.drawImage(picture, 0, 0);
        return [...new Set(new Uint32Array(canvas.getImageData(0, 0, 256, 256).data.buffer))];
    }"""
    found = tab.locator(f".{layer} .leaflet-tile-loaded").first.evaluate(script)
    return {"#" + value.to_bytes(4, "little")[:3].hex() for value in found if value}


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
    asks(tab, title)
    stop = tab.evaluate("async () => (await import('/walk.js')).stop")
    tab.keyboard.press(str(kinds[stop["row"], stop["col"]]))


def test_from_an_empty_file_to_a_trained_run(serve, browser, small, tmp_path):
    (tmp_path / "short.toml").write_text("max_steps = 40")
    tab = serve(tmp_path / "l.gpkg", draft=True, config=tmp_path / "short.toml")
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
    with opened.value as report:
        expect(report.locator("body")).to_contain_text("qiemamba sample")
    expect(tab.locator("[data-overlay=mapped]")).to_have_attribute("aria-pressed", "true")
    run = tmp_path / "l-runs/run-1"
    trained = qiemamba.load(run)
    classes, lines = trained.classes, verdict(trained.metrics)
    assert len(lines) > 2 and tab.locator("#outcome p").all_inner_texts()[:-2] == [
        line.replace("`", "") for line in lines
    ]
    mapped = np.array(classes.names)[classes.positions(read(run / "map.tif"))]
    assert (mapped == names[small.kinds]).mean() > 0.8
    assert tab.evaluate("async () => (await import('/store.js')).state.has_doubts")
    assert tab.title() == "l.gpkg · qiemamba" and not tab.locator("aside img, #stop img").count()


def test_a_reload_and_a_second_tab_lose_nothing(serve, browser, tmp_path):
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak", "ash")
    tab.mouse.click(*at(tab, 20, 20))
    other = browser.new_page()
    other.goto(tab.url)
    counts(other, 0, 1)
    other.mouse.click(*at(other, 30, 30))
    counts(other, 1, 1)
    other.close()
    counts(tab, 1, 1)
    tab.reload()
    tab.click("#undo")
    counts(tab, 0, 1)


# Surveyed features


def test_a_crown_gets_another_class_or_none_and_keeps_all_else(serve, crowns):
    before = rows_of(crowns)
    tab = serve(crowns, label_field="taxon")
    tab.mouse.click(*at(tab, 12, 22))
    expect(tab.locator("#columns dd")).to_have_text(["1", "oak", "T1", str(2**60 + 1)])
    tab.keyboard.press("1")
    expect(tab.locator("#feature-class")).to_have_value("ash")
    assert rows_of(crowns) == [(*before[0][:2], "ash", *before[0][3:]), *before[1:]]

    tab.mouse.click(*at(tab, 15, 34))
    expect(tab.locator("#columns")).to_contain_text("T3")
    tab.click("text=1 of 2 here")
    expect(tab.locator("#columns")).to_contain_text(HOSTILE)
    tab.click("#clear-feature")
    expect(tab.locator("#feature-class")).to_have_value("")
    assert rows_of(crowns)[1] == (*before[1][:2], None, *before[1][3:])
    tab.select_option("#feature-class", "oak")
    expect(tab.locator("#columns dd").nth(1)).to_have_text("oak")

    for _ in range(3):
        tab.keyboard.press("Control+z")
    expect(tab.locator("#columns dd")).to_have_text(["1", "oak", "T1", str(2**60 + 1)])
    assert rows_of(crowns) == before and not tab.locator("#feature img").count()


def test_a_column_that_repeats_the_class_is_changed_only_when_that_is_asked_for(serve, tmp_path):
    shapes = [box(10, 10 * col, 8, 8) for col in range(6)]
    columns = {"code": ["QU", "FR"] * 3, "latin": ["Quercus", "Fraxinus"] * 3, "site": ["A"] * 6}
    path = write_vector(tmp_path / "l.gpkg", shapes, layer="l", **columns)
    tab = serve(path, label_field="code")
    tab.mouse.click(*at(tab, 12, 44))
    expect(tab.locator("#feature")).to_be_visible()
    expect(tab.locator("#mismatch")).to_be_hidden()
    tab.keyboard.press("1")
    expect(tab.locator("#mismatch span")).to_have_text("Other FR features have latin “Fraxinus”.")
    assert rows_of(path, "code, latin")[4] == ("FR", "Quercus")
    tab.click("#match-columns")
    expect(tab.locator("#mismatch")).to_be_hidden()
    assert rows_of(path, "code, latin, site")[4] == ("FR", "Fraxinus", "A")


def test_no_drawing_tool_changes_a_crown_until_that_is_asked_for(serve, crowns):
    own = "fid, geom, taxon, tag, dbh"
    before = rows_of(crowns, own)
    tab = serve(crowns, label_field="taxon")
    tab.keyboard.type("1b")
    drag(tab, (6, 23), (21, 23))
    expect(tab.locator("#message")).to_contain_text("Left 1 feature untouched")
    tab.keyboard.press("p")
    for corner in ((8, 18), (8, 40), (22, 40), (22, 18)):
        tab.mouse.click(*at(tab, *corner))
    tab.keyboard.type("\nc")
    tab.mouse.click(*at(tab, 12, 22))
    tab.keyboard.press("g")
    tab.mouse.click(*at(tab, 13, 25))
    tab.keyboard.press("e")
    tab.check("#every-class")
    drag(tab, (12, 16), (12, 42))
    settle(tab)
    assert rows_of(crowns, own)[:3] == before
    assert {row[2:] for row in rows_of(crowns, own)[3:]} == {("ash", None, None)}

    tab.check("#cut-any")
    drag(tab, (12, 22), (12, 22))
    settle(tab)
    assert geopackage.decoded(rows_of(crowns, "geom")[0][0]).area == 64 - 9


def test_the_eraser_takes_only_the_chosen_class_and_repainting_adds_no_overlap(serve, tmp_path):
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak", "ash")
    tab.keyboard.type("b[")
    for key, row, last in (("1", 20, 14), ("1", 20, 19), ("2", 21, 19)):
        tab.keyboard.press(key)
        drag(tab, (row, 10), (row, last))
    counts(tab, 10, 10)
    assert [geopackage.decoded(row[0]).area for row in rows_of(tmp_path / "l.gpkg", "geom")] == [
        5,
        5,
        10,
    ]
    tab.keyboard.press("e")
    drag(tab, (18, 12), (23, 12))
    counts(tab, 10, 9)
    drag(tab, (18, 12), (23, 12))
    expect(tab.locator("#message")).to_contain_text("There is no ash there")


def test_a_tool_that_is_taken_while_the_page_opens_stays_in_hand(serve, crowns):
    tab, held = serve(crowns, label_field="taxon"), []
    address = tab.url
    tab.goto("about:blank")
    tab.route("**/api/state*", lambda route: held.append(route))
    tab.goto(address)
    while not held:
        tab.wait_for_timeout(10)
    tab.evaluate("async () => void (await import('/store.js')).refresh()")  # as the overlays do
    held[0].continue_()
    expect(tab.locator("#saved")).to_contain_text("Saved")
    tab.keyboard.type("c")
    tab.unroute("**/api/state*")
    settle(tab)
    expect(tab.locator("#hint")).to_contain_text("Click a pixel to label it")


def test_classes_merge_and_are_deleted_with_undo(serve, crowns):
    own = "fid, geom, taxon, tag"
    before = rows_of(crowns, own)
    tab = serve(crowns, label_field="taxon")
    tab.keyboard.type("2c")
    tab.mouse.click(*at(tab, 30, 30))
    act_on_class(tab, "oak", "Merge or delete")
    tab.click("#delete")
    counts(tab, 64)
    assert rows_of(crowns, "taxon, tag") == [(None, "T1"), ("ash", HOSTILE), (None, "T3")]
    tab.keyboard.press("Control+z")
    act_on_class(tab, "oak", "Rename")
    tab.keyboard.type("ash\n")
    tab.click("#merge")
    counts(tab, 64 + 64 + 36 - 16 + 1)
    assert rows_of(crowns, "taxon") == [("ash",)] * 4
    for _ in range(2):
        tab.keyboard.press("Control+z")
    expect(tab.locator("#undo")).to_be_disabled()
    assert rows_of(crowns, own) == before


def test_a_code_keeps_its_zeros(serve, tmp_path):
    shapes = [box(10, 20, 8, 8), box(10, 40, 8, 8)]
    tab = serve(write_vector(tmp_path / "l.gpkg", shapes, layer="l", code=["007", "010"]))
    name_classes(tab, "042")
    expect(tab.locator("#classes .name")).to_have_text(["007", "010", "042"])
    tab.mouse.click(*at(tab, 12, 44))
    expect(tab.locator("#feature")).to_be_visible()
    tab.keyboard.type("1c3")
    tab.mouse.click(*at(tab, 30, 30))
    counts(tab, 128, 0, 1)
    assert rows_of(tmp_path / "l.gpkg", "code") == [("007",), ("007",), ("042",)]


def test_a_layer_of_curves_with_measures_opens_and_is_drawn_in(serve, crowns):
    with closing(sqlite3.connect(crowns)) as connection, connection:
        connection.execute(
            "UPDATE gpkg_geometry_columns SET m = 1, geometry_type_name = 'MULTISURFACE'"
        )
    tab = serve(crowns, label_field="taxon")
    tab.keyboard.press("c")
    tab.mouse.click(*at(tab, 30, 30))
    settle(tab)
    assert geopackage.decoded(rows_of(crowns, "geom")[3][0]).has_m


# Other tabs and programs


def test_a_tab_left_from_an_earlier_page_edits_nothing(serve, servers, browser, small, tmp_path):
    tab = serve(tmp_path / "old.gpkg")
    name_classes(tab, "oak")
    LabelFile(tmp_path / "l.gpkg", small.scene.tiles).add_class("oak")
    servers[0].close()
    options = {"port": servers[0].port, "browser": False, "wait": False}
    servers.append(qiemamba.label(small.scene, tmp_path / "l.gpkg", **options))
    with browser.new_page() as other:
        other.goto(servers[1].url)
        counts(other, 0)
    tab.mouse.click(*at(tab, 20, 20))
    settle(tab)
    expect(tab.locator("#saved")).to_contain_text("This tab is left from an earlier")
    assert rows_of(tmp_path / "l.gpkg") == []


def test_undo_leaves_the_classes_that_another_program_has_set(serve, small, tmp_path):
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak", "ash")
    other = LabelFile(tmp_path / "l.gpkg", small.scene.tiles)
    other.add_class("elm")
    other.restyle_class("oak", colour="#010203")
    tab.keyboard.press("Control+z")
    expect(tab.locator("#classes .name")).to_have_text(["oak", "elm"])
    tab.keyboard.press("Control+z")
    expect(tab.locator("#message")).to_contain_text("Another program has changed that class")
    assert other.contents.legend["oak"] == "#010203"


def test_a_rename_box_outlives_a_redraw_and_leaving_it_paints_nothing(serve, small, tmp_path):
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak")
    act_on_class(tab, "oak", "Rename")
    tab.keyboard.type("red ")
    LabelFile(tmp_path / "l.gpkg", small.scene.tiles).add_class("elm")
    settle(tab)
    tab.keyboard.type("maple")
    tab.mouse.click(*at(tab, 20, 20))
    expect(tab.locator("#classes .name")).to_have_text(["red maple", "elm"])
    tab.mouse.click(*at(tab, 30, 30))
    counts(tab, 1, 0)
    assert len(rows_of(tmp_path / "l.gpkg")) == 1


# Drawing and looking


@double_clicks
def test_near_corners_and_undo_leave_a_polygon_unfinished(serve, tmp_path):
    tab = serve(tmp_path / "l.gpkg")
    name_classes(tab, "oak")
    tab.mouse.click(*at(tab, 40, 40))
    tab.keyboard.press("p")
    corners = [np.add(at(tab, *own), 3) for own in ((9, 9), (9, 19), (19, 19), (19, 9))]
    for x, y in (*corners[:3], np.add(corners[2], (6, 0)), at(tab, 30, 30)):
        tab.mouse.click(x, y)
    for _ in range(2):
        tab.keyboard.press("Control+z")
    settle(tab)
    counts(tab, 1)
    tab.mouse.dblclick(*corners[3])
    counts(tab, 101)


def test_each_look_shows_when_zoomed_out_and_failed_pictures_come_back(
    serve, small, tmp_path, monkeypatch
):
    large = write_tif(tmp_path / "large.tif", np.tile(small.cube[:4], (1, 14, 12)))
    tab = serve(tmp_path / "l.gpkg", qiemamba.Scene.open(large))
    tab.keyboard.press("Escape")
    look_at(tab, 300, 300, -1.25)
    failures, picture = [InputError("The disk is away.")], routes._picture

    def failing_once(content):
        if failures:
            raise failures.pop()
        return picture(content)

    settle(tab)
    expect(tab.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
    monkeypatch.setattr(routes, "_picture", failing_once)
    tab.keyboard.press("v")
    expect(tab.locator(".leaflet-tile-loaded[src*='look=1&level=1&']")).to_have_count(4)
    assert not failures


def test_labels_are_fetched_for_each_new_view(serve, crowns):
    tab = serve(crowns, label_field="taxon")
    with tab.expect_response(
        lambda response: "api/shapes" in response.url and "row=-" not in response.url
    ) as fetched:
        look_at(tab, 14, 23, 6)
    assert [shape["key"] for shape in fetched.value.json()] == [1, 2]


def test_plots_have_names_and_plots_and_features_are_found(serve, small, crowns, tmp_path):
    for number in (1, 2, 10):
        place = Affine.translation(9000.5 * (number - 1), 0) @ TRANSFORM
        write_tif(tmp_path / f"plots/plot_{number}.tif", small.cube[:4], place)
    tab = serve(crowns, qiemamba.Scene.open(tmp_path / "plots"), label_field="taxon")
    expect(tab.locator(".plot")).to_have_text(["plot_1", "plot_2", "plot_10"])
    tab.keyboard.press("/")
    expect(tab.locator("#found span")).to_have_text(["plot_1", "plot_2", "plot_10"])
    tab.keyboard.type("_10\n")
    expect(tab.locator("#found")).to_be_hidden()
    tab.mouse.move(352, 360)
    expect(tab.locator("#readout")).to_contain_text("plot_10")
    tab.keyboard.type("/img\n")
    expect(tab.locator("#columns")).to_contain_text(HOSTILE)
    assert not tab.locator("#found img").count()


def test_blank_ground_is_explained(serve, small, crowns, tmp_path):
    cube = small.cube.copy()
    cube[:, 30:, :10] = -9999
    scene = qiemamba.Scene.open(write_tif(tmp_path / "holed.tif", cube), small.lidar)
    tab = serve(crowns, scene, draft=True, label_field="taxon", min_height=2)
    expect(tab.locator("#ramps")).to_contain_text("Left blank: ground lower than 2 m")
    tab.mouse.move(*at(tab, *np.argwhere(small.kinds == 1)[0] + 6))
    expect(tab.locator("#readout")).to_contain_text("Blank: lower than 2 m")
    tab.mouse.move(*at(tab, 35, 5))
    expect(tab.locator("#readout")).to_contain_text("no data")


def test_a_backdrop_is_shown_sharp_at_a_samples_point(serve, sampled, tmp_path):
    photo = np.zeros((3, 48 * 16, 60 * 16), "uint8")
    photo[0, ::2] = 200
    path = write_tif(tmp_path / "photo.tif", photo, TRANSFORM @ Affine.scale(1 / 16))
    tab = serve(sampled.path, backdrop=path)
    asks(tab, "Point 1 of 6")
    expect(tab.locator("#looks [aria-pressed=true]")).to_have_text("Backdrop")
    expect(tab.locator(".backdrop img:not(.leaflet-tile-loaded[src*='level=-4'])")).to_have_count(0)
    assert tile_colours(tab, "backdrop") == {"#c80000", "#000000"}
    x, y = at(tab, sampled.rows[0], sampled.cols[0])
    picture = np.array(Image.open(io.BytesIO(tab.screenshot())))[round(y), :, :3]
    outline = np.flatnonzero(picture.min(axis=1) > 200) - x
    assert set(np.round(np.abs(outline[np.abs(outline) < 30]) / 8)) == {1}
    tab.keyboard.press("v")
    expect(tab.locator(".backdrop")).to_have_count(0)


def test_a_sample_of_a_change_map_shows_each_point_on_both_dates(serve, small, tmp_path):
    maps = [
        write_tif(tmp_path / f"{top}.tif", small.kinds.clip(max=top).astype("uint8"))
        for top in (2, 3)
    ]
    qiemamba.sample(qiemamba.change(maps[0], after=maps[1]), 4, tmp_path / "points.gpkg")
    earlier = write_tif(tmp_path / "earlier.tif", np.full((3, 48, 60), 90, "uint8"))
    tab = serve(tmp_path / "points.gpkg", backdrop=earlier)
    tab.click("#answers >> text=No change")
    asks(tab, "Point 2 of 4")
    expect(tab.locator("#earlier .backdrop img.leaflet-tile-loaded").first).to_be_visible()
    expect(tab.locator("#map .backdrop")).to_have_count(0)
    points = pyogrio.read_dataframe(tmp_path / "points.gpkg")
    x, y = at(tab, int(Y - points.geometry.y[1]), int(points.geometry.x[1] - X))
    apart = tab.locator("#map").bounding_box()["x"] - tab.locator("#earlier").bounding_box()["x"]
    line = np.array(Image.open(io.BytesIO(tab.screenshot())))[round(y), : round(apart) - 5, :3]
    outline = np.flatnonzero(line.min(axis=1) > 200) - (x - apart)
    assert outline.min() == pytest.approx(-64, abs=3) and outline.max() == pytest.approx(64, abs=3)


# Suggestions


@double_clicks
def test_a_double_click_or_a_hasty_key_answers_no_unseen_suggestion(suggesting, tmp_path):
    suggesting.click("#answers >> text=oak")
    asks(suggesting, "Suggestion 2:")
    second_click(suggesting)
    suggesting.evaluate(TWO_HASTY_PRESSES, "2")
    settle(suggesting)
    asks(suggesting, "Suggestion 3:")
    assert rows_of(tmp_path / "l.gpkg", "class") == [("oak",), ("ash",)]


def test_only_answers_are_suggested_and_labelled_ground_is_not_asked_about(suggesting, tmp_path):
    tab = suggesting
    tab.keyboard.press("b")
    drag(tab, (20, 14), (20, 18))
    tab.keyboard.press("1")  # with the brush in hand
    asks(tab, "Suggestion 2:")
    assert tab.evaluate("async () => (await import('/walk.js')).stop.col") == 22
    tab.click("text=New class…")
    tab.keyboard.type("elm")
    tab.click("#add button")
    asks(tab, "Suggestion 3:")
    assert rows_of(tmp_path / "l.gpkg", "class, suggested") == [
        ("ash", None),
        ("oak", 1),
        ("elm", 1),
    ]


def test_each_undo_returns_to_its_suggestion(suggesting):
    for number in (2, 3, 4):
        suggesting.keyboard.press("1")
        asks(suggesting, f"Suggestion {number}:")
    for number in (3, 2, 1):
        suggesting.keyboard.press("Control+z")
        asks(suggesting, f"Suggestion {number}:")
        counts(suggesting, number - 1, 0)
        expect(suggesting.locator("#answers [aria-pressed=true]")).to_have_count(0)


def test_many_classes_stay_in_sight_in_a_low_window(suggesting):
    tab = suggesting
    tab.set_viewport_size({"width": 1024, "height": 560})
    name_classes(tab, *(f"Long class name {number}" for number in range(3, 15)))
    assert is_in_sight(tab.locator("#classes .chosen"))
    tab.keyboard.press("n")
    asks(tab, "Suggestion 2:")
    assert [is_in_sight(button) for button in tab.locator("#answers button").all()] == [True] * 14
    assert is_in_sight(tab.locator("#train"))
    assert at(tab, 20, 14)[1] + 64 < tab.locator("#stop").bounding_box()["y"]


# Runs


def test_a_finished_run_stays_and_says_when_it_is_stale(serve, servers, small, crowns, monkeypatch):
    lines, hold = ["Most are right.", "But.", "And.", "Also."], threading.Event()

    def work(*given):
        *_, labels, folder = given
        if folder.name == "run-2":
            write_tif(folder / "model.safetensors", small.kinds.astype("uint8"))
            for _ in range(2):
                for step in track(range(10**6 if hold.is_set() else 1), "Training"):
                    threading.Event().wait(0.01 * bool(step))
                hold.set()
        path = write_tif(folder / "map.tif", (small.kinds % 2 + 1).astype("uint8"))
        return replace(qiemamba.Map.open(path), classes=labels.classes), lines

    monkeypatch.setattr(labelling, "_train_and_map", work)
    tab = serve(crowns, label_field="taxon")
    tab.click("#train")
    expect(tab.locator("#outcome")).to_contain_text("".join(lines))

    tab.click("#train")
    expect(tab.locator("#attempt")).to_contain_text("Training model 2")
    assert tab.get_attribute("#running progress", "value") is None
    expect(tab.locator("#outcome")).to_contain_text(lines[0])
    tab.click("#cancel")
    expect(tab.locator("#attempt")).to_contain_text("run-2 holds its model but no map")

    servers[0].close()
    tab = serve(crowns, label_field="taxon")
    expect(tab.locator("#outcome")).to_contain_text("".join(lines))
    expect(tab.locator("#outcome")).to_contain_text("run-1")
    tab.locator("#classes input").first.fill("#010203")
    expect(tab.locator(".trained .leaflet-tile-loaded[src*='edition=2']")).to_have_count(1)
    assert tile_colours(tab, "trained") == {
        "#010203",
        tab.locator("#classes input").last.input_value(),
    }
    expect(tab.locator("#outcome .stale")).to_have_count(0)
    tab.keyboard.press("c")
    tab.mouse.click(*at(tab, 30, 30))
    expect(tab.locator("#outcome .stale")).to_contain_text("The labels have changed")


@double_clicks
def test_a_double_click_on_train_does_not_cancel(serve, servers, crowns, monkeypatch):
    def endless(*_):
        for _ in track(range(10**6), "Training"):
            threading.Event().wait(0.01)

    monkeypatch.setattr(labelling, "_train_and_map", endless)
    tab = serve(crowns, label_field="taxon")
    tab.click("#train")
    tab.hover("#cancel")
    second_click(tab)
    tab.reload()
    expect(tab.locator("#attempt")).to_contain_text("Training model 1")
    assert not servers[0]._runs.latest.watch.cancelled.is_set()


def test_doubtful_labels_are_kept_or_corrected_one_by_one(serve, doubted):
    own, (first, second, third) = "geom, code, latin", doubted.rows
    before = rows_of(doubted.path, own)
    tab = serve(doubted.path, label_field="code", doubtful=doubted.run)
    expect(tab.locator("#review-progress")).to_contain_text("doubts 3 labels")
    tab.keyboard.press("r")
    expect(tab.locator("#doubt-text")).to_have_text("Labelled FR, but looks like QU.")
    expect(tab.locator("#spectrum .cursor")).to_have_count(1)
    expect(tab.locator(".tag").first).to_have_text(re.compile("QU|FR"))
    tab.evaluate(TWO_HASTY_PRESSES, "k")
    expect(tab.locator("#doubt-title")).to_have_text("Doubt 2 of 3")
    settle(tab)
    assert rows_of(doubted.path, own) == before
    assert np.flatnonzero(np.ravel(rows_of(doubted.path, "doubted"))).tolist() == [first]

    tab.click("#skip-doubt")
    expect(tab.locator("#doubt-title")).to_have_text("Doubt 3 of 3")
    tab.keyboard.press("x")
    tab.click("#match-columns")
    expect(tab.locator("#message")).to_contain_text("Press R for those that you skipped")
    tab.keyboard.press("r")
    expect(tab.locator("#doubt-title")).to_have_text("Doubt 2 of 3")
    tab.click("#clear-feature")
    expect(tab.locator("#message")).to_contain_text("All are checked")
    rows = rows_of(doubted.path, "code, latin, doubted")
    assert [rows[at] for at in (first, second, third)] == [
        ("FR", "Fraxinus", "kept"),
        (None, "Quercus", "corrected"),
        ("FR", "Fraxinus", "corrected"),
    ]

    tab.keyboard.press("Control+z")
    expect(tab.locator("#doubt-text")).to_have_text("Labelled QU, but looks like FR.")
    assert rows_of(doubted.path, "code, doubted")[second] == ("QU", None)


# Samples


def test_a_sample_is_a_blind_walk_that_evaluate_then_takes(serve, small, sampled):
    columns = list(pyogrio.read_info(sampled.path)["fields"])
    tab = serve(sampled.path)
    expect(tab.locator("#classes .name")).to_have_text(["1", "2", "3"])
    for hidden in ("#overlays", "#tools", "#train"):
        expect(tab.locator(hidden)).to_be_hidden()
    answer(tab, small.kinds % 3 + 1, "Point 1 of 6")
    asks(tab, "Point 2 of 6")
    tab.keyboard.press("Control+z")
    for number in range(1, 7):
        answer(tab, small.kinds, f"Point {number} of 6")
    expect(tab.locator("#progress")).to_have_text("6 of 6 points have a class.")
    expect(tab.locator("#ending code")).to_be_visible()
    expect(tab.locator("#ending code")).to_contain_text("qiemamba evaluate")
    for name in ("draft?row=0&col=0&rows=9&cols=9", "spectra", "feature?key=1"):
        assert "blind" in tab.evaluate("async (n) => (await fetch(`/api/${n}`)).text()", name)
    assert not tab.locator("img.draft").count()

    tab.dblclick("#classes .name >> nth=0")
    expect(tab.locator(".rename, .action:visible")).to_have_count(0)
    with pytest.raises(InputError, match="matched to its map by name"):
        LabelFile(sampled.path, small.scene.tiles).restyle_class("1", "grass")
    assert list(pyogrio.read_info(sampled.path)["fields"]) == columns
    result = qiemamba.evaluate(sampled.map, sampled.path)
    assert result["overall_accuracy"] == pytest.approx(1) and result["estimates"]


@double_clicks
def test_a_samples_points_are_reached_by_number_or_dot_and_can_be_blanked(serve, sampled):
    tab = serve(sampled.path)
    asks(tab, "Point 1 of 6")
    tab.click("#answers button >> nth=1")
    asks(tab, "Point 2 of 6")
    second_click(tab)
    tab.keyboard.type("/5\n")
    asks(tab, "Point 5 of 6")
    assert rows_of(sampled.path, "class") == [("2",)] + [(None,)] * 5
    look_at(tab, int(sampled.rows[0]), int(sampled.cols[0]), 3)
    tab.mouse.click(*at(tab, sampled.rows[0], sampled.cols[0]))
    asks(tab, "Point 1 of 6")
    tab.click("#unanswer")
    expect(tab.locator("#progress")).to_have_text("0 of 6 points have a class.")
    assert rows_of(sampled.path, "class") == [(None,)] * 6
    tab.keyboard.type("/6\nn")
    expect(tab.locator("#ending-left")).to_be_visible()
    expect(tab.locator("#ending-left")).to_contain_text("Still blank: 1, 2, 3, 4, 5, 6.")
    tab.keyboard.press("n")
    asks(tab, "Point 1 of 6")


def test_points_off_the_imagery_keep_their_numbers_and_are_named(serve, small, sampled, tmp_path):
    edge = int(np.sort(sampled.cols)[3])
    seen, unseen = (np.flatnonzero(own) + 1 for own in (sampled.cols < edge, sampled.cols >= edge))
    scene = qiemamba.Scene.open(write_tif(tmp_path / "west.tif", small.cube[:, :, :edge]))
    tab = serve(sampled.path, scene)
    for number in seen:
        answer(tab, small.kinds, f"Point {number} of 6")
    expect(tab.locator("#ending-title")).to_have_text(f"{len(seen)} of 6 points have a class.")
    expect(tab.locator("#ending-left")).to_contain_text(f"({', '.join(map(str, unseen))})")
