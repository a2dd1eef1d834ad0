"""Joining the sources, weighing them by confidence, and the head. Tensors are (..., dim)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from qiemamba.models.base import Freezable
from qiemamba.models.layers import Linear, mlp
from qiemamba.models.quantum import Averaged, Concatenated, Entangled, Entanglement, Superposition
from qiemamba.settings import Settings


def joiner(sources: int, settings: Settings) -> nn.Module:
    """What turns the sources' tokens into one state, in each variant of Table 14."""
    if settings.variant == "classical":
        return Averaged()
    if settings.variant == "no-superposition":
        return Concatenated(sources, settings.dim)
    return Entangled(
        Superposition(settings.dim, settings.complexity, settings.epsilon),
        Entanglement(settings.dim, settings.entanglement, settings.unitary),
    )


class ConfidenceFusion(nn.Module):
    """Eq. (37) to (40). Unless `learned`, the sources weigh the same."""

    def __init__(self, sources: int, dim: int, learned: bool) -> None:
        super().__init__()
        scorers = range(sources if learned and sources > 1 else 0)
        self.confidence = nn.ModuleList(mlp(dim, dim // 4, 1, nn.ReLU()) for _ in scorers)

    def first_weight(self, sources: Sequence[Tensor]) -> Tensor:
        """The first source's weight, (..., 1). The other has the rest."""
        if not self.confidence:
            return torch.full_like(sources[0][..., :1], 1 / len(sources))
        pairs = zip(self.confidence, sources, strict=True)
        first, second = (scorer(source).sigmoid() for scorer, source in pairs)  # Eq. (37)
        return (first - second).sigmoid()  # Eq. (38): a softmax of two

    def forward(self, measured: Tensor, sources: Sequence[Tensor]) -> Tensor:
        weight = self.first_weight(sources)
        return measured + torch.lerp(sources[-1], sources[0], weight)  # Eq. (40)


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
