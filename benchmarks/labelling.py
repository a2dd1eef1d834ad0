"""How soon the labelling page shows a scene and redraws its draft, and its memory. Linux only.

    python benchmarks/labelling.py DATA [--megapixels 4 40] [--bands 144] [--layout striped]
    python benchmarks/labelling.py DATA --backdrop [tiled striped jpeg]

The scenes are tiled from the IDTReeS plots. Chromium is running already, and the first view is
timed from the start of the command until every picture in view has loaded. A redraw is timed from
a click until the new draft is on the page, with 300 pixels labelled before: in the opening view,
zoomed in, and on the whole scene. Memory is the server's peak, after suggestions too.

With --backdrop, a scene of 1 M pixels gets a compressed photograph of 10,000 x 10,000 pixels
without overviews, tiled from the IDTReeS photographs. "Busy" is the server's processor time.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import rasterio
import shapely
from affine import Affine
from playwright.sync_api import Browser, Page, sync_playwright
from scenes import CRS, DEFLATE, TRANSFORM, X, Y, write_scene

from qiemamba.formats.columns import write_layer

LABELS, CLASSES, EDITS = 300, 8, 5
PHOTO_SIDE, PHOTO_PIXEL_M = 10_000, 0.1
PHOTO_LAYOUTS = {
    "tiled": {"tiled": True, **DEFLATE},
    "striped": DEFLATE,
    "jpeg": {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"},
}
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


def write_photograph(path: Path, data: Path, layout: str) -> Path:
    plots = []
    for file in sorted((data / "idtrees/rgb").iterdir()):
        with rasterio.open(file) as plot:
            plots.append(plot.read().astype("uint8"))
    side, random = plots[0].shape[1], np.random.default_rng(0)
    transform = TRANSFORM @ Affine.scale(PHOTO_PIXEL_M)
    shape = PHOTO_SIDE, PHOTO_SIDE, 3, CRS, transform, "uint8"
    choice = random.integers(len(plots), size=(PHOTO_SIDE // side,) * 2)
    with rasterio.open(path, "w", "GTiff", *shape, **PHOTO_LAYOUTS[layout]) as photograph:
        photograph.write(np.block([[plots[index] for index in line] for line in choice]))
    return path


@contextmanager
def timed(times: list, server: psutil.Process) -> Iterator[None]:
    """Appends the seconds on the clock, and those of the server's processor time."""
    clock, busy = time.perf_counter(), sum(server.cpu_times()[:2])
    yield
    times.append((time.perf_counter() - clock, sum(server.cpu_times()[:2]) - busy))


def redraws(tab: Page, server: psutil.Process, top: int) -> list:
    tab.keyboard.press("c")
    tab.wait_for_timeout(1000)
    tab.wait_for_function(SETTLED, polling=100)
    times = []
    for edit in range(EDITS):
        tab.evaluate(f"void (window.before = {DRAFT})")
        with timed(times, server):
            tab.mouse.click(400 + 30 * edit, top)
            tab.wait_for_function(f"() => {DRAFT} !== window.before", polling=20)
    return times


def draft_steps(tab: Page, server: psutil.Process, times: dict) -> None:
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


def backdrop_steps(tab: Page, server: psutil.Process, times: dict) -> None:
    """The draft is turned on at the end, so that the peak of memory includes it."""
    tab.wait_for_timeout(1000)
    with timed(times.setdefault("Whole photograph", []), server):
        tab.keyboard.press("f")
        tab.wait_for_selector(".backdrop .leaflet-tile-loaded[src*='level=0']")
        tab.wait_for_function(SHOWN, polling=20)
    tab.keyboard.press("m")
    tab.wait_for_function(SETTLED, polling=100)
    tab.keyboard.press("n")
    tab.wait_for_selector("#stop")
    tab.wait_for_function(SHOWN, polling=100)


def measure(browser: Browser, title: str, steps: Callable, **files: Path) -> None:
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.set_default_timeout(300_000)
    options = [f"--{name}={path}" for name, path in files.items()]
    line = [sys.executable, "-m", "qiemamba", "label", *options, "--no-browser"]
    times = {"First view": []}
    server = psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        with timed(times["First view"], server):
            tab.goto(server.stdout.readline().strip())
            tab.wait_for_function(SHOWN, polling=20)
        steps(tab, server, times)
        status = Path(f"/proc/{server.pid}/status").read_text()
    finally:
        tab.close()
        server.kill()
        server.wait()
    for name, own in times.items():
        print("| {} | {} | {:.2f} s ({:.2f} s busy) |".format(title, name, *np.median(own, 0)))
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    print(f"| {title} | Peak memory | {peak_kb / 1e6:.2f} GB |", flush=True)


@contextmanager
def scene_files(options: argparse.Namespace, megapixels: float) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory() as name:
        hsi, lidar = write_scene(
            Path(name), options.data, megapixels, options.bands, options.layout
        )
        labels = write_labels(Path(name, "labels.gpkg"), int(1000 * megapixels**0.5) - 20)
        yield {"hsi": hsi, "lidar": lidar, "labels": labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[4, 40])
    parser.add_argument("--bands", type=int, default=144)
    parser.add_argument("--layout", default="striped")
    parser.add_argument("--backdrop", nargs="*", choices=PHOTO_LAYOUTS)
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if options.backdrop is None:
            for megapixels in options.megapixels:
                with scene_files(options, megapixels) as files:
                    measure(browser, f"{megapixels:g} M pixels", draft_steps, **files)
            return
        with scene_files(options, (PHOTO_SIDE * PHOTO_PIXEL_M / 1000) ** 2) as files:
            for layout in options.backdrop or PHOTO_LAYOUTS:
                path = write_photograph(files["hsi"].with_name("photo.tif"), options.data, layout)
                measure(browser, f"Backdrop, {layout}", backdrop_steps, **files, backdrop=path)


if __name__ == "__main__":
    main()
