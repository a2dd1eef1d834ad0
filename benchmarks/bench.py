"""The files that speed.py times commands on: scenes that are kept, and models made anew."""

import pickle
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scenes
import sklearn
from sklearn.ensemble import RandomForestClassifier

import qiemamba

TRAINING_STEPS = 100  # enough for a typical map; it has no bearing on how fast a network runs


@dataclass(frozen=True)
class Bench:
    data: Path
    kept: Path  # for what does not depend on qiemamba's code
    work: Path
    scale: float  # of every size
    earlier: Path | None = None  # the `src` of another release, to time `train` beside

    def _folder(self, name: str, fill: Callable[[Path], object]) -> Path:
        folder, unfinished = self.kept / name, self.kept / f"{name}.unfinished"
        if not folder.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(parents=True)
            fill(unfinished)
            unfinished.rename(folder)
        return folder

    def scene(self, megapixels: float, bands: int = 144, layout: str = "striped") -> Path:
        """A folder with hsi.* and chm.*, and c.laz if the layout is "points"."""
        size = megapixels * self.scale
        return self._folder(
            f"{size:g}-{bands}-{layout}",
            lambda folder: scenes.write_scene(folder, self.data, size, bands, layout),
        )

    def later_scene(self, megapixels: float) -> Path:
        size = megapixels * self.scale
        return self._folder(
            f"{size:g}-later", lambda folder: scenes.write_later_scene(folder, self.data, size)
        )

    def real_labels(self, megapixels: float) -> Path:
        """A folder with the real labels of some plots of a scene of that size."""
        size = megapixels * self.scale
        return self._folder(
            f"{size:g}-crowns", lambda folder: scenes.write_real_labels(folder, self.data, size)
        )

    def labels(self, megapixels: float) -> Path:
        """A folder of simulated labels and maps, on the ground of a scene of that size."""
        size = megapixels * self.scale
        return self._folder(f"{size:g}-labels", lambda folder: scenes.write_labels(folder, size))

    def plots(self, bands: int) -> Path:
        """A folder with all 63 plots once, and their real labels."""
        return self._folder(
            f"all-plots-{bands}", lambda folder: scenes.write_training(folder, self.data, bands)
        )

    def forest(self, bands: int, classes: int = 8) -> Path:
        def fit(folder: Path) -> None:
            cubes, heights, _ = scenes.plots(self.data, bands)
            codes = scenes.codes_of(self.data, bands, classes)
            pixels = np.concatenate([cubes, heights], axis=1).transpose(0, 2, 3, 1)
            forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
            forest.fit(pixels[codes[:, 0] > 0], codes[codes > 0])
            (folder / "forest.pickle").write_bytes(pickle.dumps(forest))

        name = f"forest-{bands}-{classes}-{sklearn.__version__}"
        return self._folder(name, fit) / "forest.pickle"

    def model(
        self, bands: int = 144, lidar: str = "chm.tif", classes: int = 8, target: str = "classes"
    ) -> Path:
        """Only the usual one holds labels out, which `--confidence` and `trees` need."""
        kind, plots = (bands, lidar, classes, target), self.plots(bands)
        path = self.work / "{}-{}-{}-{}.safetensors".format(*kind)
        if not path.exists():
            scene = qiemamba.Scene.open(plots / "hsi.tif", plots / lidar)
            split = "blocks" if kind == (144, "chm.tif", 8, "classes") else "none"
            labels = "labels.tif" if classes == 8 else f"labels-{classes}.tif"
            given = plots / ("chm.tif" if target == "number" else labels)
            briefly = {"split": split, "max_steps": TRAINING_STEPS}
            qiemamba.train(scene, given, out=path, target=target, **briefly)
        return path
