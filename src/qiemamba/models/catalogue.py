"""The table of models. To add one, declare it in a file of its own and give it a row here."""

from collections.abc import Collection, Mapping
from typing import Any, TypedDict

import torch

from qiemamba.errors import InputError, for_shell
from qiemamba.limits import check_limit
from qiemamba.models import qie, qie_paper
from qiemamba.models.baselines import calc, cnn1d, coupled, forest, hybridsn, mft, svm
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, Shape
from qiemamba.models.user import OwnModel, declare, is_own
from qiemamba.models.user_estimator import NAME_PREFIX
from qiemamba.settings import NetworkSettings

_ROWS = (
    qie.MODEL,
    qie_paper.MODEL,
    cnn1d.MODEL,
    hybridsn.MODEL,
    mft.MODEL,
    calc.MODEL,
    coupled.MODEL,
    forest.MODEL,
    svm.MODEL,
)
MODELS = {model.name: model for model in _ROWS}
PRESETS = {
    name: {"model": model.name, **values}
    for model in _ROWS
    for name, values in model.presets.items()
}


def declaration_of(name: str) -> Declaration:
    if is_own(name):
        raise InputError(f"{name} is your own network, which `train` and `compare` can fit.")
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]


def declaration_for(name: str, own: OwnModel | None) -> Declaration:
    """One of ours, or else the user's model `own`, which only a caller can give."""
    if own:
        return declare(name, own)
    if is_own(name):
        raise InputError(
            f"These settings are for the network {name}, which is imported only if you name it. "
            f"If you trust its code, give --model {for_shell(name)}"
        )
    return declaration_of(name)


def recipe_of(name: str) -> Mapping[str, Any]:
    """The settings in which a model, ours or a user's, differs from the defaults."""
    if name in MODELS:
        return MODELS[name].recipe
    return {} if name.startswith(NAME_PREFIX) else PLAIN_RECIPE


def settings_read_by(name: str, settings: NetworkSettings) -> Collection[str]:
    """The settings that a model, ours or a user's, reads besides those that all models read."""
    if name in MODELS:
        return MODELS[name].reads(settings)
    return () if name.startswith(NAME_PREFIX) else TRAINING


class ModelListing(TypedDict):
    parameters: int | None
    window: int | None
    summary: str


def list_models(bands: int, lidar_bands: int, classes: int) -> dict[str, ModelListing]:
    """Return each model's `parameters`, `window` and `summary`, by its name.

    The sizes are for a scene of so many `bands`, `lidar_bands` and `classes`, at default settings.

    >>> qiemamba.list_models(bands=144, lidar_bands=1, classes=15)["qie"]["window"]
    15
    """
    if min(bands, lidar_bands) < 0 or bands + lidar_bands < 1 or classes < 2:
        raise InputError("A model needs at least one band and two classes.")
    check_limit("The scene", "bands", max(bands, lidar_bands))
    check_limit("The scene", "classes", classes)
    shape = Shape((bands, lidar_bands), classes)
    return {name: _listed(declared, shape) for name, declared in MODELS.items()}


def _listed(declared: Declaration, shape: Shape) -> ModelListing:
    if objection := declared.objection(shape):
        return {"parameters": None, "window": None, "summary": objection}
    with torch.device("meta"):
        model = declared.untrained(shape, NetworkSettings.among(declared.recipe))
    window = 2 * model.radius + 1
    return {"parameters": model.parameter_count(), "window": window, "summary": declared.summary}
