"""The state-space block with decoherence, Eq. (16) to (24), on sequences (batch, L, channels)."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from qiemamba.models.parts.quantum import State

CACHED_STATES = 2**17  # about as many as a processor's cache holds


def decoherence(model: str, rate: float | Tensor, steps: Tensor) -> Tensor:
    """Eq. (18). The paper prints t / L in the second model, but its own tables follow t."""
    return torch.exp(-rate * steps) if model == "markovian" else 1 / (1 + rate * steps)


class Scan(nn.Module):
    """Eq. (19) to (22): h = decoherence(t) A h + B z, and y = sum(C h) + D z.

    With A, B and C fixed, each output is a weighted sum of the inputs before it. The weights are
    computed from the parameters alone, so no state is ever formed for a batch.
    """

    def __init__(
        self, channels: int, states: int, length: int, model: str, rate: float, learn_rate: bool
    ) -> None:
        super().__init__()
        self.length, self.model = length, model
        self.a = nn.Parameter(torch.randn(channels, states) - 1)
        self.b = nn.Parameter(torch.randn(channels, states) / states**0.5)
        self.c = nn.Parameter(torch.randn(channels, states) / states**0.5)
        self.d = nn.Parameter(torch.ones(channels))
        self.rate: Tensor | float = nn.Parameter(torch.tensor(rate)) if learn_rate else rate

    @property
    def log_a(self) -> Tensor:
        return -F.softplus(self.a)  # the paper's sign puts A above 1, against its Theorem 2

    def decay(self) -> Tensor:
        steps = torch.arange(self.length, device=self.d.device, dtype=self.d.dtype)
        return decoherence(self.model, torch.as_tensor(self.rate).abs(), steps)

    def weights(self) -> Tensor:
        """(channels, t, s): how much input s adds to output t."""
        steps = torch.arange(self.length, device=self.d.device)
        lag = steps[:, None] - steps
        powers = (self.log_a[:, None] * steps[:, None]).clamp(min=-40).exp()  # no subnormals
        response = (powers * (self.b * self.c)[:, None]).sum(dim=-1)
        total = self.decay().log().cumsum(dim=0)
        survival = (total[:, None] - total).clamp(-40, 0).exp() * (lag >= 0)
        return response[:, lag.clamp(min=0)] * survival + self.d[:, None, None] * (lag == 0)

    def forward(self, z: Tensor) -> Tensor:
        """A sequence of one token stands for L equal ones."""
        if z.shape[1] == 1:
            return z * self.weights().sum(dim=2).T
        return torch.einsum("bsc,cts->btc", z, self.weights())


class SelectiveScan(nn.Module):
    """The scan of Gu and Dao (2023), whose step size, B and C depend on the input."""

    def __init__(self, channels: int, states: int, length: int, model: str, rate: float) -> None:
        super().__init__()
        rank = -(-channels // 32)
        self.sizes = [rank, states, states]
        self.select = nn.Linear(channels, sum(self.sizes), bias=False)
        self.step = nn.Linear(rank, channels)
        self.step.bias.data = torch.logspace(-3, -1, channels).expm1().log()
        self.a = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(channels, 1))
        self.d = nn.Parameter(torch.ones(channels))
        self.decay = decoherence(model, rate, torch.arange(length)).tolist()

    def forward(self, z: Tensor) -> Tensor:
        """The last token of a short sequence stands for all those that follow it."""
        low_rank, b, c = self.select(z).split(self.sizes, dim=-1)
        step, log_a = F.softplus(self.step(low_rank)), -self.a.exp()
        inputs = step, step * z, b, c
        parts: Iterable[Sequence[Tensor]] = [inputs]
        if z.is_cpu and not torch.compiler.is_exporting():
            items = max(CACHED_STATES // self.a.numel(), 1)
            parts = zip(*(x.split(items) for x in inputs), strict=True)
        y = torch.cat([checkpoint(self._scan, log_a, *part, use_reentrant=False) for part in parts])
        token = torch.arange(len(self.decay), device=z.device).clamp(max=z.shape[1] - 1)
        return y + self.d * z[:, token]

    def _scan(self, log_a: Tensor, step: Tensor, z: Tensor, b: Tensor, c: Tensor) -> Tensor:
        steps, zs = step[..., None].unbind(1), z[..., None].unbind(1)
        bs, cs, outputs = b[:, :, None].unbind(1), c[:, :, None].unbind(1), []
        h = zs[0] * bs[0]
        for t, decay in enumerate(self.decay):
            if t < len(steps):
                kept, added, read = (steps[t] * log_a).exp(), zs[t] * bs[t], cs[t]
            if t:
                h = torch.addcmul(added, kept, h, value=decay)
            outputs.append(read @ h.mT)
        return torch.cat(outputs, dim=1)


class QuantumMambaBlock(nn.Module):
    """Two paths that share one scan: real and imaginary or, if `polar`, amplitude and phase."""

    def __init__(self, dim: int, scan: Scan | SelectiveScan, polar: bool) -> None:
        super().__init__()
        self.scan, self.polar = scan, polar
        self.paths = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, len(scan.d), bias=False))  # Eq. (16-17)
            for _ in range(2)
        )
        self.out = nn.Linear(len(scan.d), dim, bias=False)

    def forward(self, state: State, mean_only: bool = False) -> State:
        """With `mean_only`, the sequence is averaged ahead of the linear output projection."""
        outputs = []
        for path, part in zip(self.paths, state.polar() if self.polar else state, strict=True):
            if part is not None:
                y = self._scan_mean(path(part)) if mean_only else self.scan(path(part))
                outputs.append(self.out(y))  # Eq. (23)
        if self.polar:
            amplitude, phase = outputs
            return State(amplitude * phase.cos(), amplitude * phase.sin())
        return State(*outputs)

    def _scan_mean(self, z: Tensor) -> Tensor:
        if isinstance(self.scan, Scan) and z.shape[1] == 1:  # it only scales each channel
            return z * self.scan.weights().sum(dim=2).mean(dim=1)
        return self.scan(z).mean(dim=1, keepdim=True)


class MambaBlock(nn.Module):
    """Table 14's classical block: a gated selective scan of real tokens, without decoherence."""

    def __init__(self, dim: int, channels: int, states: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.enter = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 2 * channels, bias=False))
        self.causal = nn.Conv1d(channels, channels, 4, padding=3, groups=channels)
        self.scan = SelectiveScan(channels, states, length, "markovian", 0.0)
        self.out = nn.Linear(channels, dim, bias=False)

    def forward(self, state: State, mean_only: bool = False) -> State:
        z, gate = self.enter(state.real).chunk(2, dim=-1)
        if z.shape[1] == 1:  # equal tokens differ only until they fill the causal filter
            z = z.expand(-1, min(self.causal.kernel_size[0], self.length), -1)
        z = F.silu(self.causal(z.mT)[..., : z.shape[1]].mT)
        return State(state.real + self.out(self.scan(z) * F.silu(gate)))
