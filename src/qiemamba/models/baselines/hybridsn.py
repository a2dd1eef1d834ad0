"""HybridSN: Roy, Krishna, Dubey and Chaudhuri, IEEE GRSL 17(2), 2020."""

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork


class HybridSn(PatchNetwork):
    """`bands` are principal components, at least 13 of them."""

    def __init__(self, bands: int, lidar_bands: int, classes: int, window: int = 25) -> None:
        super().__init__()
        self.radius = window // 2
        self.layers = nn.Sequential(
            *(nn.Conv3d(1, 8, (7, 3, 3)), nn.ReLU()),
            *(nn.Conv3d(8, 16, (5, 3, 3)), nn.ReLU()),
            *(nn.Conv3d(16, 32, 3), nn.ReLU(), nn.Flatten(1, 2)),
            *(nn.Conv2d(32 * (bands - 12), 64, 3), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(64 * (window - 8) ** 2, 256), nn.ReLU(), nn.Dropout(0.4)),
            *(nn.Linear(256, 128), nn.ReLU(), nn.Dropout(0.4)),
            nn.Linear(128, classes),
        )
        for name, parameter in self.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(parameter)

    def classify(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self.layers(hsi[:, None].contiguous())
