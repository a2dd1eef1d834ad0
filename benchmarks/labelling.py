"""How soon the labelling page shows a scene and redraws its draft, and its memory. Linux only.

    python benchmarks/labelling.py DATA [--megapixels 4 40] [--bands 144] [--layout striped]

The scenes are tiled from the IDTReeS plots. Chromium is running already, and the first view is
timed from the start of the command until every picture in view has loaded. A redraw is timed from
a click until the new draft is on the page, with 300 pixels labelled before: in the opening view,
zoomed in, and on the whole scene. Memory is the server's peak, after suggestions too.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import shapely
from playwright.sync_api import Page, sync_playwright
from scenes import CRS, X, Y, write_scene

from qiemamba.formats.columns import write_layer

LABELS, CLASSES, EDITS = 300, 8, 5
SHOWN = """() => {
    const tiles = [...document.querySelectorAll(".leaflet-tile")];
    return tiles.length && tiles.every((tile) => tile.matches(".leaflet-tile-loaded"));
}"""
DRAFT = "document.querySelector('img.draft')?.src"
SETTLED = f"() => {DRAFT} && !/Redraw|Saving/.test(document.body.innerText)"


def write_labels(path: Path, side: int) -> Path:
    """Classes at random, which makes the forest as deep as it can be."""
    random = np.random.default_rng(0)
    rows, cols = random.integers(side, size=(2, LABELS))
    squares = shapely.box(X + cols, Y - rows - 1, X + cols + 1, Y - rows)
    write_layer(path, "labels", squares, {"class": random.integers(CLASSES, size=LABELS) + 1}, CRS)
    return path


@contextmanager
def timed(times: list, server: psutil.Process) -> Iterator[None]:
    """Appends the seconds on the clock, and those of the server's processor time."""
    clock, busy = time.perf_counter(), sum(server.cpu_times()[:2])
    yield
    times.append((time.perf_counter() - clock, sum(server.cpu_times()[:2]) - busy))


def redraws(tab: Page, server: psutil.Process, top: int) -> list:
    tab.wait_for_timeout(1000)
    tab.wait_for_function(SETTLED, polling=100)
    times = []
    for edit in range(EDITS):
        tab.evaluate(f"void (window.before = {DRAFT})")
        with timed(times, server):
            tab.mouse.click(400 + 30 * edit, top)
            tab.wait_for_function(f"() => {DRAFT} !== window.before", polling=20)
    return times


def measure(tab: Page, hsi: Path, lidar: Path, labels: Path) -> dict[str, str]:
    options = ["--hsi", hsi, "--lidar", lidar, "--labels", labels, "--no-browser"]
    line, times = [sys.executable, "-m", "qiemamba", "label", *options], {"First view": []}
    server = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        with timed(times["First view"], server):
            tab.goto(server.stdout.readline().strip())
            tab.wait_for_function(SHOWN, polling=20)
        times["Redraw, as opened"] = redraws(tab, server, 300)
        with timed(times.setdefault("First suggestion", []), server):
            tab.keyboard.press("n")
            tab.wait_for_selector("#stop")
        tab.keyboard.press("Escape")
        times["Redraw, zoomed in"] = redraws(tab, server, 350)
        tab.keyboard.press("f")
        tab.wait_for_timeout(1000)
        tab.wait_for_function(SHOWN, polling=100)
        tab.wait_for_function("() => !/Redraw/.test(document.body.innerText)", polling=100)
        if "Zoom in on the scene" not in tab.inner_text("footer"):
            times["Redraw, whole scene"] = redraws(tab, server, 400)
        status = Path(f"/proc/{server.pid}/status").read_text()
    finally:
        server.kill()
        server.wait()
    found = {
        name: "{:.2f} s ({:.2f} s busy)".format(*np.median(own, 0)) for name, own in times.items()
    }
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return found | {"Peak memory": f"{peak_kb / 1e6:.2f} GB"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[4, 40])
    parser.add_argument("--bands", type=int, default=144)
    parser.add_argument("--layout", default="striped")
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for megapixels in options.megapixels:
            with tempfile.TemporaryDirectory() as name:
                folder, tab = Path(name), browser.new_page(viewport={"width": 1440, "height": 900})
                tab.set_default_timeout(300_000)
                files = write_scene(folder, options.data, megapixels, options.bands, options.layout)
                labels = write_labels(folder / "labels.gpkg", int(1000 * megapixels**0.5) - 20)
                for what, figure in measure(tab, *files, labels).items():
                    print(f"| {megapixels:g} M pixels | {what} | {figure} |", flush=True)
                tab.close()


if __name__ == "__main__":
    main()
