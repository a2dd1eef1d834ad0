"""Building a classifier's torch modules, and giving them the arrays of its file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.file import part_of, undamaged
from qiemamba.classifier.trained import not_savable
from qiemamba.classifier.weights import Modules
from qiemamba.errors import InputError, for_shell
from qiemamba.models.base import Network
from qiemamba.models.catalogue import declaration_for
from qiemamba.models.declaration import Shape
from qiemamba.models.device import Seeded
from qiemamba.models.user import Factory, is_own, name_of, resolve
from qiemamba.models.user_network import Misfit, UsersFault


def built(
    settings: Settings,
    counts: list[int],
    classes: int,
    arrays: Mapping[str, np.ndarray],
    path: Path,
    network: str | Factory | None,
) -> Modules:
    """The modules that were saved at `path`, with the caller's `network` if it is a user's."""
    own = _own_network(settings.model, path, network)
    try:
        with undamaged(path, unless=UsersFault):
            return _filled(settings, Shape(counts, classes), own, arrays)
    except Misfit as error:
        assert own
        raise InputError(
            f"{name_of(own)} does not fit the weights in {path}: {error}. "
            f"Give --network the code that was trained as {settings.model}, or train again."
        ) from error


def _own_network(model: str, path: Path, network: str | Factory | None) -> Factory | None:
    """What builds a user's network. The caller must give it: nothing the file names is imported."""
    if network and not is_own(model):
        raise InputError(f"{path} holds a {model} model, which is built in. Leave out --network.")
    if is_own(model) and not network:
        raise InputError(
            f"{path} holds the weights of a user's own network, but not its code. If you trust "
            f"that code, give --network {for_shell(model)} (in Python, network={model!r} or "
            "the class itself), with the place where it is now."
        )
    return resolve(network) if network else None


def _filled(
    settings: Settings, shape: Shape, own: Factory | None, arrays: Mapping[str, np.ndarray]
) -> Modules:
    declared = declaration_for(name_of(own) if own else settings.model, own)
    prepared_for = Shape(shape.counts, int(arrays["preparation.classes"]))
    if own and (objection := declared.objection(prepared_for)):
        raise Misfit(f"it {objection}")
    preparation = declared.preparation(prepared_for, settings)
    with Seeded(settings.seed).turn():  # as in training, for what a user's network draws and keeps
        network = declared.build(Shape(preparation.channels, shape.classes), settings)
    if not isinstance(network, Network):
        raise not_savable(settings.model)
    preparation.load_state_dict(_tensors(arrays, "preparation"))
    network.take(_tensors(arrays, "network"))
    return Modules(preparation, network.eval())


def _tensors(arrays: Mapping[str, np.ndarray], part: str) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in part_of(arrays, part).items()}
