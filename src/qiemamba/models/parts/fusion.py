"""Joining the sources, weighing them by confidence, and the head. Tensors are (..., dim)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from qiemamba.models.base import Freezable
from qiemamba.models.parts.layers import Linear, mlp
from qiemamba.models.parts.quantum import (
    Averaged,
    Concatenated,
    Entangled,
    Entanglement,
    Superposition,
)
from qiemamba.settings import NetworkSettings


def joiner(sources: int, settings: NetworkSettings) -> nn.Module:
    """What turns the sources' tokens into one state, in each variant of Table 14."""
    if settings.variant == "classical":
        return Averaged()
    if settings.variant == "no-superposition":
        return Concatenated(sources, settings.dim)
    return Entangled(
        Superposition(settings.dim, settings.complexity, settings.epsilon),
        Entanglement(settings.dim, settings.entanglement, settings.unitary),
    )


def joiner_settings(variant: str) -> tuple[str, ...]:
    """The settings that only `joiner` reads, in this variant."""
    if variant in ("classical", "no-superposition"):
        return ()
    return "complexity", "epsilon", "entanglement", "unitary"


class ConfidenceFusion(nn.Module):
    """Eq. (37) to (40). Unless `learned`, the sources weigh the same."""

    def __init__(self, sources: int, dim: int, learned: bool) -> None:
        super().__init__()
        scorers = range(sources if learned and sources > 1 else 0)
        self.confidence = nn.ModuleList(mlp(dim, dim // 4, 1, nn.ReLU()) for _ in scorers)

    def weights(self, sources: Sequence[Tensor]) -> list[Tensor]:
        """Each source's weight, (..., 1)."""
        if not self.confidence:
            return [torch.full_like(x.narrow(-1, 0, 1), 1 / len(sources)) for x in sources]
        pairs = zip(self.confidence, sources, strict=True)
        powers = [scorer(source).sigmoid().exp() for scorer, source in pairs]  # Eq. (37)
        total = sum(powers[1:], powers[0])
        return [power / total for power in powers]  # Eq. (38); torch's softmax is slow on so few

    def forward(self, measured: Tensor, sources: Sequence[Tensor]) -> Tensor:
        for weight, source in zip(self.weights(sources), sources, strict=True):
            measured = torch.addcmul(measured, weight, source)  # Eq. (40)
        return measured


class Head(Freezable):
    def __init__(
        self,
        dim: int,
        hidden: int,
        classes: int,
        dropout: float,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
    ) -> None:
        super().__init__()
        self.norm, self.hidden, self.out = norm(dim), Linear(dim, hidden), Linear(hidden, classes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, fused: Tensor) -> Tensor:
        return self.out(self.dropout(self.hidden(self.norm(fused)).relu_()))  # Eq. (41) to (43)

    def freeze(self) -> None:
        self.norm = self.hidden.absorb(self.norm)
