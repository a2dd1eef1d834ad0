"""Who gets in, what is served, and what a kill leaves."""

import base64
import io
import re
import subprocess
import sys
from http.client import HTTPConnection

import numpy as np
import pytest
import requests
from affine import Affine
from helpers import TRANSFORM, box, read, write_tif, write_vector
from PIL import Image

from qiemamba import QiemambaError, Scene, label, suggest
from qiemamba.formats.columns import read_layer
from qiemamba.labels.reading import read_labels


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.trust_env, self.root = False, url.partition("/?")[0]
        self.first = self.get(url)

    def ask(self, name, **query):
        return self.get(f"{self.root}/api/{name}", params=query)

    def tell(self, name, body):
        return self.post(f"{self.root}/api/{name}", json=body)


@pytest.fixture(scope="module")
def page(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "labels.gpkg"
    with label(small.scene, path, browser=False, wait=False) as page:
        yield page


def status(page, path, method="GET", body=None, **headers):
    """With the path exactly as it is written."""
    connection = HTTPConnection("127.0.0.1", page.port)
    connection.request(
        method, path, body, {name.replace("_", "-"): v for name, v in headers.items()}
    )
    code = connection.getresponse().status
    connection.close()
    return code


def cookie(page):
    return f"qiemamba-{page.port}={page.url.partition('=')[2]}"


def test_everything_needs_the_token_or_its_cookie(page):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", page.url)
    for path in ("/", "/main.js", "/api/state", "/api/report", "/?token=", "/?token=%C3%A9"):
        assert status(page, path) == status(page, path, cookie=f"qiemamba-{page.port}=x") == 403
    assert status(page, "/api/undo", "POST", "{}") == 403
    client = Client(page.url)
    assert "HttpOnly; SameSite=Strict" in client.first.headers["set-cookie"]
    assert "default-src 'none'" in client.first.headers["content-security-policy"]
    assert client.ask("state").json()["classes"] == []


def test_the_address_that_the_browser_is_given_works_once(page):
    path = f"/?token={page._keys.once}"
    assert [status(page, path), status(page, path)] == [200, 403]


def test_another_host_name_or_origin_is_refused_even_with_the_token(page):
    ours = {"cookie": cookie(page)}
    for host in ("other.example", "127.0.0.1.other.example", f"other.example:{page.port}"):
        assert status(page, "/", host=host, **ours) == 403
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{page.port + 1}"):
        assert status(page, "/api/undo", "POST", "{}", origin=origin, **ours) == 403
    assert status(page, "/api/state", sec_fetch_site="same-site", **ours) == 403
    forwarded = {"host": "localhost:9000", "origin": "http://localhost:9000"}
    assert status(page, "/api/undo", "POST", "{}", **forwarded, **ours) == 200


def test_no_path_of_a_request_reaches_the_disk(page):
    for path in (
        "/../gate.py",
        "/%2e%2e/gate.py",
        "/static/main.js",
        "/labels.gpkg",
        "/leaflet.js.map",
    ):
        assert status(page, path, cookie=cookie(page)) == 404


def test_a_large_or_malformed_request_is_refused(page):
    client = Client(page.url)
    assert status(page, "/api/paint", "POST", cookie=cookie(page), content_length=2**20 + 1) == 413
    for body in ("", "[]", '{"tool": "brush", "name": null, "points": [[NaN, 0]]}'):
        assert status(page, "/api/paint", "POST", body, cookie=cookie(page)) == 400
    assert client.ask("tile", level=30, row=0, col=0).status_code == 400
    assert "no such look" in client.ask("tile", look=9, level=0, row=0, col=0).text
    for tool in ("brush", "polygon", "grow"):
        off = {"tool": tool, "name": None, "points": [[-9, -9], [-9, -5], [-5, -5]]}
        assert client.tell("erase", off).status_code == 409
    assert "two classes" in client.tell("train", {}).text


def test_pictures_show_the_same_ground_at_any_zoom_however_it_is_cut(small, tmp_path):
    cube = np.tile(small.cube[:5], (1, 6, 5))
    for name, row, col, part in (("a", 0, 0, cube[:, :, :131]), ("b", 0, 131, cube[:, :, 131:])):
        write_tif(tmp_path / f"tiles/{name}.tif", part, TRANSFORM @ Affine.translation(col, row))
    with label(
        Scene.open(tmp_path / "tiles"), tmp_path / "l.gpkg", browser=False, wait=False
    ) as page:
        client = Client(page.url)

        def picture(level, row, col):
            content = client.ask("tile", level=level, row=row, col=col).content
            return np.array(Image.open(io.BytesIO(content)))

        full = np.vstack([np.hstack([picture(0, row, col) for col in (0, 1)]) for row in (0, 1)])
        assert (full[..., 3] > 0).sum() == 288 * 300 == (full[:288, :300, 3] > 0).sum()
        assert np.corrcoef(full[:288, :300, 0].ravel(), cube[3].ravel())[0, 1] > 0.98
        assert (picture(1, 0, 0) == full[::2, ::2]).all()
        assert (picture(3, 0, 0)[:64, :64] == full[::8, ::8]).all()
        assert client.ask("pixel", row=5, col=140).json()["spectrum"] == cube[:, 5, 140].tolist()


def test_the_points_of_suggest_are_filled_in_place(small, tmp_path):
    found = suggest(small.scene, count=3, out=tmp_path / "next.gpkg")
    with label(small.scene, tmp_path / "next.gpkg", browser=False, wait=False) as page:
        client = Client(page.url)
        first, second, third = client.ask("points").json()
        assert (first["row"], first["col"]) == (found.row[0], found.col[0])
        client.tell("add_class", {"name": "oak"})
        client.tell("fill", {"key": first["key"], "name": "oak"})
        at = [third["row"], third["col"]]
        client.tell("paint", {"tool": "brush", "name": "oak", "points": [at], "suggested": True})
        assert client.ask("points").json() == [second]
    fields = read_layer(tmp_path / "next.gpkg").fields
    assert fields["suggested"].tolist() == [1, 2, 3]
    assert fields["class"].tolist() == ["oak", None, "oak"]


def test_a_coarse_draft_lies_where_the_ground_does_and_leaves_low_ground(
    small, tmp_path, monkeypatch
):
    monkeypatch.setattr("qiemamba.labeller.draft.MOST_PIXELS", 800)
    shapes = [box(*np.argwhere(small.kinds == kind)[0], 12, 12) for kind in (1, 2, 3)]
    path = write_vector(tmp_path / "l.gpkg", shapes, kind=["a", "b", "c"])
    with label(small.scene, path, min_height=2, browser=False, wait=False) as page:
        draft = Client(page.url).ask("draft", row=3, col=-9, rows=99, cols=99).json()
    assert (draft["step"], draft["window"]) == (2, [4, 0, 44, 60])
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(draft["classes"]))))
    assert ((picture[..., 3] > 0) == (small.kinds[4::2, ::2] == 2)).all()


def test_what_cannot_be_edited_is_refused_and_left_alone(small, page, tmp_path):
    (tmp_path / "text.gpkg").write_text("not a database")
    for name in ("a", "b"):
        write_vector(tmp_path / "two.gpkg", [box(0, 0, 1, 1)], layer=name, kind=["oak"])
    cases = {"l.shp": "cannot be edited", "text.gpkg": "cannot be read", "two.gpkg": "Name one"}
    for hint in ("crs=EPSG:4326", "join=field.csv", "ignore=3"):
        cases[f"new.gpkg#{hint}"] = "would have no effect"
    for name, said in cases.items():
        with pytest.raises(QiemambaError, match=said):
            label(small.scene, tmp_path / name, browser=False, wait=False)
    with pytest.raises(QiemambaError, match="Choose another --port"):
        label(small.scene, tmp_path / "new.gpkg", port=page.port, browser=False, wait=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["text.gpkg", "two.gpkg"]
    assert (tmp_path / "text.gpkg").read_text() == "not a database"


def test_the_command_shows_a_first_view_without_torch_and_a_kill_loses_nothing(small, tmp_path):
    path = tmp_path / "l.gpkg"
    without_torch = "import sys; sys.modules['torch'] = None; from qiemamba.cli import main; main()"
    options = ["--hsi", small.hsi, "--lidar", small.lidar, "--labels", path, "--no-browser"]
    line = [sys.executable, "-c", without_torch, "label", *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = Client(server.stdout.readline().strip())
            assert client.ask("scene").ok and client.ask("tile", level=0, row=0, col=0).ok
            client.tell("add_class", {"name": "oak"})
            assert client.tell("paint", {"tool": "brush", "name": "oak", "points": [[4, 5]]}).ok
        finally:
            server.kill()
    labels = read_labels(path, small.scene.tiles)
    assert (labels.row.tolist(), labels.col.tolist()) == ([4], [5])


@pytest.mark.parametrize(("min_height", "all_mapped"), [(None, False), (0, True)])
def test_a_min_height_of_zero_reaches_the_run(small, tmp_path, min_height, all_mapped):
    """Every class is tall, so that by default the low ground is left blank."""
    heights = np.where(np.indices(small.kinds.shape)[1] < 48, 9, 0).astype("float32")
    scene = Scene.open(small.hsi, write_tif(tmp_path / "chm.tif", heights))
    path = write_vector(tmp_path / "l.gpkg", [box(2, 2, 6, 6), box(30, 30, 6, 6)], kind=["a", "b"])
    (tmp_path / "short.toml").write_text('max_steps = 10\nsplit = "none"')
    options = {"config": tmp_path / "short.toml", "min_height": min_height}
    with label(scene, path, browser=False, wait=False, **options) as page:
        Client(page.url).tell("train", {})
        page._runs._thread.join()
        run = Client(page.url).ask("state").json()["run"]
    assert (run["min_height"] == 0) == read(run["map"]).all() == all_mapped
