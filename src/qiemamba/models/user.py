"""A researcher's own torch module, as a model."""

from collections.abc import Callable

from torch import Tensor, nn

from qiemamba.models.base import PatchNetwork
from qiemamba.models.declaration import PLAIN_RECIPE, Declaration, Shape
from qiemamba.settings import NetworkSettings

Factory = Callable[[int, int, int], nn.Module]  # from bands, LiDAR bands and classes


class UserNetwork(PatchNetwork):
    """Any module with a `radius`, whose `forward(hsi, lidar)` classifies windows."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.radius = module, int(getattr(module, "radius", 0))

    def classify(self, *sources: Tensor) -> Tensor:
        return self.module(*(source.contiguous() for source in sources)).flatten(1)


def declare(name: str, factory: Factory) -> Declaration:
    """Its inputs are scaled to [0, 1]."""

    def build(shape: Shape, _: NetworkSettings) -> UserNetwork:
        return UserNetwork(factory(shape.bands, shape.lidar_bands, shape.classes))

    return Declaration(name, name, build, recipe=PLAIN_RECIPE, savable=False)
