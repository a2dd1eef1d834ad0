"""The models by name: what each reads, how its inputs are prepared, and how it is built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from qiemamba.errors import InputError
from qiemamba.limits import check_limit
from qiemamba.models.base import Network, UserNetwork
from qiemamba.models.baselines.calc import Calc
from qiemamba.models.baselines.cnn1d import Cnn1d
from qiemamba.models.baselines.coupled import CoupledCnn
from qiemamba.models.baselines.hybridsn import HybridSn
from qiemamba.models.baselines.mft import Mft
from qiemamba.models.classical import Classical, Forest, Svm
from qiemamba.models.prepare import Components, Preparation, Ranges, Spectra
from qiemamba.models.qie import Qie
from qiemamba.models.qie_paper import QiePaper
from qiemamba.settings import DEFAULTS, Settings

Factory = Callable[[int, int, int], nn.Module]  # from bands, LiDAR bands and classes


@dataclass(frozen=True)
class Kind:
    summary: str
    network: Callable[[int, int, int, Settings], Network]
    preparation: Callable[[int, int, int, Settings], Preparation] = Ranges
    fewest_bands: int = 0
    lidar: str = "optional"  # or "needed", or "unused"

    def objection(self, bands: int, lidar_bands: int) -> str | None:
        """Why these sources will not do, if they will not."""
        if bands < self.fewest_bands:
            return f"needs a cube of at least {self.fewest_bands} bands"
        return "needs LiDAR" if self.lidar == "needed" and not lidar_bands else None

    def build(
        self, bands: int, lidar_bands: int, classes: int, settings: Settings
    ) -> tuple[Preparation, Network]:
        if objection := self.objection(bands, lidar_bands):
            raise InputError(f"{settings.model} {objection}. Give that, or choose another --model.")
        preparation = self.preparation(bands, lidar_bands, classes, settings)
        return preparation, self.network(*preparation.channels, classes, settings)


def _fixed(network: Callable[[int, int, int], Any]) -> Callable[[int, int, int, Settings], Network]:
    return lambda bands, lidar_bands, classes, _: network(bands, lidar_bands, classes)


def _hybridsn(bands: int, lidar_bands: int, classes: int, settings: Settings) -> Network:
    if bands < 13:
        raise InputError(f"hybridsn needs at least 13 components, not {bands}. Set more.")
    return HybridSn(bands, lidar_bands, classes, settings.patch_size)


KINDS = {
    "qie": Kind("The paper's pipeline, fully convolutional", Qie, Spectra),
    "qie-paper": Kind("The paper's network, once for each pixel", QiePaper),
    "cnn1d": Kind(
        "1D-CNN of one spectrum (Hu 2015)",
        _fixed(Cnn1d),
        partial(Ranges, shared=True),
        fewest_bands=1,
        lidar="unused",
    ),
    "hybridsn": Kind(
        "3D and 2D CNN (Roy 2020)",
        _hybridsn,
        partial(Components, whiten=True),
        fewest_bands=1,
        lidar="unused",
    ),
    "mft": Kind("Fusion transformer (Roy 2023)", _fixed(Mft), fewest_bands=9, lidar="needed"),
    "calc": Kind("Coupled adversarial CNN (Lu 2023)", _fixed(Calc), fewest_bands=1, lidar="needed"),
    "coupled-cnn": Kind("Coupled CNN (Hang 2020)", _fixed(CoupledCnn), Components, 1, "needed"),
    "forest": Kind("Tuned random forest, for compare", _fixed(Forest), Spectra),
    "svm": Kind("Tuned RBF SVM, for compare", _fixed(Svm), Spectra),
}
CLASSICAL = ("forest", "svm")
assert KINDS.keys() == DEFAULTS.keys()


def kind_of(name: str, factory: Factory | None = None) -> Kind:
    """A built-in model, or a user's `factory`, whose inputs are scaled to [0, 1]."""
    if factory:
        return Kind(name, _fixed(lambda *counts: UserNetwork(factory(*counts))))
    if name not in KINDS:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(KINDS)}.")
    return KINDS[name]


def count_parameters(network: Network) -> int | None:
    """Trainable parameters, less CALC's discriminators. None for forests and SVMs."""
    named = network.named_parameters()
    count = sum(p.numel() for name, p in named if not name.startswith("discriminators"))
    return None if isinstance(network, Classical) else count


def list_models(bands: int, lidar_bands: int, classes: int) -> dict[str, dict[str, Any]]:
    """Each model's size and window at these shapes, with its default settings."""
    if min(bands, lidar_bands) < 0 or bands + lidar_bands < 1 or classes < 2:
        raise InputError("A model needs at least one band and two classes.")
    check_limit("The scene", "bands", max(bands, lidar_bands))
    check_limit("The scene", "classes", classes)
    listing: dict[str, dict[str, Any]] = {}
    for name, kind in KINDS.items():
        objection = kind.objection(bands, lidar_bands)
        listing[name] = {"parameters": None, "window": None, "summary": objection or kind.summary}
        if not objection:
            with torch.device("meta"):
                network = kind.build(bands, lidar_bands, classes, Settings.of(name))[1]
            listing[name].update(
                parameters=count_parameters(network), window=2 * network.radius + 1
            )
    return listing
