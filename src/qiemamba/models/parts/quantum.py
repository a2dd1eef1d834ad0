"""Superposition, entanglement and measurement, on tensors of shape (..., dim).

A complex state is a pair of real tensors, which every device, precision and exporter supports.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qiemamba.models.base import Freezable
from qiemamba.models.parts.layers import Linear, mlp, pointwise


class State(NamedTuple):
    """`imag` is None where nothing downstream reads it."""

    real: Tensor
    imag: Tensor | None = None

    def complex(self) -> Tensor:
        assert self.imag is not None
        return torch.complex(self.real, self.imag)

    def polar(self) -> tuple[Tensor, Tensor]:
        assert self.imag is not None
        real, imag = self.real.float(), self.imag.float()
        return (real**2 + imag**2 + 1e-24).sqrt(), torch.atan2(imag, real)


class Superposition(nn.Module):
    """Eq. (7) to (10). All sources share the two encoders."""

    def __init__(self, dim: int, complexity: float, epsilon: float = 1e-8) -> None:
        super().__init__()
        hidden = max(int(dim * complexity), 1)
        self.amplitude = mlp(dim, hidden, dim, nn.GELU())
        self.phase = mlp(dim, hidden, dim, nn.GELU())
        self.epsilon = epsilon

    def amplitudes(self, sources: Sequence[Tensor]) -> list[Tensor]:
        return [self.amplitude(source).float().sigmoid_() for source in sources]  # Eq. (7)

    def terms(self, sources: Sequence[Tensor]) -> list[State]:
        """Each source's part of the state."""
        amplitudes = self.amplitudes(sources)
        energy = amplitudes[0].square().add_(self.epsilon)
        for amplitude in amplitudes[1:]:
            energy.addcmul_(amplitude, amplitude)
        normaliser, terms = energy.rsqrt_(), []
        for source, amplitude in zip(sources, amplitudes, strict=True):
            # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is several times faster.
            phase = self.phase(source).mul_(2).sigmoid_().mul(2 * math.pi).sub_(math.pi)  # Eq. (8)
            weighted = amplitude * normaliser * source  # Eq. (9)
            terms.append(State(weighted * phase.cos(), weighted * phase.sin()))
        return terms

    def forward(self, sources: Sequence[Tensor]) -> State:
        parts = zip(*self.terms(sources), strict=True)
        return State(*(sum(part[1:], part[0]) for part in parts))  # Eq. (10)


def unitary(raw: Tensor, strength: float, method: str) -> Tensor:
    """Eq. (11) to (13), from any real square matrix.

    The paper's generator, i times a skew matrix, is Hermitian and gives no unitary. This one is
    skew-Hermitian, with the same number of parameters.
    """
    generator = strength * torch.complex(raw - raw.T, raw + raw.T) / 2  # Eq. (11)
    if method == "exponential":
        return torch.linalg.matrix_exp(generator)  # Eq. (12)
    identity = torch.eye(len(raw), device=raw.device)
    return 2 * torch.linalg.inv_ex(identity - generator / 2)[0] - identity  # Eq. (13), rearranged


class Entanglement(Freezable):
    def __init__(self, dim: int, strength: float, method: str) -> None:
        super().__init__()
        self.raw = nn.Parameter(0.01 * torch.randn(dim, dim))
        self.strength, self.method = strength, method
        self.fixed: Tensor | None
        self.register_buffer("fixed", None)

    def _matrices(self) -> Tensor:
        gate = unitary(self.raw, self.strength, self.method).T
        return torch.stack([gate.real, gate.imag])

    def forward(self, state: State, real_only: bool = False) -> State:
        """Eq. (15): the state times the conjugate of the gate."""
        assert state.imag is not None
        real, imag = self._matrices() if self.fixed is None else self.fixed
        return State(
            pointwise(state.real, real).add_(pointwise(state.imag, imag)),
            None if real_only else pointwise(state.imag, real) - pointwise(state.real, imag),
        )

    def freeze(self) -> None:
        self.fixed = self._matrices()


class Entangled(nn.Module):
    """Sources to one entangled state."""

    def __init__(self, superposition: Superposition, entanglement: Entanglement) -> None:
        super().__init__()
        self.superposition, self.entanglement = superposition, entanglement

    def forward(self, sources: Sequence[Tensor], real_only: bool) -> State:
        return self.entanglement(self.superposition(sources), real_only)


class Concatenated(nn.Module):
    """Table 14's stand-in for Eq. (7) to (15): concatenate and project."""

    def __init__(self, sources: int, dim: int) -> None:
        super().__init__()
        self.real, self.imag = Linear(sources * dim, dim), Linear(sources * dim, dim)

    def forward(self, sources: Sequence[Tensor], real_only: bool) -> State:
        joined = torch.cat(list(sources), dim=-1)
        return State(self.real(joined), None if real_only else self.imag(joined))


class Averaged(nn.Module):
    """Table 14's classical fusion."""

    def forward(self, sources: Sequence[Tensor], real_only: bool) -> State:
        return State(torch.stack(list(sources)).mean(dim=0))


class Measurement(nn.Module):
    """Eq. (26) to (36) on (batch, L, dim). All but "magnitude" are the same function."""

    def __init__(self, dim: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.confidence = mlp(dim, dim // 2, 1, nn.ReLU())

    def forward(self, state: State) -> Tensor:
        if self.kind == "real":
            return state.real  # Eq. (31)
        magnitude, angle = state.polar()  # Eq. (26)
        if self.kind == "magnitude":
            return magnitude  # Eq. (30)
        phase_aware = magnitude * angle.cos()  # Eq. (32)
        if self.kind == "phase":
            return phase_aware
        confidence = self.confidence(magnitude.mean(dim=1, keepdim=True)).sigmoid()  # Eq. (27-29)
        draw = torch.rand_like(magnitude[..., :1]) if self.training else 0.5  # Eq. (33)
        return torch.where(confidence > draw, phase_aware, state.real)  # Eq. (34), (35)
