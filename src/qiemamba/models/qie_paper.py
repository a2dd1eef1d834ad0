"""`qie-paper`: the network of the paper, run once for each pixel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork, Sources, present
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, Shape
from qiemamba.models.parts.convnext import PatchEncoder
from qiemamba.models.parts.fusion import ConfidenceFusion, Head, joiner, joiner_settings
from qiemamba.models.parts.quantum import Measurement
from qiemamba.models.parts.statespace import MambaBlock, QuantumMambaBlock, Scan, SelectiveScan
from qiemamba.settings import NetworkSettings

DIM = 384
RECIPE = PLAIN_RECIPE | {
    "dim": DIM, "state_size": 64, "expansion": 3.0, "batch_size": 256, "optimiser": "adamw",
    "learning_rate": 5e-4, "weight_decay": 0.01, "schedule": "cosine", "class_weight_power": 1.0,
    "turns": True, "noise": 0.01, "dropout": 0.1,
}  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {  # the paper's choices for its three scenes
    "houston2013": {},
    "muufl": {
        "complexity": 1.0, "entanglement": 0.3, "decoherence": "non-markovian",
        "decoherence_rate": 0.015,
    },
    "augsburg": {
        "depths": (3, 3, 9, 3), "complexity": 1.0, "decoherence_rate": 0.1, "expansion": 2.5,
        "learning_rate": 1e-3, "batch_size": 32,
    },
}  # fmt: skip


def _block(s: NetworkSettings) -> nn.Module:
    sizes = int(s.dim * s.expansion), s.state_size, s.sequence_length
    if s.variant == "classical":
        return MambaBlock(s.dim, *sizes)
    if s.selective:
        scan: Scan | SelectiveScan = SelectiveScan(*sizes, s.decoherence, s.decoherence_rate)
    else:
        scan = Scan(*sizes, s.decoherence, s.decoherence_rate, s.learn_decoherence)
    return QuantumMambaBlock(s.dim, scan, polar=s.decomposition == "amplitude-phase")


class QiePaper(PatchNetwork):
    """The paper's QIE-Mamba network, which classifies each pixel from the patch around it."""

    def __init__(
        self,
        bands: int,
        lidar_bands: int,
        classes: int,
        settings: NetworkSettings | None = None,
        extra_bands: Sequence[int] = (),
    ) -> None:
        super().__init__()
        s = settings or NetworkSettings.among(RECIPE)
        s = replace(s, dim=s.dim or DIM)
        counts = [count for count in (bands, lidar_bands, *extra_bands) if count]
        classical = s.variant == "classical"
        self.radius = s.patch_size // 2
        self.real_only = classical or (s.measurement, s.decomposition) == ("real", "real-imaginary")
        self.encoders = nn.ModuleList(
            PatchEncoder(count, s.depths, s.dim, s.sequence_length) for count in counts
        )
        self.join = joiner(len(counts), s)
        self.blocks = nn.ModuleList(_block(s) for _ in range(s.blocks))
        self.measure = Measurement(s.dim, "real" if classical else s.measurement)
        self.fusion = ConfidenceFusion(len(counts), s.dim, learned=s.variant == "full")
        self.head = Head(s.dim, s.dim // 2, classes, s.dropout)

    def quantum_layers(self) -> list[nn.Module]:
        return [self.join, self.blocks, self.measure]

    def encode(self, sources: Sources) -> list[Tensor]:
        """Each source's tokens, (batch, L or 1, dim)."""
        pairs = zip(self.encoders, present(sources), strict=True)
        return [encoder(patches.permute(0, 2, 3, 1)) for encoder, patches in pairs]

    def fuse(self, tokens: list[Tensor]) -> Tensor:
        """The features that the head classifies, (batch, dim)."""
        state = self.join(tokens, self.real_only)
        for block in self.blocks:
            state = block(state, mean_only=self.real_only and block is self.blocks[-1])  # Eq. (24)
        measured = self.measure(state).mean(dim=1)  # Eq. (36), (39)
        return self.fusion(measured, [source.mean(dim=1) for source in tokens])

    def classify(self, *sources: Tensor) -> Tensor:
        return self.head(self.fuse(self.encode(sources)))


def _build(shape: Shape, settings: NetworkSettings) -> QiePaper:
    return QiePaper(shape.bands, shape.lidar_bands, shape.classes, settings, shape.extra_bands)


def _reads(settings: NetworkSettings) -> list[str]:
    names = ["depths", "patch_size", "sequence_length", "dim", "variant", "dropout"]
    names += ["blocks", "state_size", "expansion", *joiner_settings(settings.variant), *TRAINING]
    if settings.variant != "classical":
        names += ["selective", "decoherence", "decoherence_rate", "decomposition", "measurement"]
        if not settings.selective:
            names.append("learn_decoherence")
    return names


MODEL = Declaration(
    "qie-paper",
    "The paper's network, once for each pixel",
    _build,
    reads=_reads,
    recipe=RECIPE,
    presets=PRESETS,
    search={  # Table 7
        "depths": ((3, 3, 9, 3), (2, 2, 6, 2), (4, 4, 12, 4), (3, 3, 27, 3)),
        "state_size": (16, 8, 32, 64),
        "expansion": (2.0, 1.5, 2.5, 3.0),
        "blocks": (2, 1, 3, 4, 5),
        "entanglement": (0.3, 0.1, 0.5, 0.7, 1.0),
        "measurement": ("adaptive", "magnitude", "real", "phase"),
    },
    takes_extra=True,
    follows_paper=True,
)
