"""Judging blocks of two dates: where the ground changed, and what it then looks like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qiemamba.balancing import balanced_draw
from qiemamba.changes.clouds import Light, lights
from qiemamba.changes.earlier import EARLIER
from qiemamba.changes.likelihood import ChangeModel, PixelPairs
from qiemamba.changes.wide_bands import WideBands
from qiemamba.scene.view import Block

FITTED_PIXELS = 20_000
THRESHOLD = 4.0  # of the log likelihood ratio, for a pixel whose neighbours are undecided
STRONGEST = 6.0  # of one pixel's evidence, so that its neighbours always count
COUPLING, ROUNDS = 0.5, 3  # between neighbours
MODELS_VOTE = 3.0  # in log likelihood
SHARE_POWER = 0.5  # a class's prior is its share of the map to this power


class Judged(NamedTuple):
    """Arrays of (rows, cols). They are right only `Comparer.radius` or more from the edge."""

    old: np.ndarray  # the old map's class, or below 0 where the dates cannot be compared
    light: np.ndarray
    log_ratio: np.ndarray
    has_evidence: np.ndarray
    looks_like: np.ndarray  # where it has: the likeliest class, or one past the last for none


class Compared(NamedTuple):
    """A block, with each source's values at the pixels whose `old` is a class."""

    old: np.ndarray
    light: np.ndarray
    sources: list[PixelPairs]


@dataclass(frozen=True, eq=False)
class Comparer:
    """Sets a block's two dates side by side."""

    before: WideBands
    after: WideBands
    blur: int  # times that the later date is smoothed, to be as coarse as the earlier
    seeks_clouds: bool

    @property
    def radius(self) -> int:
        """For the neighbours, the rounds of smoothing, and the vote on a class."""
        return max(self.blur, 1) + ROUNDS + 1

    def __call__(self, block: Block) -> Compared:
        *_, kinds = earlier = block.sources[EARLIER]
        has_data = np.isfinite(earlier[0])
        before = np.arcsinh(np.where(has_data, earlier[:-1], np.float32(0)))
        after = self.after(block)
        for _ in range(self.blur):
            after = _box_sums(after) / 9
        after = np.arcsinh(after)
        old = np.where(has_data, kinds, -1).astype("int16")
        spectra_before, height_before = np.split(before, [self.before.bands])
        spectra_after, height_after = np.split(after, [self.after.bands])
        light = np.zeros(old.shape, int)
        if self.seeks_clouds:
            baselines = [self.before.baseline, self.after.baseline]
            light = lights([spectra_before, spectra_after], baselines) * has_data
        sources = [_paired(spectra_before, spectra_after, has_data, old >= 0)]
        if self.after.has_height:
            sources.append(_paired(height_before, height_after, has_data, old >= 0))
        return Compared(old, light, sources)


def _paired(
    before: np.ndarray, after: np.ndarray, has_data: np.ndarray, chosen: np.ndarray
) -> PixelPairs:
    means = _box_sums(before) / _box_sums(has_data.astype("float32")).clip(1)
    brightness = before.sum(axis=0) / max(len(before), 1)
    known = np.pad(np.where(has_data, brightness, np.nan), 1, "edge")
    beside = np.stack([known[:-2, 1:-1], known[2:, 1:-1], known[1:-1, :-2], known[1:-1, 2:]])
    steps = np.nan_to_num(beside - brightness)
    contrast = np.square(steps).mean(axis=0)

    def listed(*parts: np.ndarray) -> np.ndarray:
        """(pixels, features), with each feature's values together in memory."""
        features = np.concatenate(parts)
        return features.reshape(len(features), chosen.size).compress(chosen.ravel(), axis=1).T

    return PixelPairs(listed(before), listed(means, steps), contrast[chosen], listed(after))


def _box_sums(values: np.ndarray) -> np.ndarray:
    """Over 3 x 3 pixels. Unlike a running sum's, its rounding is the same in any block."""
    down = values.copy()
    down[..., 1:, :] += values[..., :-1, :]
    down[..., :-1, :] += values[..., 1:, :]
    sums = down.copy()
    sums[..., 1:] += down[..., :-1]
    sums[..., :-1] += down[..., 1:]
    return sums


@dataclass(frozen=True, eq=False)
class Detector:
    model: ChangeModel
    log_priors: np.ndarray  # of the classes

    @classmethod
    def fit(cls, blocks: Sequence[tuple[Compared, np.ndarray]], classes: int) -> "Detector":
        """From some blocks, each with a mask of the pixels to learn from."""
        olds, usual, parts = [], [], []
        for (old, light, sources), wanted in blocks:
            chosen = wanted[old >= 0]
            olds.append(old[old >= 0][chosen])
            usual.append(light[old >= 0][chosen] == Light.USUAL)
            parts.append([pixels.take(chosen) for pixels in sources])
        old = np.concatenate(olds)
        drawn = balanced_draw(old, seed=0)[:FITTED_PIXELS]
        joined = [PixelPairs.joined(source).take(drawn) for source in zip(*parts, strict=True)]
        model = ChangeModel.fit(joined, old[drawn], classes, np.concatenate(usual)[drawn])
        counts = np.bincount(old, minlength=classes).clip(1)
        return cls(model, (SHARE_POWER * np.log(counts)).astype("float32"))

    def judge(self, compared: Compared, mapped: np.ndarray | None = None) -> Judged:
        """`mapped` holds the class that a model of the later date gives each pixel."""
        old, light, sources = compared
        is_compared = old >= 0
        evidence = self.model.weigh(sources, old[is_compared])
        log_ratio = np.zeros(old.shape, "float32")
        log_ratio[is_compared] = evidence.log_ratio
        has_evidence = _with_neighbours(log_ratio, is_compared)

        chosen, neighbours = has_evidence[is_compared], _neighbours(has_evidence)
        # The mixed pixels around a change were of another class, and must not take on its new one.
        alike = np.where(old[has_evidence][neighbours] == old[has_evidence], neighbours, -1)
        scores = evidence.by_class[:, chosen] + self.log_priors[:, None]
        scores = _means((scores - scores.max(axis=0)).clip(-STRONGEST), alike)
        if mapped is not None:
            # The model reads a pixel's surroundings, and so misses small patches. When it does
            # name another class, it is usually right.
            voting = np.flatnonzero((mapped != old)[has_evidence])
            scores[mapped[has_evidence][voting], voting] += MODELS_VOTE
        is_strange = _means(evidence.is_strange[None, chosen], neighbours)[0] > 1 / 2
        looks_like = old.copy()
        looks_like[has_evidence] = np.where(is_strange, self.model.classes, scores.argmax(axis=0))
        return Judged(old, light, log_ratio, has_evidence, looks_like)


def _with_neighbours(log_ratio: np.ndarray, is_compared: np.ndarray) -> np.ndarray:
    """Where change is the likelier, since neighbours tend to agree: a mean-field Ising model."""
    own = (log_ratio - THRESHOLD).clip(-STRONGEST - THRESHOLD, STRONGEST)
    belief = np.tanh(own / 2) * is_compared
    for _ in range(ROUNDS):
        belief = np.tanh((own + COUPLING * (_box_sums(belief) - belief)) / 2) * is_compared
    return belief > 0


def _neighbours(places: np.ndarray) -> np.ndarray:
    """For each of a mask's `places`, the indices of those in its 3 x 3, or -1: (9, places)."""
    rows, cols = np.nonzero(places)
    index = np.full(np.add(places.shape, 2), -1)
    index[rows + 1, cols + 1] = np.arange(len(rows))
    return np.stack([index[rows + down, cols + right] for down, right in np.ndindex(3, 3)])


def _means(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Of (channels, places), over each one's neighbours."""
    padded = np.pad(values, ((0, 0), (0, 1)))  # which -1 finds
    return padded[:, neighbours].sum(axis=1) / (neighbours >= 0).sum(axis=0)
