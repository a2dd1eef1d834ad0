"""Starting a network from a trained one, whose list of classes may differ."""

import numpy as np
import torch

from qiemamba.classifier.classifier import Classifier
from qiemamba.labels.classes import Classes
from qiemamba.models.base import Model, Network
from qiemamba.models.declaration import Declaration, Shape
from qiemamba.models.device import Seeded


def copy_weights(start: Classifier, declared: Declaration, model: Model, classes: Classes) -> None:
    """Give `model` the weights of `start`, with each class's moved to its position in `classes`.

    In a user's network, any other tensor whose shape the new classes change starts afresh.
    """
    assert isinstance(model, Network) and isinstance(start.model, Network)
    now = torch.from_numpy(classes.positions_of(start.classes))
    (kept,) = (now >= 0).nonzero(as_tuple=True)
    axes, weights = _class_axes(start, declared), model.state_dict()
    for name, trained in start.model.state_dict().items():
        if name in axes:
            weights[name].index_copy_(axes[name], now[kept], trained.index_select(axes[name], kept))
        elif name in weights and weights[name].shape == trained.shape:
            weights[name].copy_(trained)


def _class_axes(start: Classifier, declared: Declaration) -> dict[str, int]:
    """The class axis of each tensor that has one: the only axis that one more class adds 1 to."""
    with Seeded(0).turn():
        wider = declared.build(
            Shape(start.preparation.channels, len(start.classes) + 1), start.settings
        )
    assert isinstance(wider, Network) and isinstance(start.model, Network)
    lengthened = wider.state_dict()
    growth = {
        name: np.subtract(lengthened[name].shape, tensor.shape)
        for name, tensor in start.model.state_dict().items()
    }
    return {name: int(added.argmax()) for name, added in growth.items() if added.sum() == 1}
