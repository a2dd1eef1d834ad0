"""Bringing what earlier releases saved up to date, one format version at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qiemamba.errors import InputError

FORMAT_VERSION = 4
FEWEST_IN_AN_OLD_RUN = 40  # its config.toml lists every setting, and no version


@dataclass
class Saved:
    """A model file's contents: JSON values and tensors, each by name. A config has no tensors."""

    described: dict[str, Any]
    tensors: dict[str, Tensor]


def _from_1(saved: Saved) -> None:
    """`qie` gained smoothing. Until then, it had blocks in its place."""
    saved.described["settings"]["context"] = "blocks"


def _from_2(saved: Saved) -> None:
    """Each source gained a preparation step of its own. Noise damping lives on in the gains."""
    saved.described["settings"].pop("damp_noise", None)
    saved.described["settings"] |= {"min_height": 0.0, "height_steps": 0}
    if not saved.tensors:
        return
    saved.described |= {"min_height": 0.0, "offset": None, "learned_on": None}
    saved.described["sensor"] |= {"extra": {}, "pixel_is_nominal": True}
    classes = len(saved.described["classes"]["codes"])
    saved.tensors.setdefault("preparation.classes", torch.tensor(classes))
    for old, new in _STEPS_OF_FORMAT_2.items():
        renamed = {re.sub(f"^{old}", new, name): tensor for name, tensor in saved.tensors.items()}
        saved.tensors = renamed
    for name, tensor in list(saved.tensors.items()):
        if name.startswith("preparation.") and not tensor.numel():  # of a source left out
            del saved.tensors[name]


def _from_3(saved: Saved) -> None:
    """What format 4 added has a default, which is what earlier models did."""


_STEPS_OF_FORMAT_2 = {
    "preparation.hsi": "preparation.steps.0.rescale",
    "preparation.axes": "preparation.steps.0.axes",
    "preparation.centre": "preparation.steps.0.centre",
    "preparation.lidar": "preparation.steps.1.rescale",
}
MIGRATIONS: dict[int, Callable[[Saved], None]] = {1: _from_1, 2: _from_2, 3: _from_3}


def version_of(stated: object, file: object) -> int:
    if str(stated) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{file} has format version {stated}, and this qiemamba reads up to {FORMAT_VERSION}. "
            "Upgrade qiemamba, or give a file that it wrote."
        )
    return int(str(stated))


def migrate(saved: Saved, version: int) -> None:
    for earlier in range(version, FORMAT_VERSION):
        MIGRATIONS[earlier](saved)


def migrated_config(written: dict[str, Any], file: object) -> dict[str, Any]:
    """The settings of a TOML file. One that a user wrote is of the present format."""
    settings = dict(written)
    stated = settings.pop("format_version", None)
    if stated is None and "damp_noise" in settings and len(settings) >= FEWEST_IN_AN_OLD_RUN:
        stated = 2 if "context" in settings else 1
    migrate(Saved({"settings": settings}, {}), version_of(stated or FORMAT_VERSION, file))
    return settings
