"""What the trainer and the tile engine need of a model, and the networks' common parts.

Models take prepared sources, each (batch, bands, rows, cols): the cube, the LiDAR, then any others.
A cube or LiDAR that is left out has no bands. Targets are class positions, and -1 is unlabelled.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCHES_AT_ONCE = 256

Sources = Sequence[Tensor]


class Batch(NamedTuple):
    sources: Sources
    targets: Tensor  # (batch, rows, cols), without the padding


class Model(Protocol):
    """A network, or an estimator such as a forest. It classifies blocks padded by `radius`."""

    radius: int
    patchwise: bool  # it runs once for each pixel

    def parameter_count(self) -> int | None: ...

    def frozen(self, device: torch.device | str = "cpu") -> Self:
        """A copy for prediction only."""

    def at(self, sources: Sources, rows: Tensor, cols: Tensor) -> Tensor:
        """Logits (n, classes) for some pixels of a single block."""

    def over(self, sources: Sources, wanted: Tensor) -> Tensor:
        """Logits (rows, cols, classes) for a single block. They are arbitrary where not wanted."""


class Network(nn.Module):
    """Maps sources padded by `radius` to logits of shape (batch, classes, rows, cols)."""

    radius: int
    patchwise = False
    distilled = False  # it learns soft targets through `from_means`, and not labelled windows

    def from_means(self, means: Tensor) -> Tensor:
        """Logits (..., classes) from window means (..., radii, channels)."""
        raise NotImplementedError

    def at(self, sources: Sources, rows: Tensor, cols: Tensor) -> Tensor:
        return self(*sources)[0, :, rows, cols].T

    def over(self, sources: Sources, wanted: Tensor) -> Tensor:
        return self(*sources)[0].permute(1, 2, 0)

    def loss(self, batch: Batch, class_weights: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the logits that it came from."""
        logits = self(*batch.sources)
        loss = F.cross_entropy(logits, batch.targets, class_weights, ignore_index=-1)  # Eq. (44)
        return loss, logits

    def finish(self, batches: Iterable[Batch]) -> None:
        """A last step after training, in evaluation mode, given the labelled windows."""

    def take(self, saved: Mapping[str, Tensor]) -> None:
        """Load the weights of a model file."""
        self.load_state_dict(saved)

    def parameter_count(self) -> int:
        return count_parameters(self)

    def quantum_layers(self) -> list[nn.Module]:
        """The layers that `encoder_learning_rate` does not apply to."""
        return []

    def frozen(self, device: torch.device | str = "cpu") -> Self:
        """A copy for prediction only, with whatever depends on weights alone worked out."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for module in reversed(list(network.modules())):
            if isinstance(module, Freezable):
                module.freeze()
        return network.to(device)


class Freezable(nn.Module):
    """A layer that can work out ahead, for prediction, whatever depends on its weights alone."""

    def freeze(self) -> None:
        raise NotImplementedError


class PatchNetwork(Network):
    """A network that runs once for each pixel, on the window around it."""

    patchwise = True

    def classify(self, *sources: Tensor) -> Tensor:
        """Logits (batch, classes) for windows of side 2 * radius + 1."""
        raise NotImplementedError

    def forward(self, *sources: Tensor) -> Tensor:
        shape = [side - 2 * self.radius for side in sources[0].shape[2:]]
        if shape == [1, 1]:
            return self.classify(*sources)[:, :, None, None]
        everywhere = torch.ones(shape, dtype=torch.bool)
        blocks = zip(*(source.split(1) for source in sources), strict=True)
        return torch.stack([self.over(block, everywhere) for block in blocks]).permute(0, 3, 1, 2)

    def at(self, sources: Sources, rows: Tensor, cols: Tensor) -> Tensor:
        side = 2 * self.radius + 1
        windows = [x[0].unfold(1, side, 1).unfold(2, side, 1).movedim(0, -1) for x in sources]
        logits = []
        for pixels in zip(rows.split(PATCHES_AT_ONCE), cols.split(PATCHES_AT_ONCE), strict=True):
            logits.append(self.classify(*(view[pixels].movedim(-1, 1) for view in windows)))
        return torch.cat(logits)

    def over(self, sources: Sources, wanted: Tensor) -> Tensor:
        return only_where_wanted(self, sources, wanted)


def only_where_wanted(model: Model, sources: Sources, wanted: Tensor) -> Tensor:
    """`Model.over`, for models that pay by the pixel."""
    rows, cols = wanted.nonzero().T
    found = model.at(sources, rows, cols)
    logits = found.new_zeros(*wanted.shape, found.shape[1])
    logits[rows, cols] = found
    return logits


def present(sources: Sources) -> list[Tensor]:
    """The sources that were not left out."""
    return [source for source in sources if source.shape[1]]


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
