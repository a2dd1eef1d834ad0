"""Preparing each source for a model. A step is a fixed map of one pixel's own values."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.base import Batch, Sources
from qiemamba.models.parts.layers import pointwise
from qiemamba.settings import NetworkSettings

MOST_VALUES = 4_000_000  # of spectra, in any one statistic
VALUES_AT_ONCE = {"cpu": 1_200_000, "cuda": 2**26}  # so that a processor keeps them in its cache


class Examples(NamedTuple):
    """One source's padded crops (n, bands, rows, cols), and their unpadded targets."""

    images: Tensor
    targets: Tensor

    @property
    def radius(self) -> int:
        return (self.images.shape[2] - self.targets.shape[1]) // 2

    def labelled(self) -> Tensor:
        """(n, rows, cols), padded like the crops."""
        return F.pad(self.targets >= 0, (self.radius,) * 4)

    def pixels(self, images: Tensor | None = None) -> Tensor:
        """An even sample (n, bands) in float64, of these crops or of `images` made from them.

        It is drawn inside the labelled pixels' windows. No statistic looks further.
        """
        images = self.images if images is None else images
        crop, row, col = self.seen(self.radius, images.shape[1]).T
        return images[crop, :, row, col].double()

    def seen(self, reach: int, bands: int) -> Tensor:
        """(crop, row, col) of an even sample of the pixels within `reach` of a labelled one."""
        near = self.labelled().float()
        for side, padding in (((2 * reach + 1, 1), (reach, 0)), ((1, 2 * reach + 1), (0, reach))):
            near = F.max_pool2d(near, side, 1, padding)
        seen = near.nonzero()
        return seen[:: len(seen) * bands // MOST_VALUES + 1]


def covariance(values: Tensor) -> Tensor:
    """Of the columns. NumPy works out only half of it, and is several times as fast."""
    centred = (values - values.mean(dim=0)).numpy()
    return torch.from_numpy(centred.T @ centred / len(values))


def leading_axes(matrix: Tensor, count: int) -> Tensor:
    """The first eigenvectors as rows, signed alike on any machine, and padded with zeros."""
    values, vectors = torch.linalg.eigh(matrix)
    axes = (vectors * (values > 1e-9 * values[-1])).T.flip(0)[:count]
    axes = axes * axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()
    return F.pad(axes, (0, 0, 0, count - len(axes)))


class Rescale(nn.Module):
    """`gain * x + shift` for each band of (batch, bands, rows, cols)."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.gain, self.shift = nn.Buffer(torch.ones(bands)), nn.Buffer(torch.zeros(bands))

    def fit(self, zero: Tensor, unit: Tensor) -> None:
        """Send `zero` to 0 and `zero + unit` to 1. A band that does not vary is silenced."""
        self.gain.copy_(torch.where(unit > 1e-6 * zero.abs() + 1e-12, 1 / unit, 0))
        self.shift.copy_(-zero * self.gain)

    def fit_range(self, values: Tensor) -> None:
        self.fit(values.amin(dim=0), values.amax(dim=0) - values.amin(dim=0))

    def fit_spread(self, values: Tensor) -> None:
        self.fit(values.mean(dim=0), values.std(dim=0, correction=0))

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        return x * (self.gain[:, None, None] * scale) + self.shift[:, None, None]

    def of_pixels(self, x: Tensor) -> Tensor:
        """The same for (..., bands)."""
        return (x * self.gain).add_(self.shift)


class Step(nn.Module):
    """`forward(x, scale)` gives one source's `channels`. Its true values are `scale * x`."""

    channels: int

    def fit(self, examples: Examples) -> None:
        raise NotImplementedError


class PixelStep(Step):
    """A step that is written for pixels (..., bands), so that it can be traced."""

    bands: int

    def of_pixels(self, x: Tensor, scale: float | Tensor) -> Tensor:
        """(..., channels)"""
        raise NotImplementedError

    def forward(self, x: Tensor, scale: float) -> Tensor:
        return self.of_pixels(x.permute(0, 2, 3, 1), scale).permute(0, 3, 1, 2)


class Preparation(nn.Module):
    """One step for each source."""

    def __init__(self, steps: Sequence[Step], classes: int) -> None:
        super().__init__()
        self.steps: Sequence[Step] = nn.ModuleList(steps)  # type: ignore[assignment]
        self.channels = tuple(step.channels for step in steps)
        self.classes = nn.Buffer(torch.tensor(classes))  # an adapted model may have others

    def fit(self, crops: Batch) -> None:
        for step, images in zip(self.steps, crops.sources, strict=True):
            step.fit(Examples(images, crops.targets))

    def forward(self, sources: Sources, scales: Sequence[float]) -> Sources:
        parts = zip(self.steps, sources, scales, strict=True)
        return [step(source, scale) for step, source, scale in parts]

    def of_pixels(self, values: np.ndarray) -> np.ndarray:
        """(pixels, channels), from every source's true values side by side. `qie`'s steps only."""
        steps = [step for step in self.steps if isinstance(step, PixelStep)]
        sources = torch.from_numpy(values).split([step.bands for step in steps], dim=1)
        channels = [step.of_pixels(x, 1.0) for step, x in zip(steps, sources, strict=True)]
        return torch.cat(channels, dim=1).numpy()

    def of_stored(self, sources: Iterable[np.ndarray], scales: Iterable[float]) -> Sources:
        """Prepare one block, whose sources are (bands, rows, cols) of any type."""
        device, prepared = self.classes.device, []
        for step, values, scale in zip(self.steps, sources, scales, strict=True):
            count = min(values.size // VALUES_AT_ONCE[device.type] + 1, values.shape[1])
            strips = np.array_split(values, count, axis=1)
            parts = [step(as_batch(strip, device), scale).permute(0, 2, 3, 1) for strip in strips]
            prepared.append(torch.cat(parts, dim=1).permute(0, 3, 1, 2))
        return prepared


def as_batch(values: np.ndarray, device: torch.device) -> Tensor:
    """(bands, rows, cols) of any type, as float32 (1, bands, rows, cols), in its memory order."""
    if min(values.strides) < 0 or not values.flags.aligned:
        values = values.copy(order="K")
    # A block may be a read-only view of a file. DLPack shares it without torch's warning of that.
    return torch.from_dlpack(values).to(device, non_blocking=True)[None].float()


class NoSource(Step):
    """For a source that was left out."""

    channels = 0

    def fit(self, examples: Examples) -> None:
        pass

    def forward(self, x: Tensor, scale: float) -> Tensor:
        return x


class Ranges(Step):
    """Each band to [0, 1] or, if `shared`, all of them by one range."""

    def __init__(self, bands: int, shared: bool = False) -> None:
        super().__init__()
        self.channels, self.shared, self.rescale = bands, shared, Rescale(bands)

    def fit(self, examples: Examples) -> None:
        values = examples.pixels()
        self.rescale.fit_range(values.reshape(-1, 1) if self.shared else values)

    def forward(self, x: Tensor, scale: float) -> Tensor:
        return self.rescale(x, scale)


def ranges(bands: int, classes: int, settings: NetworkSettings) -> Step:
    return Ranges(bands)


class Components(Ranges):
    """Principal components of bands in [0, 1] or, if `whiten`, whitened ones of the raw cube."""

    def __init__(self, bands: int, count: int, whiten: bool = False) -> None:
        super().__init__(bands, shared=whiten)
        self.channels = count
        self.axes, self.centre = nn.Buffer(torch.zeros(count, bands)), Rescale(count)

    def fit(self, examples: Examples) -> None:
        super().fit(examples)
        spectra = examples.pixels() * self.rescale.gain + self.rescale.shift
        self.axes.copy_(leading_axes(covariance(spectra), len(self.axes)))
        scores = spectra @ self.axes.double().T
        spread = scores.std(dim=0, correction=0)
        self.centre.fit(scores.mean(dim=0), spread if self.shared else torch.ones_like(spread))

    def forward(self, x: Tensor, scale: float) -> Tensor:
        spectra = self.rescale(x, scale).permute(0, 2, 3, 1)
        return self.centre(pointwise(spectra, self.axes).permute(0, 3, 1, 2))


StepBuilder = Callable[[int, int, NetworkSettings], Step]  # from bands and classes


class Steps(NamedTuple):
    """How a model prepares each kind of source."""

    cube: StepBuilder = ranges
    lidar: StepBuilder = ranges
    extra: StepBuilder = ranges
    lidar_alone: StepBuilder | None = None  # in place of `lidar`, where there is no cube

    def build(self, counts: Sequence[int], classes: int, settings: NetworkSettings) -> Preparation:
        lidar = self.lidar if counts[0] else self.lidar_alone or self.lidar
        builders = [self.cube, lidar, *[self.extra] * (len(counts) - 2)]
        steps = [
            build(bands, classes, settings) if bands else NoSource()
            for build, bands in zip(builders, counts, strict=True)
        ]
        return Preparation(steps, classes)
