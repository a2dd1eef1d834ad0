"""Mapping in torch: on a GPU, and with every model that has no graph for NumPy."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from qiemamba.classifier.weights import Modules
from qiemamba.models.base import Sources
from qiemamba.models.device import mixed_precision, own_stream
from qiemamba.models.parts.means import descriptors

PIECE_SIDE = {"cpu": 224, "cuda": 2048}


class OnTorch:
    """A `Backend` that holds frozen working copies of a preparation and a model."""

    def __init__(self, modules: Modules, device: torch.device) -> None:
        self.device, self.piece_side = device, PIECE_SIDE[device.type]
        self.preparation = copy.deepcopy(modules.preparation).to(device)
        self.model = modules.model.frozen(device)

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with torch.inference_mode(), own_stream(self.device):
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error

    def prepared(self, sources: Iterable[np.ndarray], scales: Iterable[float]) -> Sources:
        with self._working():
            return self.preparation.of_stored(sources, scales)

    def logits(self, sources: Sources, wanted: np.ndarray) -> np.ndarray:
        with self._working(), mixed_precision(self.device):
            logits = self.model.over(sources, torch.tensor(wanted))
            return logits.float().permute(2, 0, 1).contiguous().cpu().numpy()

    def logits_at(self, sources: Sources, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        with self._working(), mixed_precision(self.device):
            logits = self.model.at(sources, torch.tensor(rows).long(), torch.tensor(cols).long())
            return logits.float().cpu().numpy()

    def descriptors(self, sources: Sources, padding: int) -> np.ndarray:
        with self._working():
            return descriptors(sources, padding)[0].cpu().numpy()
