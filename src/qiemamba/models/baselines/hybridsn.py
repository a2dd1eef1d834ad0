"""HybridSN: Roy, Krishna, Dubey and Chaudhuri, IEEE GRSL 17(2), 2020."""

from torch import Tensor, nn

from qiemamba.errors import InputError
from qiemamba.models.base import PatchNetwork
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration
from qiemamba.models.parts.layers import initialise
from qiemamba.models.prepare import Components, Steps
from qiemamba.settings import NetworkSettings


class HybridSn(PatchNetwork):
    """`bands` are principal components, at least 13 of them."""

    def __init__(self, bands: int, classes: int, window: int = 25) -> None:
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
        initialise(self, nn.init.xavier_uniform_, nn.init.zeros_)

    def classify(self, *sources: Tensor) -> Tensor:
        return self.layers(sources[0][:, None].contiguous())


def _require_components(settings: NetworkSettings) -> None:
    if settings.components < 13:
        raise InputError(
            f"hybridsn needs at least 13 components, not {settings.components}. Set more."
        )


MODEL = Declaration(
    "hybridsn",
    "3D and 2D CNN (Roy 2020)",
    lambda shape, settings: HybridSn(shape.bands, shape.classes, settings.patch_size),
    Steps(cube=lambda bands, _, settings: Components(bands, settings.components, whiten=True)),
    reads=lambda _: ("components", "patch_size", *TRAINING),
    recipe=PLAIN_RECIPE
    | {
        "components": 30,
        "patch_size": 25,
        "batch_size": 256,
        "schedule": "inverse",
        "keep": "best",
    },
    check=_require_components,
    fewest_bands=1,
)
