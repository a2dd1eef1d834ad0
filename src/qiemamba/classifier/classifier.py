"""A trained model as users hold it: it predicts, saves, exports and shows its scores."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.assessment.metrics import Metrics
from qiemamba.classifier.file import DESCRIPTOR_RADIUS, MODEL_FILE, Model
from qiemamba.errors import InputError, OutputError
from qiemamba.guard import finished
from qiemamba.labels.classes import Classes
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.destinations import claim
from qiemamba.mapping.engine import Job
from qiemamba.mapping.maps import Map
from qiemamba.mapping.predict import predict
from qiemamba.mapping.products import CALIBRATED
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.settings import Settings

AnyPath = str | PathLike[str]
REPORT_FILE = "report.html"


@dataclass(frozen=True, eq=False, repr=False)
class Classifier:
    model: Model
    report: Callable[[], str] | None = None  # makes the HTML page
    path: Path | None = None  # where it was loaded from

    @property
    def classes(self) -> Classes:
        return self.model.classes

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @property
    def metrics(self) -> Metrics:
        return self.model.metrics

    def predict(
        self,
        scene: Scene,
        out: AnyPath | None = None,
        *,
        mask: Any = None,
        offset: str | tuple[float, float] = "auto",
        confidence: AnyPath | bool = False,
        sets: AnyPath | bool = False,
        probabilities: AnyPath | bool = False,
        applicability: AnyPath | bool = False,
        polygons: Any = None,
        polygons_out: AnyPath | None = None,
        overwrite: bool = False,
        tile_size: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        device: str = "auto",
    ) -> Map:
        """Map a scene. Each layer goes to the path given for it, or stays in memory if True."""
        cluster, inputs = Cluster(workers, scheduler), [self.path] if self.path else []
        scene = aligned(self.model.sensor.conform(Scene.of(scene)), offset)
        wanted = {
            "map": out or True,
            "confidence": confidence,
            "sets": sets,
            "probabilities": probabilities,
            "applicability": applicability,
        }
        files = {
            name: os.fspath(to) for name, to in wanted.items() if not isinstance(to, bool) and to
        }
        if polygons_out:
            wanted["confidence"] = confidence or self.model.calibration is not None
        products = tuple(name for name, to in wanted.items() if to and name != "map")
        job = Job(self.model, scene, None, products, device)
        if mask is not None:
            from qiemamba.scene.mask import Mask

            job = replace(job, mask=Mask(mask, scene.tiles))
        if job.model.calibration is None and (lacking := CALIBRATED.intersection(job.products)):
            raise InputError(
                f"This model cannot give {' or '.join(sorted(lacking))}, because its training "
                "held no spatial blocks out to calibrate on. Train with the default split and "
                "enough labels."
            )
        shapes = Path(polygons_out) if polygons_out else None
        mapped = predict(job, files, inputs, overwrite, tile_size, cluster, polygons, shapes)
        return replace(mapped, unlike_share=unlike_share(job))

    def save(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write a run folder, or only the model if the path ends in .safetensors."""
        path = Path(path)
        require_free(path, overwrite)
        contents = {model_file(path): self.model.to_bytes()}
        if path.suffix != ".safetensors":
            contents[path / "config.toml"] = self.settings.toml().encode()
            contents[path / "metrics.json"] = json.dumps(self.metrics, indent=1).encode()
            if self.report:
                contents[path / REPORT_FILE] = self.report().encode()
        with ExitStack() as stack:  # all are written before any is named, and the model last
            for target, content in contents.items():
                stack.enter_context(finished(target)).write_bytes(content)
        if path.is_dir() and not self.report:
            (path / REPORT_FILE).unlink(missing_ok=True)
        return path

    def export(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write an ONNX file with the preprocessing inside."""
        from qiemamba.classifier.export import export_onnx

        claim(Path(path), [self.path] if self.path else [], overwrite)
        export_onnx(self.model, Path(path))
        return Path(path)

    def __repr__(self) -> str:
        described = f"{self.settings.model}, {len(self.classes)} classes"
        return f"Classifier({described}. {self.metrics.headline()})"

    def _repr_html_(self) -> str:
        return self.metrics._repr_html_()


def load(path: AnyPath) -> Classifier:
    """Open a run folder or a model file."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    model, page = Model.load(file), Path(path) / REPORT_FILE
    return Classifier(model, (lambda: page.read_text("utf-8")) if page.is_file() else None, file)


def model_file(path: Path) -> Path:
    return path if path.suffix == ".safetensors" else path / MODEL_FILE


def require_free(path: Path, overwrite: bool) -> None:
    folder = next(parent for parent in model_file(path).absolute().parents if parent.exists())
    if not folder.is_dir():
        raise OutputError(f"{folder} is a file, but a run is a folder. Choose another --out.")
    if model_file(path).exists() and not overwrite:
        raise OutputError(
            f"{path} already holds a model. Choose another --out, or replace it with --overwrite."
        )


def unlike_share(job: Job) -> float | None:
    """The share of pixels unlike anything in training, in the scene's sample."""
    scene, reach = job.scene, min(job.model.radius, DESCRIPTOR_RADIUS)
    side, found = 2 * reach + 1, []
    for part in scene.sample if job.model.applicability else ():
        valid, lidar = part.valid, part.lidar
        if job.mask:
            valid = valid & job.mask.read(scene.tiles[part.tile].grid.part(part.window))
        if min(valid.shape) >= side:
            if scene.surface_bands or any(scene.offset):
                lidar = scene.read_lidar(part.tile, part.window)[0]
            features = job.predictor.descriptors(
                job.predictor.prepared(part.hsi, lidar, scene.scale), reach
            )
            found.append(features[sliding_window_view(valid, (side, side)).all(axis=(2, 3))][::7])
    if not (job.model.applicability and sum(map(len, found))):
        return None
    return float(job.model.applicability.unlike(np.concatenate(found)).mean())
