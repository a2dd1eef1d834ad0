"""Preparing pixels for a network. Each preparation is a fixed map of one pixel's own values."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.layers import pointwise
from qiemamba.settings import Settings

MOST_VALUES = 8_000_000  # of spectra, in any one statistic
RIDGE = 1e-4


class Examples(NamedTuple):
    """Padded crops (n, bands, rows, cols) of the training ground, and their unpadded targets."""

    hsi: Tensor
    lidar: Tensor
    targets: Tensor

    @property
    def radius(self) -> int:
        return (self.hsi.shape[2] - self.targets.shape[1]) // 2

    def labelled(self) -> Tensor:
        """(n, rows, cols), padded like the crops."""
        return F.pad(self.targets >= 0, (self.radius,) * 4)

    def seen(self) -> Tensor:
        """The pixels inside some labelled pixel's window. No statistic looks further."""
        return F.max_pool2d(self.labelled().float(), 2 * self.radius + 1, 1, self.radius) > 0


def pixels(images: Tensor, where: Tensor) -> Tensor:
    """An even sample (n, bands) of the pixels `where`, in float64."""
    at = where.nonzero()
    crop, row, col = at[:: len(at) * images.shape[1] // MOST_VALUES + 1].T
    return images[crop, :, row, col].double()


def covariance(values: Tensor) -> Tensor:
    return torch.atleast_2d(values.T.cov(correction=0))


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
        if values.shape[1]:
            self.fit(values.mean(dim=0), values.std(dim=0, correction=0))

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        return x * (self.gain[:, None, None] * scale) + self.shift[:, None, None]


class Preparation(nn.Module):
    """`forward(hsi, lidar, scale)` gives the network's inputs. True spectra are `scale * hsi`."""

    channels: tuple[int, int]

    def fit(self, examples: Examples) -> None:
        raise NotImplementedError


class Ranges(Preparation):
    """Each band to [0, 1] or, if `shared`, the whole cube by one range."""

    def __init__(
        self, bands: int, lidar_bands: int, classes: int, settings: Settings, shared: bool = False
    ) -> None:
        super().__init__()
        self.channels, self.shared = (bands, lidar_bands), shared
        self.hsi, self.lidar = Rescale(bands), Rescale(lidar_bands)

    def fit(self, examples: Examples) -> None:
        spectra = pixels(examples.hsi, seen := examples.seen())
        self.hsi.fit_range(spectra.reshape(-1, 1) if self.shared else spectra)
        self.lidar.fit_range(pixels(examples.lidar, seen))

    def forward(self, hsi: Tensor, lidar: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
        return self.hsi(hsi, scale), self.lidar(lidar)


class Components(Ranges):
    """Principal components of bands in [0, 1] or, if `whiten`, whitened ones of the raw cube."""

    def __init__(
        self, bands: int, lidar_bands: int, classes: int, settings: Settings, whiten: bool = False
    ) -> None:
        super().__init__(bands, lidar_bands, classes, settings, shared=whiten)
        self.channels = settings.components, lidar_bands
        self.axes = nn.Buffer(torch.zeros(settings.components, bands))
        self.centre = Rescale(settings.components)

    def fit(self, examples: Examples) -> None:
        super().fit(examples)
        spectra = pixels(examples.hsi, examples.seen()) * self.hsi.gain + self.hsi.shift
        self.axes.copy_(leading_axes(covariance(spectra), len(self.axes)))
        scores = spectra @ self.axes.double().T
        spread = scores.std(dim=0, correction=0)
        self.centre.fit(scores.mean(dim=0), spread if self.shared else torch.ones_like(spread))

    def forward(self, hsi: Tensor, lidar: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
        hsi, lidar = super().forward(hsi, lidar, scale)
        return self.centre(pointwise(hsi.permute(0, 2, 3, 1), self.axes).permute(0, 3, 1, 2)), lidar


class Spectra(Preparation):
    """`qie`'s inputs: the shape of each spectrum, its brightness, and heights on two scales.

    A shape is the spectrum over its length, projected on principal components and on linear
    discriminants. Channels are standardised.
    """

    def __init__(self, bands: int, lidar_bands: int, classes: int, settings: Settings) -> None:
        super().__init__()
        self.components, self.damp = settings.components, settings.damp_noise
        count = 1 + self.components + min(settings.discriminants, classes - 1) if bands else 0
        self.channels, self.classes = (count, 2 * lidar_bands), nn.Buffer(torch.tensor(classes))
        self.axes = nn.Buffer(torch.zeros(count, bands))  # the first row stays 0, for brightness
        self.hsi, self.lidar = Rescale(count), Rescale(2 * lidar_bands)

    def fit(self, examples: Examples) -> None:
        seen = examples.seen()
        self.lidar.fit_spread(pixels(_two_scales(examples.lidar), seen))
        if not self.channels[0]:
            return
        total = covariance(F.normalize(pixels(examples.hsi, seen)))
        self.axes[1 : 1 + self.components] = leading_axes(total, self.components)
        shapes = _local_shapes(examples)
        targets = examples.targets[examples.targets >= 0]
        count = len(self.axes) - 1 - self.components
        self.axes[1 + self.components :] = discriminants(shapes, targets, total, count)
        channels = self._spectra(examples.hsi, 1.0)
        values = pixels(channels, seen)
        spread = values.std(dim=0, correction=0)
        if self.damp:  # by the correlation of neighbouring pixels, which noise lacks
            steps = pixels(channels.diff(dim=3), seen[..., 1:] & seen[..., :-1])
            correlation = 1 - steps.square().mean(dim=0) / (2 * spread**2 + 1e-30)
            spread = spread / correlation.clamp(0.02, 1)
        self.hsi.fit(values.mean(dim=0), spread)

    def _spectra(self, hsi: Tensor, scale: float) -> Tensor:
        spectra = hsi.permute(0, 2, 3, 1).contiguous()
        length = torch.linalg.vector_norm(spectra, dim=-1, keepdim=True).clamp(min=1e-20)
        channels = pointwise(spectra, self.axes * self.hsi.gain[:, None]).div_(length)
        channels[..., :1] = (length * scale).log() * self.hsi.gain[0]
        return channels.add_(self.hsi.shift).permute(0, 3, 1, 2)

    def forward(self, hsi: Tensor, lidar: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
        return (
            self._spectra(hsi, scale) if self.channels[0] else hsi,
            self.lidar(_two_scales(lidar)) if self.channels[1] else lidar,
        )


def _local_shapes(examples: Examples) -> Tensor:
    """The mean shape in each labelled pixel's 3x3 window, which has less noise to be fitted to."""
    crop, row, col = examples.labelled().nonzero().T
    shifts = itertools.product((-1, 0, 1), repeat=2)
    shapes = (F.normalize(examples.hsi[crop, :, row + down, col + right]) for down, right in shifts)
    return sum(shapes, torch.zeros(())).double() / 9


def _two_scales(lidar: Tensor) -> Tensor:
    """Values as they are, and compressed so that a kerb shows beside a tree."""
    return torch.cat([lidar, lidar.sign() * (1 + lidar.abs()).log()], dim=1)


def discriminants(values: Tensor, targets: Tensor, total: Tensor, count: int) -> Tensor:
    """Fisher's directions as rows. With few labels, the `total` covariance steadies them."""
    _, kind, sizes = targets.unique(return_inverse=True, return_counts=True)
    bands = values.shape[1]
    means = values.new_zeros(len(sizes), bands).index_add_(0, kind, values) / sizes[:, None]
    within = torch.lerp(covariance(values - means[kind]), total, bands / (bands + len(values)))
    within += (RIDGE * within.trace() / bands + 1e-14) * torch.eye(bands)
    whiten = torch.linalg.inv(torch.linalg.cholesky(within))
    between = (means @ whiten.T).T.cov(correction=0, aweights=sizes.double().sqrt())
    return leading_axes(torch.atleast_2d(between), count) @ whiten
