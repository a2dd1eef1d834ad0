"""Two dates on one grid, and what a sample of their ground teaches about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from qiemamba.balancing import rank_in_group
from qiemamba.changes.clouds import FINEST_PIXEL_M, Clouds, Light
from qiemamba.changes.detector import Compared, Comparer, Detector
from qiemamba.changes.earlier import EARLIER, EarlierReader, feature_layer
from qiemamba.changes.registration import REACH, register
from qiemamba.changes.wide_bands import WideBands
from qiemamba.checking.map_reader import MapReader
from qiemamba.errors import InputError
from qiemamba.geo.sampling import cells, ranks
from qiemamba.labels.pixels import Labels
from qiemamba.mapping.engine import Task
from qiemamba.parallel import side_by_side
from qiemamba.progress import note, track
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.joining import joined, moved_back
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import NetworkSettings

SAMPLED_PIXELS, OF_EACH_CLASS = 150_000, 500
MOST_SQUARES_SEEN, MOST_SQUARES_READ, REGISTERED_PIXELS = 1500, 120, 40_000
MOST_LABELS, FEWEST_LABELS = 20_000, 40
# Between unrelated images, most pixels still pass for unchanged, since nothing speaks either way.
# Their detail then agrees by 0.17 at most, and that of real pairs by 0.43 or more.
LEAST_AGREEMENT, NEARLY_ALL = 0.2, 0.9
UNCHANGED = "the old map's unchanged ground"
LEAST_UNCHANGED = 1 / 3  # of the ground that both dates show


class DateImagery(NamedTuple):
    """One date's imagery, read as `train` reads it."""

    scene: Scene
    view: View
    has_heights: bool

    @classmethod
    def of(cls, scene: Scene, heights: str) -> "DateImagery":
        scene = Scene.of(scene).announced()
        sensor = Sensor.of(scene, NetworkSettings(heights=heights).heights)
        return cls(scene, aligned(sensor.conform(scene), "auto"), sensor.has_heights)


@dataclass(frozen=True, eq=False)
class Dates:
    view: View  # of the later date, with the earlier as one more source
    earlier: EarlierReader
    comparer: Comparer
    detector: Detector
    clouds: Clouds | None
    unchanged: Labels  # a sample of the ground that did not change, with the old map's classes

    @classmethod
    def of(
        cls, old_map: MapReader, first: DateImagery, second: DateImagery, keep_clouds: bool
    ) -> "Dates":
        if len(old_map.classes) < 2:
            raise InputError(
                f"{old_map.rasters[0].name} has one class, and a change needs another. "
                'Give the rest of its ground a class too, such as "other".'
            )
        before, after = first.view, second.view
        pixel_m = after.tiles[0].grid.pixel_m or 0
        clouds = Clouds(pixel_m) if pixel_m > FINEST_PIXEL_M and not keep_clouds else None
        comparer = Comparer(
            WideBands.of(before, first.has_heights and second.has_heights),
            WideBands.of(after, second.has_heights),
            _blur(before, after),
            seeks_clouds=bool(clouds),
        )
        imagery = feature_layer(before, comparer.before, after.tiles)
        earlier = EarlierReader(imagery=imagery, old_map=old_map)

        whole = joined(after)  # so that no draw depends on how the ground is cut into files
        squares = list(_squares(whole, earlier))
        if not squares:
            raise _too_little(before, after, "The map and both dates have data nowhere in common.")
        registration = register(_for_registration(whole, earlier, comparer.after, squares))
        earlier = replace(earlier, shift=registration.shift)
        if any(earlier.shift):
            rows, cols = earlier.shift
            note(f"Moved the earlier date by {-rows},{-cols} pixels (rows, columns) to fit.")

        sample = _SampledGround.read(_beside(whole, earlier), squares, comparer, clouds)
        if sample.pixels < FEWEST_LABELS:
            raise _too_little(before, after, f"Both dates show only {sample.pixels} mapped pixels.")
        detector = Detector.fit(sample.blocks, len(old_map.classes))
        unchanged = sample.unchanged(detector, old_map)
        _check_enough(unchanged, sample.pixels, registration.agreement, before, after)
        labels = moved_back(whole, _thinned(unchanged))
        return cls(_beside(after, earlier), earlier, comparer, detector, clouds, labels)


def _beside(view: View, earlier: EarlierReader) -> View:
    return replace(view, readers={**view.readers, EARLIER: earlier})


def _blur(before: View, after: View) -> int:
    """Each pass of a 3 x 3 mean adds a variance of 2/3. A pixel n times as wide adds n² / 12."""
    old, new = (view.tiles[0].grid.pixel_m for view in (before, after))
    return min(round(((old / new) ** 2 - 1) / 8), 12) if old and new and old > new else 0


def _squares(view: View, earlier: EarlierReader) -> Iterator[Task]:
    """Squares of the ground that the map covers, and then more for the classes that are rare."""
    extents = (earlier.imagery.extent_on(tile.grid) for tile in view.tiles)
    areas = {at: (view.tiles[at].grid, area) for at, area in enumerate(extents) if area}
    seen, read = np.zeros(len(earlier.old_map.classes), int), 0
    for pieces in islice(cells(areas), MOST_SQUARES_SEEN):
        is_ample, is_rare = seen.sum() >= SAMPLED_PIXELS, seen < OF_EACH_CLASS
        if is_ample and (read >= MOST_SQUARES_READ or not is_rare.any()):
            return
        for tile, window in pieces:
            kinds = earlier.kinds(view.tiles[tile].grid.part(window))
            held = kinds[kinds >= 0]
            is_wanted = is_rare[held].any() if is_ample else len(held)
            if is_wanted and (block := view.read(tile, window)):
                seen += np.bincount(kinds[block.valid & (kinds >= 0)], minlength=len(seen))
                read += 1
                yield Task(tile, window)


def _for_registration(
    view: View, earlier: EarlierReader, features: WideBands, squares: Sequence[Task]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    pixels = 0
    for tile, window in squares:
        block = view.read(tile, window)
        assert block is not None
        wide, _ = earlier.read(view.tiles[tile].grid.part(window.grown(REACH)), tile)
        yield np.where(block.valid, features(block), np.nan), wide[:-1]
        pixels += int(block.valid.sum())
        if pixels >= REGISTERED_PIXELS:
            return


@dataclass(frozen=True, eq=False)
class _SampledGround:
    view: View
    places: list[Task]  # of the blocks, with their halos
    blocks: list[tuple[Compared, np.ndarray]]  # each with the pixels that both dates show clearly

    @classmethod
    def read(
        cls, view: View, squares: Sequence[Task], comparer: Comparer, clouds: Clouds | None
    ) -> "_SampledGround":
        halo = comparer.radius

        def compare(square: Task) -> tuple[Compared, np.ndarray]:
            block = view.read(square.tile, square.window, halo)
            assert block is not None
            compared = comparer(block)
            is_clear = np.pad(block.valid, halo) & (compared.old >= 0)
            is_clear &= ~np.isin(compared.light, (Light.BRIGHT_BEFORE, Light.BRIGHT_AFTER))
            if clouds:
                is_clear &= ~np.logical_or(*clouds.hidden(compared.light))
            return compared, is_clear

        blocks = list(track(side_by_side(compare, squares), "Comparing the dates", len(squares)))
        return cls(view, [Task(tile, window.grown(halo)) for tile, window in squares], blocks)

    @property
    def pixels(self) -> int:
        return sum(int(is_clear.sum()) for _, is_clear in self.blocks)

    def unchanged(self, detector: Detector, old_map: MapReader) -> Labels:
        """The pixels that are likelier unchanged than not, and have no change beside them."""
        found = []
        for (tile, window), (compared, is_clear) in zip(self.places, self.blocks, strict=True):
            judged = detector.judge(compared)
            is_beside_change = ndimage.binary_dilation(judged.has_evidence)
            rows, cols = np.nonzero(is_clear & (judged.log_ratio < 0) & ~is_beside_change)
            tiles = np.full(len(rows), tile)
            found.append([tiles, rows + window.row, cols + window.col, judged.old[rows, cols]])
        tile, row, col, target = np.concatenate(found, axis=1).astype("int32")
        labels = Labels(UNCHANGED, old_map.classes, self.view.tiles, tile, row, col, target)
        return labels[np.lexsort((col, row, tile))]


def _thinned(labels: Labels) -> Labels:
    """At most about MOST_LABELS, by a draw that keeps the rare classes."""
    order = np.argsort(ranks(*labels.position.T), kind="stable")
    quotas = np.maximum(labels.counts * MOST_LABELS / len(labels), OF_EACH_CLASS)
    targets = labels.target[order]
    return labels[np.sort(order[rank_in_group(targets) < quotas[targets]])]


def _check_enough(
    unchanged: Labels, compared: int, agreement: float, before: View, after: View
) -> None:
    share = len(unchanged) / compared
    if agreement < LEAST_AGREEMENT and share < NEARLY_ALL:
        raise _too_little(before, after, "Their fine detail has almost nothing in common.")
    if len(unchanged) < FEWEST_LABELS or share < LEAST_UNCHANGED:
        finding = f"Only {len(unchanged):,} of {compared:,} sampled pixels seem unchanged."
        raise _too_little(before, after, finding)
    if np.count_nonzero(unchanged.counts) < 2:
        only = unchanged.classes.names[unchanged.target[0]]
        raise _too_little(before, after, f"The only class with unchanged ground is {only}.")


def _too_little(before: View, after: View, finding: str) -> InputError:
    return implausible(
        f"{before.name} and {after.name} have too little unchanged ground to go by. {finding}",
        f"one date is under cloud, they lie over {REACH} pixels apart, or nearly all has changed",
        "Check them in a GIS. If they are right, label the new date, map it with `train` and "
        "`predict`, and compare the maps with `change --after`.",
    )
