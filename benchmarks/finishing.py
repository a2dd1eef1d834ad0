"""`finish` beside the `predict` that made its map, as whole processes, and on ten times the pixels.

    python benchmarks/finishing.py DATA

The map is of 4 M pixels, tiled from real plots, and the large one repeats it. Linux only.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import scenes
from speed import COMMAND, timed

import qiemamba

MIN_AREAS_M2 = (0, 25, 5000)
LARGER = (2, 5)  # copies down and across


def predicted(work: Path, data: Path) -> tuple[Path, float]:
    """A map of all ground, and the seconds that it took. Training is long enough to be typical."""
    (work / "training").mkdir()
    hsi, lidar, labels = scenes.write_training(work / "training", data, 144)
    model = work / "model.safetensors"
    qiemamba.train(qiemamba.Scene.open(hsi, lidar), labels, split="none", max_steps=200).save(model)
    hsi, lidar = scenes.write_scene(work, data, 4, 144, "striped")
    os.sync()
    out = work / "map.tif"
    files = "--hsi", hsi, "--lidar", lidar, "--out", out
    return out, timed(*COMMAND, "predict", model, *files, "--min-height", 0, out=out, repeats=2)[0]


def enlarged(path: Path) -> Path:
    with rasterio.open(path) as dataset:
        codes, profile = np.tile(dataset.read(1), LARGER), dataset.profile
    larger = path.with_name("larger.tif")
    profile |= {"height": codes.shape[0], "width": codes.shape[1]}
    with rasterio.open(larger, "w", **profile) as dataset:
        dataset.write(codes, 1)
    return larger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as work:
        os.environ["QIEMAMBA_CACHE"] = str(Path(work, "cache"))
        small, predict_s = predicted(Path(work), data)
        large = enlarged(small)
        print(f"predict: {predict_s:.1f} s\n")
        print("| Output | --min-area | s | Over predict | MB | 10 x the pixels, times | MB |")
        print("| --- " * 7 + "|")
        for suffix in (".tif", ".gpkg"):
            for area in MIN_AREAS_M2:
                out = Path(work, f"finished{suffix}")
                options = "--out", out, "--min-area", area
                seconds, memory = timed(*COMMAND, "finish", small, *options, out=out, repeats=2)
                large_s, large_memory = timed(*COMMAND, "finish", large, *options, out=out)
                cells = f"{seconds:.1f} | {seconds / predict_s:.2f} | {memory:.0f}"
                large_cells = f"{large_s / seconds:.1f} | {large_memory:.0f}"
                print(f"| {suffix} | {area} | {cells} | {large_cells} |", flush=True)


if __name__ == "__main__":
    main()
