"""Running a model on a block, in pieces small enough for the processor's cache."""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from qiemamba.classifier.file import Model, as_batch, descriptors
from qiemamba.geo.grid import Window
from qiemamba.mapping.products import CALIBRATED, FIXED_POINT
from qiemamba.models.base import PatchNetwork
from qiemamba.models.qie import Qie
from qiemamba.scene.scene import Block
from qiemamba.training.device import mixed_precision, reuse_freed_memory

PIECE_SIDE = {"cpu": 112, "cuda": 2048}


class Predictor:
    """A model made ready to predict on one device. Threads may share it."""

    def __init__(self, model: Model, device: torch.device) -> None:
        reuse_freed_memory()
        self.model, self.device, self.side = model, device, PIECE_SIDE[device.type]
        self.preparation = copy.deepcopy(model.preparation).to(device)
        self.network = model.network.frozen().to(device)

    def prepared(self, hsi: np.ndarray, lidar: np.ndarray, scale: float) -> tuple[Tensor, Tensor]:
        return self.preparation(as_batch(hsi, self.device), as_batch(lidar, self.device), scale)

    @torch.inference_mode()
    def logits_at(
        self, block: Block, scale: float, rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray:
        return self._at(self.prepared(block.hsi, block.lidar, scale), rows, cols)

    def _at(self, sources: tuple[Tensor, Tensor], rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        at = (torch.from_numpy(index).long().to(self.device) for index in (rows, cols))
        with mixed_precision(self.device):
            return self.network.at(*sources, *at).float().cpu().numpy()

    @torch.inference_mode()
    def classify(self, block: Block, scale: float, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """Class positions under "map", and the named PRODUCTS, each (bands, rows, cols)."""
        layers: dict[str, np.ndarray] = {}
        whole, radius = Window(0, 0, *block.valid.shape), self.model.radius
        try:
            for piece in even_pieces(whole, self.side):
                if (valid := block.valid[piece.slices]).any():
                    padded = piece.grown(radius).moved(radius, radius).slices
                    sources = self.prepared(block.hsi[padded], block.lidar[padded], scale)
                    for name, values in self._layers(sources, valid, names):
                        shape = (len(values), *block.valid.shape)
                        if name not in layers:
                            layers[name] = np.zeros(shape, values.dtype)
                        layers[name][piece.slices] = values
            return layers
        except torch.OutOfMemoryError:
            if self.side <= 16:
                raise
        self.side //= 2
        return self.classify(block, scale, names)

    def _logits(self, sources: tuple[Tensor, Tensor], valid: np.ndarray) -> Tensor:
        """(rows, cols, classes). Networks that pay by the pixel skip those that are not valid."""
        if isinstance(self.network, PatchNetwork):
            logits = np.zeros((*valid.shape, len(self.model.classes)), "float32")
            logits[valid] = self._at(sources, *np.nonzero(valid))
            return torch.from_numpy(logits)
        with mixed_precision(self.device):
            return self.network(*sources)[0].permute(1, 2, 0).float()

    def _layers(
        self, sources: tuple[Tensor, Tensor], valid: np.ndarray, names: tuple[str, ...]
    ) -> Iterator[tuple[str, np.ndarray]]:
        logits = self._logits(sources, valid)
        best = logits.max(dim=-1).indices  # several times faster than argmax
        yield "map", best.short().cpu().numpy()[None]
        shares: dict[str, np.ndarray] = {}
        if (calibration := self.model.calibration) and CALIBRATED.intersection(names):
            scores = logits.permute(2, 0, 1).contiguous().cpu().numpy()
            shares["probabilities"] = calibration.probabilities(scores, axis=0)
            shares["confidence"] = shares["probabilities"].max(axis=0, keepdims=True)
            if "sets" in names:
                yield "sets", calibration.sets(shares["probabilities"], axis=0).view("uint8")
        if "hsi_weight" in names and isinstance(self.network, Qie):
            shares["hsi_weight"] = self.network.hsi_weight(*sources).cpu().numpy()
        for name in shares.keys() & set(names):
            yield name, (shares[name] * FIXED_POINT + 0.5).astype("uint16")
        if "applicability" in names and self.model.applicability:
            features = self.descriptors(sources, self.model.radius)
            unlike = self.model.applicability.unlike(features.reshape(valid.size, -1))
            yield "applicability", unlike.reshape(1, *valid.shape).view("uint8")

    def descriptors(self, sources: tuple[Tensor, Tensor], padding: int) -> np.ndarray:
        """What applicability compares, (rows, cols, features), for a prepared and padded block."""
        return descriptors(torch.cat(sources, dim=1).permute(0, 2, 3, 1), padding)[0].cpu().numpy()


def even_pieces(window: Window, side: int) -> Iterator[Window]:
    """Pieces of about `side`, without slivers whose halo would outweigh them."""
    rows, cols = (math.ceil(n / max(round(n / side), 1)) for n in (window.rows, window.cols))
    return window.pieces(rows, cols)
