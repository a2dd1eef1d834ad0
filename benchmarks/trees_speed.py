"""`trees` from file to file, as whole processes, beside `predict` and lidR. Linux only.

    python benchmarks/trees_speed.py DATA [--rscript "micromamba run -p ENV Rscript"]

The scenes are tiled from the real IDTReeS plots, with 144 bands. lidR reads only the canopy raster.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import scenes
from speed import timed

import qiemamba

COMMAND = sys.executable, "-m", "qiemamba"
BANDS = 144


def trained(folder: Path, data: Path) -> Path:
    """How long a network trained has no bearing on how fast it maps."""
    hsi, lidar, labels = scenes.write_training(folder, data, BANDS)
    return qiemamba.train(qiemamba.Scene.open(hsi, lidar), labels, max_steps=30).save(
        folder / "run"
    )


def measure(megapixels: float, run: Path, folder: Path, args: argparse.Namespace) -> None:
    hsi, lidar = scenes.write_scene(folder, args.data, megapixels, BANDS, "striped")
    os.sync()
    both, crowns = ("--hsi", hsi, "--lidar", lidar), folder / "crowns.gpkg"
    lines = {
        "`predict`": (*COMMAND, "predict", run, *both, "--out", folder / "map.tif"),
        "`trees`, LiDAR alone": (*COMMAND, "trees", "--lidar", lidar, "--out", crowns),
        "`trees`, with the cube": (*COMMAND, "trees", *both, "--out", crowns),
        "`trees`, with a run": (*COMMAND, "trees", run, *both, "--out", crowns),
    }
    if args.rscript and megapixels <= args.lidr_most:
        lines["lidR"] = (*args.rscript, Path(__file__).with_name("lidr_scene.R"), lidar, crowns)
    for name, line in lines.items():
        seconds, memory = zip(
            *(timed(*line, out=line[-1]) for _ in range(args.repeats)), strict=True
        )
        spread = f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
        print(f"| {megapixels:g} | {name} | {spread} | {max(memory):.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[4, 40])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rscript", type=shlex.split, help="An Rscript that has lidR.")
    parser.add_argument("--lidr-most", type=float, default=40, help="Skip lidR on more megapixels.")
    args = parser.parse_args()
    print("| M pixels | Command | Median seconds | MB |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as work:
        run = trained(Path(work), args.data)
        for megapixels in args.megapixels:
            with tempfile.TemporaryDirectory(dir=work) as folder:
                measure(megapixels, run, Path(folder), args)


if __name__ == "__main__":
    main()
