"""Running a classifier on blocks, in pieces small enough for the processor's cache."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.classifier.trained import Trained
from qiemamba.geo.grid import Window
from qiemamba.mapping.engine import Job, even_pieces
from qiemamba.mapping.products import CALIBRATED, FIXED_POINT
from qiemamba.models.drivers import may_have_gpu
from qiemamba.models.windows import DESCRIPTOR_RADIUS
from qiemamba.parallel import one_blas_thread
from qiemamba.scene.view import LIDAR, Block

SMALLEST_PIECE = 16


class Backend(Protocol):
    """Computes a classifier's outputs, in NumPy or torch. Prepared sources are in its own form."""

    piece_side: int  # of the pieces that it is fastest on

    def prepared(self, sources: Iterable[np.ndarray], scales: Iterable[float]) -> Any:
        """From each source's (bands, rows, cols) of any type, and what makes those true values."""

    def logits(self, sources: Any, wanted: np.ndarray) -> np.ndarray:
        """(classes, rows, cols), inside the model's halo. They are arbitrary where not wanted."""

    def logits_at(self, sources: Any, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """(pixels, classes), of some pixels inside the model's halo."""

    def descriptors(self, sources: Any, padding: int) -> np.ndarray:
        """What applicability compares: local means (rows, cols, channels), without the padding."""


def backend_for(classifier: Trained, device: str) -> Backend:
    """NumPy for `qie` on a processor, and otherwise torch, which is imported only here."""
    traced = classifier.weights.traced
    if traced and (device == "cpu" or (device == "auto" and not may_have_gpu())):
        return traced
    from qiemamba.classifier.on_torch import OnTorch
    from qiemamba.models.device import CPU, choose_device

    chosen = choose_device(device)
    return traced if traced and chosen == CPU else OnTorch(classifier.weights.modules, chosen)


class Predictor:
    """The tile engine's `Mapper` for a classifier. Each process makes its own working copy."""

    def __init__(self, classifier: Trained, device: str) -> None:
        self.classifier = replace(classifier, report=None, list_doubtful=None)
        self.device = device
        self.target = classifier.target
        self.radius, self.patchwise = classifier.radius, classifier.patchwise
        self._backend: Backend | None = None
        self._shrunk = 1  # by how much pieces are smaller than usual, for want of memory

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_backend": None}

    @property
    def key(self) -> str:
        return self.classifier.key

    @property
    def backend(self) -> Backend:
        with _CHOOSING_BACKEND:
            self._backend = self._backend or backend_for(self.classifier, self.device)
        return self._backend

    def prepared(self, sources: Mapping[str, np.ndarray], scales: Mapping[str, float]) -> Any:
        return self.backend.prepared(sources.values(), scales.values())

    @one_blas_thread()
    def logits_at(
        self, block: Block, scales: Mapping[str, float], rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray:
        return self.backend.logits_at(self.prepared(block.sources, scales), rows, cols)

    @one_blas_thread()
    def layers(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        while True:
            side = self.backend.piece_side // self._shrunk
            try:
                return self._in_pieces(block, scales, products, side)
            except MemoryError:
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
        self, sources: Any, valid: np.ndarray, products: tuple[str, ...]
    ) -> Iterator[tuple[str, np.ndarray]]:
        calibration, applicability = self.classifier.calibration, self.classifier.applicability
        logits = self.backend.logits(sources, valid)
        mapped = self.target.stored(logits)
        yield "map", mapped
        if "interval" in products and self.classifier.interval:
            yield "interval", np.concatenate(self.classifier.interval.around(mapped))
        shares: dict[str, np.ndarray] = {}
        if calibration and CALIBRATED.intersection(products):
            shares["probabilities"] = calibration.probabilities(logits, axis=0)
            shares["confidence"] = shares["probabilities"].max(axis=0, keepdims=True)
            if "sets" in products:
                yield "sets", calibration.sets(shares["probabilities"], axis=0).view("uint8")
        for name in shares.keys() & set(products):
            yield name, (shares[name] * FIXED_POINT + 0.5).astype("uint16")
        if "applicability" in products and applicability:
            features = self.backend.descriptors(sources, self.radius).reshape(valid.size, -1)
            unlike = applicability.unlike(features).reshape(1, *valid.shape)
            yield "applicability", unlike.view("uint8")


_CHOOSING_BACKEND = threading.Lock()


@one_blas_thread()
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
        features = predictor.backend.descriptors(sources, reach)
        found.append(features[whole & mapped[centres]][::7])
    if not sum(map(len, found)):
        return None
    return float(applicability.unlike(np.concatenate(found)).mean())
