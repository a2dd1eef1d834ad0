"""Bringing what earlier releases saved up to date, one format version at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.progress import note
from qiemamba.settings import ProtocolSettings

FORMAT_VERSION = 4
FEWEST_IN_AN_OLD_RUN = 40  # its config.toml lists every setting, and no version
RADIUS_OF_TUNED_MODELS = 7  # by default. With another, only the squares are left to go by
RETIRED_SWITCHES = ("jitter", "cut_mix")
RECIPE_OF_A_CONTEXT = (  # settings whose values for an earlier `qie` would not suit today's
    "context", "components", "height_steps", "dim", "dropout", "epochs", "batch_size", "optimiser",
    "learning_rate", "encoder_learning_rate", "weight_decay", "noise",
)  # fmt: skip


@dataclass
class Saved:
    """A model file's contents: JSON values and tensors, each by name. A config has no tensors."""

    described: dict[str, Any]
    tensors: dict[str, np.ndarray]
    retired: list[str] = field(default_factory=list)  # the settings that migrating took out
    version: int = FORMAT_VERSION  # that it was written in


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
    saved.tensors.setdefault("preparation.classes", np.array(classes, "int64"))
    for old, new in _STEPS_OF_FORMAT_2.items():
        renamed = {re.sub(f"^{old}", new, name): tensor for name, tensor in saved.tensors.items()}
        saved.tensors = renamed
    for name, tensor in list(saved.tensors.items()):
        if name.startswith("preparation.") and not tensor.size:  # of a source left out
            del saved.tensors[name]


def _from_3(saved: Saved) -> None:
    """Muon and two augmentations were retired. What was added defaults to what came before."""
    settings = saved.described["settings"]
    retired = [*RETIRED_SWITCHES, *(["optimiser"] if settings.get("optimiser") == "muon" else [])]
    for name in retired:
        if settings.pop(name, None):
            saved.retired.append(name)
    if settings.get("model", "qie") != "qie":  # other models stated a context, and had none
        settings.pop("context", None)
    if settings.get("selected_on"):
        _forget_exact_places(settings)


def _forget_exact_places(settings: dict[str, Any]) -> None:
    """`tune` wrote down every pixel that it selected on."""
    from qiemamba.labels.footprint import SplitRecipe, coarsened  # slow to import

    protocol = ProtocolSettings.among(settings)
    recipe = SplitRecipe.of(protocol, RADIUS_OF_TUNED_MODELS)
    settings["selected_on"] = coarsened(protocol.selected_on, recipe)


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


def config_version(written: dict[str, Any], file: object) -> int | None:
    """The format of a run's config.toml, or None for a file of settings that a user wrote."""
    if "format_version" in written:
        return version_of(written["format_version"], file)
    if "damp_noise" in written and len(written) >= FEWEST_IN_AN_OLD_RUN:
        return 2 if "context" in written else 1
    return None


def migrated_config(written: dict[str, Any], version: int, file: object) -> dict[str, Any]:
    """A run's settings as they train today. Those that are retired are named in a note."""
    settings = {name: value for name, value in written.items() if name != "format_version"}
    saved = Saved({"settings": settings}, {})
    migrate(saved, version)
    if settings.get("context", "means") != "means":
        saved.retired += [name for name in RECIPE_OF_A_CONTEXT if name in settings]
    retired = sorted(set(saved.retired))
    if retired:
        note(f"Today's recipe replaces these settings of {file}: {', '.join(retired)}.")
    return {name: value for name, value in settings.items() if name not in retired}
