"""Mapping speed from file to file, as whole processes, beside two random forests.

    python benchmarks/speed.py DATA [--rows 4:144:striped ...]

A row is MEGAPIXELS:BANDS:LAYOUT. Orfeo ToolBox joins in if its commands are installed. Linux only.
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pyogrio
import scenes
import shapely
from sklearn.ensemble import RandomForestClassifier

import qiemamba
from qiemamba.classifier.predictor import unlike_share

ROWS = [
    *(f"{size}:144:striped" for size in (0.1, 0.4, 0.7, 4, 40)),
    *(f"4:{bands}:striped" for bands in (64, 369)),
    *(f"4:144:{layout}" for layout in (*list(scenes.LAYOUTS)[1:], *scenes.NEON_LAYOUTS)),
    "3.7:144:small-tiles",
    "3.3:144:points",
]
HEADLINE = "4:144:striped"
WITH_OTB = (HEADLINE, "0.7:144:striped", "0.1:144:striped")
WITH_TRAINING = ("0.4:144:striped", "40:144:striped")
COMMAND = sys.executable, "-m", "qiemamba"
API = """import sys, qiemamba
qiemamba.load(sys.argv[1]).predict(qiemamba.Scene.open(*sys.argv[2:4]), sys.argv[4])"""
OPEN = "import sys, qiemamba as q; q.Scene.open(*sys.argv[1:])"
DECODE = "import sys, laspy\nfor chunk in laspy.open(sys.argv[1]).chunk_iterator(1_000_000): pass"


def timed(*line: object, out: Path | None = None, repeats: int = 1) -> tuple[float, float]:
    """The best time in seconds, and the peak memory in MB."""
    results = []
    for _ in range(repeats):
        if out and out.exists():
            shutil.rmtree(out) if out.is_dir() else out.unlink()
        started = time.perf_counter()
        done = subprocess.run(["time", "-f", "%M", *map(str, line)], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        results.append((time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024))
    return min(results)


@cache
def trained(work: Path, data: Path, bands: int, points: bool = False) -> Path:
    """A folder with each model, all trained on the same 63 plots."""
    (folder := work / f"models-{bands}-{points}").mkdir()
    hsi, lidar, labels = scenes.write_training(folder, data, bands)
    if points:
        lidar = scenes.write_cloud(folder / "c.laz", data, np.arange(63).reshape(7, 9))
    # How long a network trained has no bearing on how fast it maps.
    qiemamba.train(qiemamba.Scene.open(hsi, lidar), labels, max_steps=30).save(
        folder / "q.safetensors"
    )
    cubes, heights, codes = scenes.plots(data, bands)
    pixels = np.concatenate([cubes, heights], axis=1).transpose(0, 2, 3, 1)[codes[:, 0] > 0]
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(pixels, codes[codes > 0])
    (folder / "forest.pickle").write_bytes(pickle.dumps(forest))
    return folder


@cache
def otb_model(folder: Path, data: Path) -> Path:
    cubes, heights, codes = scenes.plots(data, 144)
    pixels = np.concatenate([cubes, heights], axis=1).transpose(0, 2, 3, 1)[codes[:, 0] > 0]
    names, samples = [f"b{band}" for band in range(145)], folder / "samples.gpkg"
    points = shapely.to_wkb(shapely.points(np.zeros((len(pixels), 2))))
    columns = [*pixels.T.astype(float), codes[codes > 0].astype("int32")]
    options = {"geometry_type": "Point", "crs": scenes.CRS}
    pyogrio.raw.write(samples, points, columns, [*names, "code"], **options)
    timed(
        *("otbcli_TrainVectorClassifier", "-io.vd", samples, "-cfield", "code", "-feat", *names),
        *("-classifier", "rf", "-classifier.rf.nbtrees", 100, "-classifier.rf.max", 25),
        *("-classifier.rf.acc", 0, "-io.out", folder / "otb.txt"),
    )
    return folder / "otb.txt"


def otb_seconds(folder: Path, data: Path, hsi: Path, chm: Path, out: Path) -> float:
    """It needs one stacked image, which is made beforehand and not counted."""
    stack, model = out.with_name("stack.tif"), otb_model(folder, data)
    timed("otbcli_ConcatenateImages", "-il", hsi, chm, "-out", stack, "int16")
    return timed("otbcli_ImageClassifier", "-in", stack, "-model", model, "-out", out, out=out)[0]


def measure(row: str, work: Path, data: Path, scratch: Path) -> None:
    size, bands, layout = row.split(":")
    folder = trained(work, data, int(bands), layout == "points")
    hsi, lidar = scenes.write_scene(scratch, data, float(size), int(bands), layout)
    os.sync()
    model, out = folder / "q.safetensors", scratch / ("maps" if hsi.is_dir() else "map.tif")
    files, repeats = ("--hsi", hsi, "--lidar", lidar), 2 if row in WITH_OTB else 1
    predict = *COMMAND, "predict", model, *files, "--out", out
    ours, memory = timed(*predict, out=out, repeats=repeats)
    chm = scratch / "chm.tif" if layout == "points" else lidar
    peer = sys.executable, Path(__file__).with_name("forest.py"), folder / "forest.pickle"
    forest = timed(*peer, hsi, chm, out, out=out, repeats=repeats)[0]
    otb = None
    if row in WITH_OTB and shutil.which("otbcli_ImageClassifier"):
        otb = otb_seconds(folder, data, hsi, lidar, out)
    cells = (
        f"{size} | {bands} | {layout} | {ours:.1f} | {forest:.1f} | {f'{otb:.1f}' if otb else ''}"
    )
    print(f"| {cells} | {min(forest, otb or forest) / ours:.1f} | {memory:.0f} |", flush=True)
    if layout == "points":
        shutil.rmtree(os.environ["QIEMAMBA_CACHE"])
        rasterise, memory = timed(sys.executable, "-c", OPEN, hsi, lidar)
        decode = timed(sys.executable, "-c", DECODE, lidar)[0]
        count = scenes.laspy.open(lidar).header.point_count / 1e6
        print(
            f"{count:.0f} M points: {rasterise:.1f} s, {memory:.0f} MB; "
            f"decoding alone {decode:.1f} s"
        )
    if row == HEADLINE:
        others = {
            "Python API": (sys.executable, "-c", API, model, hsi, lidar, out),
            "with confidence": (*predict, "--confidence", scratch / "c.tif", "--overwrite"),
            "with applicability": (*predict, "--applicability", scratch / "a.tif", "--overwrite"),
            "two Dask workers": (*predict, "--workers", 2),
            "inspect": (*COMMAND, "inspect", *files),
            "--help": (*COMMAND, "--help"),
        }
        for name, line in others.items():
            print(f"{name}: {timed(*line, out=out)[0]:.2f} s")
        timed(*predict, out=out)
        seconds = timed(*COMMAND, "evaluate", out, "--labels", folder / "labels.tif")[0]
        print(f"evaluate: {seconds:.2f} s")
        print(f"The checks: {checks_seconds(model, hsi, lidar):.2f} s")
    if row in WITH_TRAINING:  # the same labels, in one corner
        labels, run = ("--labels", folder / "labels.tif"), scratch / "run"
        seconds, memory = timed(*COMMAND, "train", *files, *labels, "--split", "none", "--out", run)
        print(f"train --split none: {seconds:.1f} s, {memory:.0f} MB")


def checks_seconds(path: Path, hsi: Path, lidar: Path) -> float:
    """What a plain `predict` spends on ranges, offset, flight and applicability."""
    classifier, scene = qiemamba.load(path), qiemamba.Scene.open(hsi, lidar)
    started = time.perf_counter()
    unlike_share(classifier.job(scene))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", default=ROWS)
    args = parser.parse_args()
    print("| M pixels | Bands | Layout | qie, s | scikit-learn, s | OTB, s | Ratio | qie, MB |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as work:
        os.environ["QIEMAMBA_CACHE"] = str(Path(work) / "cache")
        for row in args.rows:
            with tempfile.TemporaryDirectory(dir=work) as scratch:
                measure(row, Path(work), args.data, Path(scratch))


if __name__ == "__main__":
    main()
