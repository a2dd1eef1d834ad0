"""Running a classifier on blocks, in pieces small enough for the processor's cache."""

import copy
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from qiemamba.classifier.trained import Trained
from qiemamba.geo.grid import Window
from qiemamba.mapping.engine import Job, even_pieces
from qiemamba.mapping.products import CALIBRATED, FIXED_POINT
from qiemamba.models.base import Model, Sources
from qiemamba.models.device import choose_device, mixed_precision, own_stream
from qiemamba.models.parts.layers import box_mean, inner
from qiemamba.models.prepare import Preparation
from qiemamba.scene.view import LIDAR, Block

PIECE_SIDE = {"cpu": 224, "cuda": 2048}
SMALLEST_PIECE = 16
DESCRIPTOR_RADIUS = 2


class OnDevice(NamedTuple):
    """A frozen working copy of a classifier's preparation and model."""

    device: torch.device
    preparation: Preparation
    model: Model


class Predictor:
    """The tile engine's `Mapper` for a classifier. Each process makes its own working copy."""

    def __init__(self, classifier: Trained, device: str) -> None:
        self.classifier = replace(classifier, report=None, list_doubtful=None)
        self.device = device
        self.target = classifier.target
        self.radius, self.patchwise = classifier.model.radius, classifier.model.patchwise
        self._ready: OnDevice | None = None
        self._shrunk = 1  # by how much pieces are smaller than usual, for want of memory

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    @property
    def key(self) -> str:
        return self.classifier.key

    @property
    def ready(self) -> OnDevice:
        with _MAKING_READY:
            if self._ready is None:
                device = choose_device(self.device)
                preparation = copy.deepcopy(self.classifier.preparation).to(device)
                self._ready = OnDevice(device, preparation, self.classifier.model.frozen(device))
        return self._ready

    def prepared(self, sources: Mapping[str, np.ndarray], scales: Mapping[str, float]) -> Sources:
        return self.ready.preparation.of_stored(sources.values(), scales.values())

    @torch.inference_mode()
    def logits_at(
        self, block: Block, scales: Mapping[str, float], rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray:
        sources = self.prepared(block.sources, scales)
        with mixed_precision(self.ready.device):
            logits = self.ready.model.at(
                sources, torch.tensor(rows).long(), torch.tensor(cols).long()
            )
        return logits.float().cpu().numpy()

    def layers(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        while True:
            side = PIECE_SIDE[self.ready.device.type] // self._shrunk
            try:
                with torch.inference_mode(), own_stream(self.ready.device):
                    return self._in_pieces(block, scales, products, side)
            except torch.OutOfMemoryError:
                if side <= SMALLEST_PIECE:
                    raise
            self._shrunk *= 2

    def _in_pieces(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...], side: int
    ) -> dict[str, np.ndarray]:
        layers: dict[str, np.ndarray] = {}
        for piece in even_pieces(Window(0, 0, *block.valid.shape), side):
            valid = block.valid[piece.slices]
            if not valid.any():
                continue
            padded = piece.grown(self.radius).moved(self.radius, self.radius).slices
            part = {name: values[padded] for name, values in block.sources.items()}
            for name, values in self._of_piece(self.prepared(part, scales), valid, products):
                if name not in layers:
                    layers[name] = np.zeros((len(values), *block.valid.shape), values.dtype)
                layers[name][piece.slices] = values
        return layers

    def _of_piece(
        self, sources: Sources, valid: np.ndarray, products: tuple[str, ...]
    ) -> Iterator[tuple[str, np.ndarray]]:
        model = self.ready.model
        calibration, applicability = self.classifier.calibration, self.classifier.applicability
        with mixed_precision(self.ready.device):
            logits = model.over(sources, torch.tensor(valid)).float()
        mapped = self.target.stored(logits)
        yield "map", mapped
        if "interval" in products and self.classifier.interval:
            yield "interval", np.concatenate(self.classifier.interval.around(mapped))
        shares: dict[str, np.ndarray] = {}
        if calibration and CALIBRATED.intersection(products):
            scores = logits.permute(2, 0, 1).contiguous().cpu().numpy()
            shares["probabilities"] = calibration.probabilities(scores, axis=0)
            shares["confidence"] = shares["probabilities"].max(axis=0, keepdims=True)
            if "sets" in products:
                yield "sets", calibration.sets(shares["probabilities"], axis=0).view("uint8")
        for name in shares.keys() & set(products):
            yield name, (shares[name] * FIXED_POINT + 0.5).astype("uint16")
        if "applicability" in products and applicability:
            features = descriptors(sources, self.radius)[0].flatten(0, 1).cpu().numpy()
            unlike = applicability.unlike(features).reshape(1, *valid.shape)
            yield "applicability", unlike.view("uint8")


_MAKING_READY = threading.Lock()


def descriptors(sources: Sources, padding: int) -> Tensor:
    """What applicability compares: local means (batch, rows, cols, channels), without padding."""
    reach = min(padding, DESCRIPTOR_RADIUS)
    channels = torch.cat(list(sources), dim=1).permute(0, 2, 3, 1)
    return box_mean(inner(channels, padding - reach), reach)


def unlike_share(job: Job) -> float | None:
    """The share of mapped pixels that are unlike anything in training, in the scene's sample."""
    predictor, view = job.mapper, job.scene
    assert isinstance(predictor, Predictor)
    applicability = predictor.classifier.applicability
    if applicability is None:
        return None
    reach, found = min(predictor.radius, DESCRIPTOR_RADIUS), []
    for part in view.sample:
        if min(part.valid.shape) <= 2 * reach:
            continue
        lidar, _ = view.read_source(LIDAR, part.tile, part.window)
        mapped = part.valid & (lidar[0] >= job.min_height) if job.min_height else part.valid.copy()
        if job.mask:
            mapped &= job.mask.read(view.tiles[part.tile].grid.part(part.window))
        whole = sliding_window_view(part.valid, (2 * reach + 1,) * 2).all(axis=(2, 3))
        centres = Window(reach, reach, *whole.shape).slices
        sources = predictor.prepared({**part.sources, LIDAR: lidar}, view.scales)
        features = descriptors(sources, reach)[0].cpu().numpy()
        found.append(features[whole & mapped[centres]][::7])
    if not sum(map(len, found)):
        return None
    return float(applicability.unlike(np.concatenate(found)).mean())
