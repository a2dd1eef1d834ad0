"""What a model says of itself. Each model's file ends with its `Declaration`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qiemamba.errors import InputError
from qiemamba.models.base import Model
from qiemamba.models.prepare import Preparation, Steps
from qiemamba.settings import NetworkSettings, TrainingSettings

TRAINING = tuple(TrainingSettings.names())  # what a network that learns from windows reads
PLAIN_RECIPE: dict[str, Any] = {  # where the published recipes start from
    "heights": "raw",
    "epochs": 100,
    "batch_size": 64,
    "optimiser": "adam",
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "schedule": "constant",
    "class_weight_power": 0.0,
    "turns": False,
    "noise": 0.0,
}


@dataclass(frozen=True)
class Shape:
    """How many bands each source has, and how many classes there are."""

    counts: Sequence[int]  # the cube, the LiDAR, then any others
    classes: int

    @property
    def bands(self) -> int:
        return self.counts[0]

    @property
    def lidar_bands(self) -> int:
        return self.counts[1]

    @property
    def extra_bands(self) -> Sequence[int]:
        return self.counts[2:]


@dataclass(frozen=True)
class Declaration:
    """How to build a model, which settings it reads, and what it can do."""

    name: str
    summary: str
    build: Callable[[Shape, NetworkSettings], Model]  # from the shape of the prepared sources
    steps: Steps = field(default_factory=Steps)

    # Settings. `reads` names those that take effect, besides the ones that all models share.
    # It may depend on their values, as when a variant leaves a layer out. Any other is refused.
    reads: Callable[[NetworkSettings], Collection[str]] = lambda settings: ()
    recipe: Mapping[str, Any] = field(default_factory=dict)  # where it differs from the defaults
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # names for --config
    adapting: Mapping[str, Any] = field(default_factory=dict)  # further changes under --from
    search: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # initial values come first
    # The values that it takes for settings left open, given the number of classes
    settled: Callable[[NetworkSettings, int], Mapping[str, Any]] = lambda settings, classes: {}
    check: Callable[[NetworkSettings], None] = lambda settings: None

    # What it can do
    fewest_bands: int = 0
    needs_lidar: bool = False
    takes_extra: bool = False
    needs_every_source: bool = False  # to do without one, it must be given that one blank
    savable: bool = True
    quick: bool = False  # it trains in seconds, so each quarter of the labels can be held out
    follows_paper: bool = False  # the paper's probes can look inside it
    preview_pixels: int = 10_000  # what it maps in a few seconds

    def objection(self, shape: Shape) -> str | None:
        """Why the model cannot take these sources, or None if it can."""
        if shape.bands < self.fewest_bands:
            return f"needs a cube of at least {self.fewest_bands} bands"
        if self.needs_lidar and not shape.lidar_bands:
            return "needs LiDAR"
        if shape.extra_bands and not self.takes_extra:
            return "cannot take --extra sources"
        return None

    def preparation(self, shape: Shape, settings: NetworkSettings) -> Preparation:
        self.check(settings)
        if objection := self.objection(shape):
            raise InputError(
                f"{self.name} {objection}. Change the sources, or choose another model."
            )
        return self.steps.build(shape.counts, shape.classes, settings)

    def untrained(self, shape: Shape, settings: NetworkSettings) -> Model:
        """The model for sources of this shape, before they are prepared."""
        channels = self.preparation(shape, settings).channels
        return self.build(Shape(channels, shape.classes), settings)


def of_two_sources(
    network: Callable[[int, int, int], Model],
) -> Callable[[Shape, NetworkSettings], Model]:
    """A builder for a network made from the counts of bands, LiDAR bands and classes alone."""
    return lambda shape, _: network(shape.bands, shape.lidar_bands, shape.classes)
