"""1D-CNN: Hu, Huang, Wei, Zhang and Li, Journal of Sensors, 258619, 2015."""

import math
from functools import partial

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, of_two_sources
from qiemamba.models.parts.layers import initialise
from qiemamba.models.prepare import Ranges, Steps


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
        initialise(self, partial(nn.init.uniform_, a=-0.05, b=0.05), nn.init.zeros_)

    def classify(self, *sources: Tensor) -> Tensor:
        return self.layers(sources[0].flatten(1)[:, None])


MODEL = Declaration(
    "cnn1d",
    "1D-CNN of one spectrum (Hu 2015)",
    of_two_sources(Cnn1d),
    Steps(cube=lambda bands, *_: Ranges(bands, shared=True)),
    reads=lambda _: TRAINING,
    # Adam, because with a few thousand labels the published SGD learns only the commonest class.
    recipe=PLAIN_RECIPE | {"batch_size": 100, "schedule": "plateau"},
    fewest_bands=1,
    preview_pixels=700_000,
)
