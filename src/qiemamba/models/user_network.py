"""A user's torch module, held to what the trainer and the model file need of a network."""

import copy
import math
import numbers
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from qiemamba.errors import InputError, QiemambaError
from qiemamba.models.base import Batch, PatchNetwork
from qiemamba.models.declaration import Shape
from qiemamba.models.device import Seeded

Factory = Callable[..., nn.Module]  # from bands, LiDAR bands and classes

PROBE_WINDOWS = 4
TOLERANCE = 1e-3  # of the largest logit: more than rounding differs by between machines
LARGEST_RADIUS = 64
NOT_THE_USERS = (
    "<",  # such as <frozen importlib._bootstrap>
    sysconfig.get_path("stdlib"),
    str(Path(torch.__file__).parents[1]),  # and the libraries beside it
    str(Path(__file__).parents[1]),
)


class UsersFault(InputError):
    """Something is wrong with a user's own model."""


class Misfit(UsersFault):
    """A network is not the one that some saved weights were learned by."""


@contextmanager
def users_code(what: str, remedy: str = "Mend it and try again") -> Iterator[None]:
    """Turn whatever a user's code raises into an error that gives their line."""
    try:
        yield
    except (QiemambaError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(NOT_THE_USERS)]
        line = f" (line {own[-1].lineno} of {own[-1].filename})" if own else ""
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UsersFault(f"{what}: {type(error).__name__}: {cause}{line}. {remedy}.") from error


class UserNetwork(PatchNetwork):
    """Any module with a `radius`, whose `forward(hsi, lidar)` classifies windows.

    `answers` are its logits for some fixed windows. They are saved with the weights, and tell
    whether the code that those are later given to is the code that learned them.
    """

    def __init__(self, name: str, factory: Factory, shape: Shape) -> None:
        super().__init__()
        self.name, self.factory, self.shape = name, factory, shape
        self.module = _built(name, factory, shape)
        self.radius = int(getattr(self.module, "radius", 0))
        self.answers = nn.Buffer(self._answers())  # which also gives lazy layers their sizes
        self._check_it_learns()
        self._without_zeros()._check_windows_are_independent()

    def __getstate__(self) -> dict[str, Any]:
        """The factory comes first, so that a worker has run its file before it meets its layers."""
        return {"factory": self.factory} | super().__getstate__()

    def classify(self, *sources: Tensor) -> Tensor:
        shapes = " and ".join(str(tuple(source.shape)) for source in sources)
        with users_code(f"{self.name} failed on windows of shape {shapes}"):
            logits = self.module(*(source.contiguous() for source in sources))
        wanted = sources[0].shape[0], self.shape.classes
        found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        if found not in (wanted, (*wanted, 1), (*wanted, 1, 1)):
            raise UsersFault(
                f"{self.name} returned {found} for windows of shape {shapes}. "
                f"Its forward must return one tensor of logits, of shape {wanted}."
            )
        return logits.flatten(1)

    def finish(self, batches: Iterable[Batch]) -> None:
        trained = self.frozen()
        trained._check_windows_are_independent()
        self.answers.copy_(trained._answers())

    def take(self, saved: Mapping[str, Tensor]) -> None:
        """Load saved weights, or raise Misfit."""
        ours, theirs = _shapes(self.state_dict()), _shapes(saved)
        for name in {**theirs, **ours}:
            if ours.get(name) != theirs.get(name):
                raise Misfit(
                    f"{name.removeprefix('module.')} is {theirs.get(name, 'missing')} in the file, "
                    f"and {ours.get(name, 'missing')} in the network"
                )
        self.load_state_dict(saved)
        error = (self._answers() - self.answers).abs().max()
        if error > TOLERANCE * self.answers.abs().max().clamp(min=1):
            raise Misfit(
                "it gives other answers with them than it gave in training. Either its code or its "
                "radius has changed, or it keeps values outside its parameters and buffers"
            )

    def _probe(self) -> list[Tensor]:
        """Fixed windows to test the network on, with values in [0, 1] that any machine gives."""
        side = 2 * self.radius + 1
        shape = PROBE_WINDOWS, sum(self.shape.counts), side, side
        values = torch.arange(math.prod(shape)) ** 2 % 1009 / 1009
        return list(values.reshape(shape).split(list(self.shape.counts), dim=1))

    def _answers(self) -> Tensor:
        with Seeded(0).turn(), torch.no_grad():
            return self.eval().classify(*self._probe()).float().nan_to_num()

    def _check_it_learns(self) -> None:
        """One step on a copy, so that a fault shows before any training, and as the user's."""
        with Seeded(0).turn(), users_code(f"{self.name} cannot be trained"):
            copy.deepcopy(self).train().classify(*self._probe()).sum().backward()

    def _without_zeros(self) -> Self:
        """A copy with all-zero parameters made random, since they hide an untrained branch."""
        network = self.frozen()
        with Seeded(0).turn():
            for parameter in network.parameters():
                if parameter.is_floating_point() and not parameter.any():
                    parameter.uniform_(0.1, 0.5)
        return network

    def _check_windows_are_independent(self) -> None:
        """A window's logits must depend on it alone, or a map would depend on how it is tiled."""
        windows = self._probe()
        among_others = [torch.cat([source / 10, source]) for source in windows]
        with Seeded(0).turn(), torch.no_grad():
            first, again, in_company = (
                self.classify(*batch)[-PROBE_WINDOWS:].float().nan_to_num(0, 0, 0)
                for batch in (self._probe(), windows, among_others)
            )
        rounding = TOLERANCE * first.abs().max() + 1e-6
        if (again - first).abs().max() > rounding:
            raise UsersFault(
                f"{self.name} gives other logits each time for the same windows, even in eval "
                "mode. Use dropout and noise only while self.training is true, as nn.Dropout does."
            )
        if (in_company - first).abs().max() > rounding:
            raise UsersFault(
                f"{self.name} gives a window other logits in another batch, so its map would "
                "depend on the tile size. Check that nothing in it mixes the batch's axis, such as "
                "attention without batch_first=True, or batch statistics in eval mode."
            )


def _built(name: str, factory: Factory, shape: Shape) -> nn.Module:
    counts = shape.bands, shape.lidar_bands, shape.classes
    extra = {"extra_bands": tuple(shape.extra_bands)} if shape.extra_bands else {}
    with users_code(f"{name} cannot be built from (bands, lidar_bands, classes) = {counts}"):
        module = factory(*counts, **extra)
    if not isinstance(module, nn.Module):
        raise UsersFault(f"{name} gives a {type(module).__name__}. It must give a torch.nn.Module.")
    radius = getattr(module, "radius", 0)
    if not isinstance(radius, numbers.Real) or radius not in range(LARGEST_RADIUS + 1):
        raise UsersFault(
            f"{name} has the radius {radius!r}. Give a whole number from 0 to {LARGEST_RADIUS}."
        )
    return module


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: f"of shape {tuple(tensor.shape)}" for name, tensor in weights.items()}
