"""`qie`: the paper's pipeline, fully convolutional, so that neighbouring pixels share their work.

A pixel's class depends on its 15x15 window and nothing else. The encoders read the means of nested
windows, up to the setting `window`, and give one token for all 16, as the paper's do at that size.
Batch normalisation stands where the paper has layer normalisation: once trained it is a fixed map,
which folds into the next.

The other two values of `context` are for mapping with the models of earlier releases. They read
neighbours in place of means: their encoders reach 1 pixel, distinct tokens 3 more, and smoothing
or further blocks the last 3.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from qiemamba.errors import InputError
from qiemamba.models.base import Freezable, Network, Sources, present
from qiemamba.models.channels import CHANNEL_SETTINGS, PREPARATION
from qiemamba.models.declaration import TRAINING, Declaration, Shape
from qiemamba.models.parts.convnext import ConvNeXtBlock
from qiemamba.models.parts.fusion import ConfidenceFusion, Head, joiner, joiner_settings
from qiemamba.models.parts.layers import BatchNorm, Linear, Shortcut, depthwise
from qiemamba.models.parts.means import window_means, windows_up_to
from qiemamba.models.parts.smoothing import SMOOTHING_REACH, guide_from, smoothed
from qiemamba.models.parts.statespace import Scan
from qiemamba.models.windows import inner
from qiemamba.settings import NetworkSettings

RADIUS = 7
LEAST_PROBABILITY = 1e-12  # keeps roots and logarithms finite, and products from going subnormal
TOKEN_REACH = 3  # a pixel's 16 tokens lie at row and column offsets -3, -1, 1 and 3
DILATIONS = {"smoothing": (1,), "blocks": (1, 1, 2)}  # of the encoders' blocks, by `context`
WIDTH_FOR_MEANS = 4  # of the first source's encoder, over `dim`
MANY_CLASSES = 24  # more than this need wider tokens


class Encoder(Freezable):
    """Pixels (..., channels) to their tokens. An image loses the blocks' reach on each side."""

    def __init__(self, channels: int, width: int, s: NetworkSettings) -> None:
        super().__init__()
        block = partial(ConvNeXtBlock, width, padded=False, norm=BatchNorm, layer_scale=0.5)
        self.reads_means = s.context == "means"
        if self.reads_means:
            self.stem = Linear(windows_up_to(s.window) * channels, width)
            self.blocks = nn.Sequential(block(1, 1))
        else:
            self.stem = Linear(channels, width)
            self.blocks = nn.Sequential(*(block(3, 2, dilation=n) for n in DILATIONS[s.context]))
        self.project = Linear(width, s.dim)
        self.norm: nn.Module = BatchNorm(s.dim)
        self.folded: nn.Module | None = None

    def forward(self, pixels: Tensor) -> Tensor:
        if self.folded is not None:
            return self.folded(pixels)
        return self.norm(self.project(self.blocks(self.stem(pixels.contiguous()))))

    def freeze(self) -> None:
        assert isinstance(self.norm, BatchNorm)
        self.project.rescale(*self.norm.affine_map())
        self.norm = nn.Identity()
        if self.reads_means:  # with no filter between them, linear layers fold into one
            (block,) = self.blocks
            assert isinstance(block, ConvNeXtBlock)
            shortcut, update = self.stem.then(self.project), block.project.then(self.project)
            update.bias.sub_(self.project.bias)  # which the shortcut adds
            expand = self.stem.then(block.expand)
            self.folded = Shortcut(expand, nn.Sequential(nn.GELU(), update), shortcut)


class CollapsedScan(Freezable):
    """Eq. (16) to (23), (31) and (39) for every pixel at once.

    The scan is linear, so scan, real measurement and mean are exactly one 4x4 filter a channel.
    Where the tokens are equal, that is one gain.
    """

    def __init__(self, s: NetworkSettings) -> None:
        super().__init__()
        channels, self.equal_tokens = int(s.dim * s.expansion), s.context == "means"
        self.norm: nn.Module = BatchNorm(s.dim)  # Eq. (16)
        self.enter, self.out = Linear(s.dim, channels), Linear(channels, s.dim)
        self.scan = Scan(
            channels, s.state_size, 16, s.decoherence, s.decoherence_rate, s.learn_decoherence
        )
        self.folded: nn.Module | None = None

    def kernel(self) -> Tensor:
        return self.scan.weights().mean(dim=1).reshape(-1, 1, 4, 4)

    def forward(self, real: Tensor) -> Tensor:
        if self.folded is not None:
            return self.folded(real)
        z = self.enter(self.norm(real))  # Eq. (17)
        # In half precision, the gradient of a dilated depthwise filter can be silently wrong.
        with torch.autocast("cuda" if z.is_cuda else "cpu", enabled=False):
            kernel = self.kernel()
            if self.equal_tokens:
                y = z * kernel.sum(dim=(1, 2, 3))
            else:
                y = depthwise(z.to(kernel.dtype), kernel, dilation=2)
        return self.out(y)  # Eq. (23)

    def freeze(self) -> None:
        self.norm = self.enter.absorb(self.norm)
        if self.equal_tokens:
            self.enter.rescale(self.kernel().sum(dim=(1, 2, 3)))
            self.folded = self.enter.then(self.out)


class Qie(Network):
    """The default network, a fully convolutional one that is made of the paper's parts.

    It gives logits (batch, classes, rows, cols) from inputs (batch, bands, rows + 14, cols + 14).
    """

    radius = RADIUS

    def __init__(
        self,
        bands: int,
        lidar_bands: int,
        classes: int,
        settings: NetworkSettings | None = None,
        extra_bands: Sequence[int] = (),
    ) -> None:
        super().__init__()
        s = settings or NetworkSettings()
        s = replace(s, dim=_token_width(s, classes))
        counts = [count for count in (bands, lidar_bands, *extra_bands) if count]
        self.counts, self.distilled = counts, s.context == "means"
        self.smooths, self.windows = s.context == "smoothing", windows_up_to(s.window)
        if self.distilled:
            widest, width, self.token_reach = WIDTH_FOR_MEANS * s.dim, s.dim, 0
        else:
            widest, width, self.token_reach = s.dim, s.dim // 2, TOKEN_REACH
        self.encoders = nn.ModuleList(
            [Encoder(counts[0], widest, s), *(Encoder(count, width, s) for count in counts[1:])]
        )
        self.join = joiner(len(counts), s)
        self.blocks = nn.Sequential(CollapsedScan(s))
        self.fusion = ConfidenceFusion(len(counts), s.dim, learned=s.variant == "full")
        self.head = Head(s.dim, widest, classes, s.dropout, BatchNorm)

    def quantum_layers(self) -> list[nn.Module]:
        return [self.join, self.blocks]

    def _encoder_inputs(self, sources: Sources) -> list[Tensor]:
        """Each source's (batch, rows, cols, channels) or, if `distilled`, its window means."""
        if not self.distilled:
            return [image.permute(0, 2, 3, 1) for image in present(sources)]
        return [self._flat(window_means([x], windows=self.windows)) for x in present(sources)]

    def _flat(self, means: Tensor) -> Tensor:
        """Means (..., radii, channels) as one row a pixel, less the windows that are too wide."""
        return means[..., : self.windows, :].flatten(-2)

    def classify(self, *sources: Tensor) -> Tensor:
        """Logits (..., classes) from what each source's encoder reads."""
        tokens = [encoder(pixels) for encoder, pixels in zip(self.encoders, sources, strict=True)]
        measured = self.blocks(self.join(tokens, real_only=True).real)
        # Each pixel's own token from each source stands for the mean in Eq. (37).
        own = [inner(source, self.token_reach).contiguous() for source in tokens]
        return self.head(self.fusion(measured, own))

    def from_means(self, means: Tensor) -> Tensor:
        return self.classify(*map(self._flat, means.split(self.counts, dim=-1)))

    def forward(self, *sources: Tensor) -> Tensor:
        logits = self.classify(*self._encoder_inputs(sources)).permute(0, 3, 1, 2)
        if not self.smooths:
            return logits
        reach = RADIUS - SMOOTHING_REACH
        guide = guide_from(*sources)[..., reach:-reach, reach:-reach].contiguous()
        return smoothed(logits.contiguous().softmax(dim=1) + LEAST_PROBABILITY, guide).log()


def _token_width(settings: NetworkSettings, classes: int) -> int:
    """`dim`, unless that is left open. A distilled network can be very narrow."""
    if settings.context != "means":
        return settings.dim or 32
    return settings.dim or (16 if classes > MANY_CLASSES else 8)


def _build(shape: Shape, settings: NetworkSettings) -> Qie:
    return Qie(shape.bands, shape.lidar_bands, shape.classes, settings, shape.extra_bands)


def _reads(settings: NetworkSettings) -> list[str]:
    network = "window", "variant", "dim", "context", "dropout", *joiner_settings(settings.variant)
    scan = "state_size", "expansion", "decoherence", "decoherence_rate", "learn_decoherence"
    training = (name for name in TRAINING if name != "turns")  # window means have no direction
    return [*CHANNEL_SETTINGS, *network, *scan, *training]


def _require_collapsible(settings: NetworkSettings) -> None:
    if settings.variant == "classical":
        raise InputError("qie cannot collapse its scan with this variant. Use --model qie-paper.")


MODEL = Declaration(
    "qie",
    "The paper's pipeline, fully convolutional",
    _build,
    PREPARATION,
    reads=_reads,
    settled=lambda settings, classes: {"dim": _token_width(settings, classes)},
    adapting={"learning_rate": 0.002},  # a full rate would erase what it had learned
    search={
        "components": (16, 32, 64),
        "noise": (0.3, 0.6, 0.1),
        "dim": (8, 16, 32),
        "class_weight_power": (0.5, 0.25, 1.0),
        "entanglement": (1.0, 0.3),
    },
    check=_require_collapsible,
    takes_extra=True,
    quick=True,
    preview_pixels=1_200_000,
)
