"""1D-CNN: Hu, Huang, Wei, Zhang and Li, Journal of Sensors, 258619, 2015."""

import math

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork


class Cnn1d(PatchNetwork):
    radius = 0

    def __init__(self, bands: int, lidar_bands: int, classes: int) -> None:
        super().__init__()
        kernel = math.ceil(bands / 9)
        pool = math.ceil(kernel / 5)
        self.layers = nn.Sequential(
            nn.Conv1d(1, 20, kernel),
            nn.MaxPool1d(pool),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(20 * ((bands - kernel + 1) // pool), 100),
            nn.Tanh(),
            nn.Linear(100, classes),
        )
        for name, parameter in self.named_parameters():
            bound = 0.05 if name.endswith("weight") else 0
            nn.init.uniform_(parameter, -bound, bound)

    def classify(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self.layers(hsi.flatten(1)[:, None])
