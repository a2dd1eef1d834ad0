"""`qie`'s inputs: each spectrum's shape and brightness, and other values on two scales."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.balancing import balanced_draw, rank_in_group
from qiemamba.models.parts.layers import pointwise
from qiemamba.models.prepare import (
    Examples,
    PixelStep,
    Rescale,
    Step,
    Steps,
    covariance,
    leading_axes,
)
from qiemamba.settings import FEW_BANDS, NetworkSettings

CHANNEL_SETTINGS = ("components", "discriminants", "height_steps")  # which `PREPARATION` reads
RIDGE = 1e-4
LEAST_SHRINKAGE = 0.3
LEVELLED_BANDS = 2  # such as the first and the last return
STEP_STEEPNESS = 4  # so that each step rises over the space between two levels
NEARBY = 2  # pixels
ALIKE_REACH = 5  # pixels
ALIKE_SHARPNESS = 0.25  # over the median squared difference between neighbours
GUIDE_CHANNELS = 7
MOST_DISCRIMINATED = 32_000  # labelled pixels
GAIN_ERROR = 0.05  # between flights, over how much nearby pixels differ in that band
WAVELENGTH_ERROR = 0.001  # between flights, over the range of wavelengths


class SpectralChannels(PixelStep):
    """Log brightness, then the shape on principal components and on linear discriminants.

    A shape is the spectrum over its length. Channels are standardised.
    """

    def __init__(self, bands: int, classes: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.bands, self.components = bands, settings.components
        self.channels = 1 + self.components + min(settings.discriminants, classes - 1)
        self.axes = nn.Buffer(torch.zeros(self.channels, bands))  # the first row stays 0
        self.rescale = Rescale(self.channels)

    def fit(self, examples: Examples) -> None:
        spectra = examples.pixels()
        shapes, first = F.normalize(spectra), 1 + self.components  # of the discriminants
        self.axes[1:first] = leading_axes(covariance(shapes), self.components)
        self._standardise(spectra)
        guide = self(examples.images, 1.0)[:, : min(GUIDE_CHANNELS, first)]
        nearby = _between_neighbours(examples)
        targets = examples.targets[examples.targets >= 0]
        chosen = _of_each_class(targets, MOST_DISCRIMINATED)
        self.axes[first:] = discriminants(
            _local_shapes(examples, guide, chosen),
            targets[chosen],
            self.channels - first,
            prior=nearby,
            ignored=_between_flights(shapes.mean(dim=0), nearby),
        )
        self._standardise(spectra)

    def _standardise(self, spectra: Tensor) -> None:
        self.rescale = Rescale(self.channels)
        self.rescale.fit_spread(self.of_pixels(spectra.float(), 1.0).double())

    def of_pixels(self, x: Tensor, scale: float | Tensor) -> Tensor:
        spectra, gain, shift = x.contiguous(), self.rescale.gain, self.rescale.shift
        length = torch.linalg.vector_norm(spectra, dim=-1, keepdim=True).clamp(min=1e-20)
        channels = pointwise(spectra, self.axes * gain[:, None]).div_(length)
        channels.narrow(-1, 0, 1).add_((length * scale).log() * gain[0])
        return channels.add_(shift)


class TwoScales(PixelStep):
    """Values as they are, and compressed so that a kerb shows beside a tree. All standardised."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.bands, self.channels = bands, 2 * bands
        self.rescale = Rescale(self.channels)

    def fit(self, examples: Examples) -> None:
        self.rescale.fit_spread(examples.pixels(self(examples.images, 1.0)))

    def of_pixels(self, x: Tensor, scale: float | Tensor) -> Tensor:
        x = x * scale
        return self.rescale.of_pixels(torch.cat([x, _compressed(x)], dim=-1))


class HeightLevels(PixelStep):
    """Two scales, and whether the first bands are above each of some levels.

    A window's means of those are its histogram of heights, which tells a roof from a crown.
    """

    def __init__(self, bands: int, levels: int) -> None:
        super().__init__()
        levelled = min(bands, LEVELLED_BANDS)
        self.bands, self.channels = bands, 2 * bands + levels * levelled
        self.levels = nn.Buffer(torch.zeros(levels, levelled, 1, 1))
        self.spacing = nn.Buffer(torch.ones(levelled, 1, 1))
        self.rescale = Rescale(self.channels)

    def fit(self, examples: Examples) -> None:
        heights = _compressed(examples.pixels()[:, :LEVELLED_BANDS, None, None])
        low, high = heights.quantile(0.01, dim=0), heights.quantile(0.99, dim=0)
        count = len(self.levels)
        self.spacing.copy_((high - low).clamp(min=1e-6) / count)
        self.levels.copy_(torch.stack([low + (n + 0.5) * self.spacing for n in range(count)]))
        self.rescale.fit_spread(examples.pixels(self(examples.images, 1.0)))

    def of_pixels(self, x: Tensor, scale: float | Tensor) -> Tensor:
        x = x * scale
        compressed, spacing = _compressed(x), self.spacing.flatten()
        heights = compressed.narrow(-1, 0, len(spacing))
        steps_up = [(heights - level) / spacing for level in self.levels.flatten(1)]
        above = (STEP_STEEPNESS * torch.cat(steps_up, dim=-1)).sigmoid()
        return self.rescale.of_pixels(torch.cat([x, compressed, above], dim=-1))


def _compressed(x: Tensor) -> Tensor:
    return x.sign() * (1 + x.abs()).log()


def measurements(bands: int, classes: int, settings: NetworkSettings) -> Step:
    """The preparation of LiDAR, radar and the like, band by band."""
    return TwoScales(bands)


def heights_alone(bands: int, classes: int, settings: NetworkSettings) -> Step:
    """The preparation of LiDAR without a cube, where texture has to tell the classes apart."""
    return HeightLevels(bands, settings.height_steps) if settings.height_steps else TwoScales(bands)


def by_band_count(bands: int, classes: int, settings: NetworkSettings) -> Step:
    """The preparation of an extra source, which is taken for a cube if it has many bands."""
    return SpectralChannels(bands, classes, settings) if bands > FEW_BANDS else TwoScales(bands)


def _of_each_class(targets: Tensor, most: int) -> Tensor:
    """Indices of a balanced draw, class by class. No class has more than its share of `most`."""
    classes = targets.numpy()
    drawn = balanced_draw(classes, seed=0)
    drawn = drawn[rank_in_group(classes[drawn]) < most / len(np.unique(classes))]
    return torch.from_numpy(drawn[np.lexsort((drawn, classes[drawn]))])


def _local_shapes(examples: Examples, guide: Tensor, chosen: Tensor) -> Tensor:
    """The `chosen` pixels' spectral shapes, each averaged with neighbours of like `guide`.

    That leaves less noise to be fitted to, and still keeps a kerb apart from its road.
    """
    reach = min(ALIKE_REACH, examples.radius)
    spectra, guide = (x.permute(0, 2, 3, 1).flatten(0, 2) for x in (examples.images, guide))
    steps = torch.arange(-reach, reach + 1)
    own = examples.labelled().flatten().nonzero()[chosen]
    around = own + (steps[:, None] * examples.images.shape[3] + steps).flatten()
    gaps = (guide[around] - guide[own]).square().mean(dim=-1)
    usual_gap = gaps[:, len(steps) ** 2 // 2 + 1].median().clamp(min=1e-12)  # to the next pixel
    weights = (-ALIKE_SHARPNESS * gaps / usual_gap).clamp(min=-30).softmax(dim=1)
    weights /= torch.linalg.vector_norm(spectra, dim=1).clamp(min=1e-12)[around]
    return F.embedding_bag(around, spectra, mode="sum", per_sample_weights=weights).double()


def _between_neighbours(examples: Examples) -> Tensor:
    """The covariance of shapes among nearby pixels, most of which share a class."""
    images = examples.images
    crop, row, col = examples.seen(examples.radius - NEARBY, images.shape[1]).T
    own = F.normalize(images[crop, :, row, col])
    diagonal = F.normalize(images[crop, :, row + NEARBY, col + NEARBY])
    return covariance((own - diagonal).double()) / 2


def _between_flights(shape: Tensor, nearby: Tensor) -> Tensor:
    """The covariance of what small errors of gain and of wavelength add to the mean `shape`."""
    gains = torch.diag(GAIN_ERROR**2 * nearby.diagonal())
    if len(shape) <= FEW_BANDS:  # too far apart to tell the slope between them
        return gains
    shifted = WAVELENGTH_ERROR * len(shape) * torch.gradient(shape)[0]
    return gains + shifted.outer(shifted)


def discriminants(
    values: Tensor, targets: Tensor, count: int, *, prior: Tensor, ignored: Tensor
) -> Tensor:
    """Fisher's directions as rows, kept clear of changes whose covariance is `ignored`.

    The covariance within classes is shrunk towards `prior`, the more so with few labels.
    """
    _, kind, sizes = targets.unique(return_inverse=True, return_counts=True)
    bands = values.shape[1]
    means = values.new_zeros(len(sizes), bands).index_add_(0, kind, values) / sizes[:, None]
    shrinkage = max(bands / (bands + len(values)), LEAST_SHRINKAGE)
    within = torch.lerp(covariance(values - means[kind]), prior, shrinkage) + ignored
    within += (RIDGE * within.trace() / bands + 1e-14) * torch.eye(bands)
    whiten = torch.linalg.inv(torch.linalg.cholesky(within))
    between = (means @ whiten.T).T.cov(correction=0, aweights=sizes.double().sqrt())
    return leading_axes(torch.atleast_2d(between), count) @ whiten


PREPARATION = Steps(SpectralChannels, measurements, by_band_count, heights_alone)
