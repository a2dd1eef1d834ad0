"""`qie-paper`: the network of the paper, run once for each pixel."""

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork, present
from qiemamba.models.convnext import PatchEncoder
from qiemamba.models.fusion import ConfidenceFusion, Head, joiner
from qiemamba.models.quantum import Measurement
from qiemamba.models.statespace import MambaBlock, QuantumMambaBlock, Scan, SelectiveScan
from qiemamba.settings import Settings


def _block(s: Settings) -> nn.Module:
    sizes = int(s.dim * s.expansion), s.state_size, s.sequence_length
    if s.variant == "classical":
        return MambaBlock(s.dim, *sizes)
    if s.selective:
        scan: Scan | SelectiveScan = SelectiveScan(*sizes, s.decoherence, s.decoherence_rate)
    else:
        scan = Scan(*sizes, s.decoherence, s.decoherence_rate, s.learn_decoherence)
    return QuantumMambaBlock(s.dim, scan, polar=s.decomposition == "amplitude-phase")


class QiePaper(PatchNetwork):
    def __init__(
        self, bands: int, lidar_bands: int, classes: int, settings: Settings | None = None
    ) -> None:
        super().__init__()
        s = settings or Settings.of("qie-paper")
        counts = [count for count in (bands, lidar_bands) if count]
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

    def encode(self, hsi: Tensor, lidar: Tensor) -> list[Tensor]:
        """Each source's tokens, (batch, L or 1, dim)."""
        pairs = zip(self.encoders, present(hsi, lidar), strict=True)
        return [encoder(patches.permute(0, 2, 3, 1)) for encoder, patches in pairs]

    def fuse(self, tokens: list[Tensor]) -> Tensor:
        """The features that the head classifies, (batch, dim)."""
        state = self.join(tokens, self.real_only)
        for block in self.blocks:
            state = block(state, mean_only=self.real_only and block is self.blocks[-1])  # Eq. (24)
        measured = self.measure(state).mean(dim=1)  # Eq. (36), (39)
        return self.fusion(measured, [source.mean(dim=1) for source in tokens])

    def classify(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self.head(self.fuse(self.encode(hsi, lidar)))
