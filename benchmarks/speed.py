"""Time whole commands beside their peers, and write the tables of docs/speed.md. Linux only.

    python benchmarks/speed.py DATA [--rows NAME ...]

A row of the mapping table is named MEGAPIXELS:BANDS:CLASSES:LAYOUT, and any such name may be given.
"""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import laspy
import platformdirs
import scenes
from bench import Bench
from commands import COMMAND, WORK
from timing import Line, Page, Timing, machine, timed

import qiemamba

HERE = Path(__file__).absolute().parent
PYTHON = sys.executable
OPEN = "import sys, qiemamba as q; q.Scene.open(*sys.argv[1:])"
USUAL, LARGE, WITH_POINTS, HUGE = 4, 40, 3.3, 100  # megapixels

MAPPING = (
    "0.1:144:8:striped",
    "4:144:8:striped",
    "4:144:16:striped",
    "40:144:8:striped",
    "40:144:16:striped",
    "4:144:8:compressed",
    "4:144:8:neon-compressed",
    "3.7:144:8:small-tiles",
    "3.3:144:8:points",
    "1:426:8:compressed-512",
    "1:426:8:wide-strips",
)
LAYOUT_NAMES = {
    "striped": "plain GeoTIFF",
    "compressed": "deflated tiles",
    "compressed-512": "deflated tiles of 512",
    "wide-strips": "deflated strips 8,200 wide",
    "neon-compressed": "gzipped NEON HDF5",
    "small-tiles": "files of 60 x 60",
    "points": "plain GeoTIFF and LAZ",
}


def sources(scene: Path, lidar: str = "chm*") -> tuple[str, Path, str, Path]:
    cube = next(path for path in scene.glob("hsi*") if path.suffix in ("", ".tif", ".h5", ".img"))
    return "--hsi", cube, "--lidar", next(scene.glob(lidar))


def seconds(timing: Timing | None) -> str:
    return f"{timing.seconds:.1f}" if timing else ""


def megabytes(timing: Timing | None) -> str:
    return f"{timing.megabytes:,.0f}" if timing else ""


def ratio(over: Timing | None, under: Timing | None) -> str:
    return f"{over.seconds / under.seconds:.2f}" if over and under else ""


def runs(*timings: Timing | None) -> str:
    return ", ".join(str(timing.runs) for timing in timings if timing)


def timed_or_none(*lines: Line | None) -> list[Timing | None]:
    timings = iter(timed(*filter(None, lines)))
    return [next(timings) if line else None for line in lines]


def lidr(script: str, *arguments: object) -> Line | None:
    """None unless there is an Rscript on the PATH, which must then have lidR."""
    return ("Rscript", HERE / script, *arguments) if shutil.which("Rscript") else None


def mapping_row(name: str, bench: Bench) -> list[str]:
    size, *counts, layout = name.split(":")
    (bands, classes), has_points = map(int, counts), layout == "points"
    scene, lidar = bench.scene(float(size), bands, layout), "c.laz" if has_points else "chm.tif"
    _, cube, _, chm = sources(scene)
    inputs = sources(scene, lidar) if has_points else sources(scene)
    out = "maps" if cube.is_dir() else "map.tif"
    encoded = scene / lidar if has_points else cube
    ours, forest, decoding = timed_or_none(
        (*COMMAND, "predict", bench.model(bands, lidar, classes), *inputs, "--out", out),
        (PYTHON, HERE / "forest.py", bench.forest(bands, classes), cube, chm, out),
        (PYTHON, HERE / "decoding.py", encoded)
        if has_points or scenes.is_compressed(layout)
        else None,
    )
    described = f"{float(size) * bench.scale:g} M x {bands}, {LAYOUT_NAMES.get(layout, layout)}"
    described += f", {classes} classes" * (classes != scenes.CLASSES)
    beside = seconds(forest), ratio(forest, ours), seconds(decoding), ratio(ours, decoding)
    return [described, seconds(ours), megabytes(ours), *beside, runs(ours, forest, decoding)]


def points_row(bench: Bench) -> list[str]:
    _, cube, _, cloud = sources(bench.scene(WITH_POINTS, layout="points"), "c.laz")
    ours, decoding, peer = timed_or_none(
        (PYTHON, "-c", OPEN, cube, cloud),
        (PYTHON, HERE / "decoding.py", cloud),
        lidr("lidr_canopy.R", cloud, "chm.tif"),
    )
    with laspy.open(cloud) as reader:
        described = f"{reader.header.point_count / 1e6:.2g} M"
    beside = seconds(decoding), ratio(ours, decoding), seconds(peer), megabytes(peer)
    return [
        described,
        seconds(ours),
        megabytes(ours),
        *beside,
        ratio(peer, ours),
        runs(ours, decoding, peer),
    ]


def crowns_row(bench: Bench) -> list[str] | None:
    chm = bench.scene(USUAL) / "chm.tif"
    if not (peer := lidr("lidr_crowns.R", chm, "a.gpkg")):
        return None
    ours, theirs = timed(WORK["trees"].lines(bench, USUAL)[0], peer)
    beside = seconds(theirs), megabytes(theirs), ratio(theirs, ours), runs(ours, theirs)
    return [f"{USUAL * bench.scale:g} M", seconds(ours), megabytes(ours), *beside]


def command_row(name: str, bench: Bench) -> list[str]:
    cells = [WORK[name].described]
    for size in (USUAL, LARGE):
        command, python = timed(*WORK[name].lines(bench, size), most_runs=1)
        cells += [seconds(command), seconds(python), megabytes(command)]
    return cells


def training_row(bench: Bench) -> list[str]:
    plots = bench.data / "idtrees"
    inputs = "--hsi", plots / "hsi", "--lidar", plots / "chm"
    labels = "--labels", plots / "crowns.gpkg", "--label-field", "taxon"
    line = *COMMAND, "train", *inputs, *labels, "--out", "run"
    theirs = bench.earlier and ("env", f"PYTHONPATH={bench.earlier}", *line)
    ours, earlier = timed_or_none(line, theirs)
    beside = seconds(earlier), ratio(ours, earlier), runs(ours, earlier)
    return ["The 63 IDTReeS plots", seconds(ours), megabytes(ours), *beside]


def labelled_line(name: str, bench: Bench) -> Line:
    match name:
        case "train-neon" | "inspect-neon":
            inputs = sources(bench.scene(1, 426, "neon-compressed"))
            words = ("train", "--out", "run") if name == "train-neon" else ("inspect",)
            return *COMMAND, *words, *inputs, "--labels", bench.labels(1) / "crowns.gpkg"
        case "train-raster":
            inputs, labels = sources(bench.scene(USUAL)), bench.labels(USUAL) / "truth.tif"
            return *COMMAND, "train", *inputs, "--labels", labels, "--out", "run"
        case "train-points":
            inputs, labels = sources(bench.scene(USUAL)), bench.labels(USUAL) / "points.gpkg"
            options = "--split", "none", "--min-height", 0
            return *COMMAND, "train", *inputs, "--labels", labels, *options, "--out", "run"
        case "evaluate" | "evaluate-huge":
            labels = bench.labels(USUAL if name == "evaluate" else HUGE)
            return *COMMAND, "evaluate", labels / "map.tif", "--labels", labels / "truth.tif"
    raise KeyError(name)


LABELLED = {
    "train-neon": "`train` on 300 scattered crowns of a gzipped NEON tile, 1 M x 426",
    "inspect-neon": "`inspect` with those crowns",
    "train-raster": f"`train` on {USUAL} M labelled pixels",
    "train-points": f"`train --split none` on {scenes.POINTS:,} points, among {USUAL} M pixels",
    "evaluate": f"`evaluate` against {USUAL} M labelled pixels",
    "evaluate-huge": f"`evaluate` against {HUGE} M labelled pixels",
}


def labelled_row(name: str, bench: Bench) -> list[str]:
    (timing,) = timed(labelled_line(name, bench))
    return [LABELLED[name], seconds(timing), megabytes(timing), runs(timing)]


Row = tuple[str, Callable[[Bench], list[str] | None]]  # its table, and what measures it
ROWS: dict[str, Row] = {
    **{name: ("mapping", partial(mapping_row, name)) for name in MAPPING},
    "points": ("points", points_row),
    **{name: ("commands", partial(command_row, name)) for name in WORK},
    "lidr": ("crowns", crowns_row),
    "train": ("training", training_row),
    **{name: ("labels", partial(labelled_row, name)) for name in LABELLED},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), help=" ".join(ROWS))
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs/speed.md")
    parser.add_argument("--scale", type=float, default=1, help="Of all sizes, for a trial.")
    kept = platformdirs.user_cache_path("qiemamba-benchmarks")
    parser.add_argument("--scenes", type=Path, default=kept, help="Where scenes are kept.")
    parser.add_argument("--earlier", type=Path, help="The src of a release to time train beside.")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS and name.count(":") != 3]:
        parser.error(f"no row is named {unknown[0]}")

    page = Page(args.page)
    conditions = [
        f"Measured on {machine()}." + f" Sizes are scaled by {args.scale:g}." * (args.scale != 1)
    ]
    if page.lines("machine") != conditions:  # a page never mixes machines
        for table in {table for table, _ in ROWS.values()}:
            page.clear_rows(table)
        page.write("machine", conditions)
    compileall.compile_dir(Path(qiemamba.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as work:
        os.environ["QIEMAMBA_CACHE"] = f"{work}/cache"
        earlier = args.earlier and args.earlier.absolute()
        bench = Bench(args.data.absolute(), args.scenes.absolute(), Path(work), args.scale, earlier)
        for name in args.rows:
            table, measure = ROWS.get(name, ("mapping", partial(mapping_row, name)))
            if cells := measure(bench):
                page.put_row(table, cells)


if __name__ == "__main__":
    main()
