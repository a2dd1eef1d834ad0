"""`change`: map a new flight from an earlier map, and say what changed."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from qiemamba.api.arguments import PAGES, output_path
from qiemamba.api.finish import finish, format_of
from qiemamba.api.train import train
from qiemamba.assessment.verdict import record_verdict
from qiemamba.call import one_call
from qiemamba.changes.dates import Dates
from qiemamba.changes.redrawing import Redrawn
from qiemamba.changes.result import Change
from qiemamba.changes.transitions import FromTo, Transitions
from qiemamba.changes.two_maps import TwoMaps, placed_on
from qiemamba.checking.zones import Zones
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.run_folder import claim_run
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import AreaInput, RasterInput
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, protected, write_text
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.mapping.provenance import KEY_TAG, MIN_AREA_TAG, MODEL_TAG, model_tags
from qiemamba.mapping.writing.destinations import GEOTIFFS, name_outputs
from qiemamba.models.catalogue import declaration_for
from qiemamba.progress import Watch
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import NetworkSettings
from qiemamba.wording import without_folders

SPECK_PIXELS = 3.5  # by default, a change found in imagery is larger than this
UNSCORED = "It learned from an earlier map, which cannot also be its test."


@one_call()
def change(
    map: MapInput,
    out: AnyPath | None = None,
    *,
    before_hsi: SceneInput | None = None,
    before_lidar: RasterInput | None = None,
    hsi: SceneInput | None = None,
    lidar: RasterInput | None = None,
    after: MapInput | None = None,
    map_out: AnyPath | bool = False,
    run_out: AnyPath | None = None,
    min_area: float | None = None,
    keep_clouds: bool = False,
    model: str | None = None,
    heights: str = "auto",
    zones: AreaInput | None = None,
    zone_field: str | None = None,
    report: AnyPath | None = None,
    title: str | None = None,
    author: str | None = None,
    tile_size: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Change:
    """Map what changed since `map` was made, from both dates' imagery or from a later map.

    Parameters
    ----------
    out
        A GeoTIFF or a folder for the change map. Without it the map stays in memory.
    before_hsi, before_lidar, hsi, lidar
        The imagery of the map's date, and of the new one. A `Scene` may stand for a cube and its
        LiDAR. The dates may differ in grid, sensor, bands and season.
    after
        A finished map of the later date, to compare with in place of imagery.
    map_out
        Also write the new date's map here, or keep it in memory if this is True.
    run_out
        Keep the model that was learned for the new date, as a run.
    min_area
        In square metres. A smaller patch of changed ground counts as no change. The default is
        four pixels for imagery, and 0 for two maps.
    keep_clouds
        Do not look for clouds that the files leave unflagged.
    model
        A name from `list_models`, for the new date.
    report, title, author
        An .html page to send on, with its title and who it is from.
    tile_size
        The side of each piece of work, in pixels. It cannot change the map.
    map, heights, zones, zone_field, device, overwrite
        See `help(qiemamba)`.

    Returns
    -------
    Change

    Examples
    --------
    >>> later = qiemamba.Scene.open("demo/later/hsi.tif", "demo/later/chm.tif")
    >>> found = qiemamba.change(mapped, before_hsi=scene, hsi=later, model="forest")
    >>> "Broadleaf to Soil" in found.classes.names
    True
    """
    page = output_path(report, *PAGES)
    if page is None:
        refuse_unused(options_given(title=title, author=author), "there is no --report")
    if after is not None:
        imagery = dict(before_hsi=before_hsi, before_lidar=before_lidar, hsi=hsi, lidar=lidar)
        idle = options_given(**{name: given is not None for name, given in imagery.items()})
        idle += options_given(map_out=map_out, run_out=run_out, keep_clouds=keep_clouds)
        idle += options_given(model=model, heights=heights, tile_size=tile_size, device=device)
        refuse_unused(idle, "--after compares two finished maps")
    elif before_hsi is None or hsi is None:
        raise InputError(
            "Give the imagery of both dates, with --before-hsi and --hsi. Or give a finished map "
            "of the later date, with --after."
        )

    with ExitStack() as stack:
        watch, earlier = stack.enter_context(Watch()), Map.open(map)
        method: _FromMaps | _FromImagery
        if after is not None:
            method = _FromMaps(TwoMaps.of(earlier, Map.open(after)))
        else:
            scenes = _scene(before_hsi, before_lidar, "--before-"), _scene(hsi, lidar, "--")
            folder = stack.enter_context(TemporaryDirectory())
            options = keep_clouds, model, heights, tile_size, device
            method = _FromImagery(earlier, *scenes, folder, *options)
        tiles, new_file = method.tiles, None if isinstance(map_out, bool) else map_out
        least_m2 = _least_area(min_area, tiles[0], SPECK_PIXELS if after is None else 0)
        areas = Zones.open(zones, tiles, zone_field)
        outputs = [*_files_of(out, tiles), *_files_of(new_file, tiles), *filter(None, [page])]
        stack.enter_context(claim(outputs, overwrite))
        if run_out is not None:
            stack.enter_context(claim_run(Path(run_out), overwrite))

        transitions = method.transitions(least_m2)
        from_to = FromTo.of(transitions, areas)
        method.check(from_to)
        tags = method.tags | ({MIN_AREA_TAG: f"{min_area:.9g}"} if min_area else {})
        kept = {key: tags[key] for key in tags.keys() & {MODEL_TAG, KEY_TAG, MIN_AREA_TAG}}
        changed = _delivered(transitions.change_map(from_to.pixels, kept), out, overwrite)
        result = Change(
            **{item.name: getattr(changed, item.name) for item in fields(Map)},
            covers=transitions.classes,
            from_to=from_to,
            placed=tiles[0].grid.placed,
            zone_names=areas.names if areas else (),
        )
        result = method.completed(result)
        if map_out and result.classifier:
            later = transitions.later_map(method.gaps_below_m, method.tags)
            result = replace(result, new_map=_delivered(later, new_file, overwrite))
        if run_out is not None and result.classifier:
            result.classifier.save(run_out, overwrite=overwrite)
        if page:
            from qiemamba.report.change_page import change_page  # slow to import

            notes = [without_folders(text, protected()) for text in watch.notes]
            text = change_page(result, transitions, method.views, areas, notes, title, author)
            write_text(page, text)
    return result


def _scene(cube: SceneInput | None, lidar: RasterInput | None, flag: str) -> Scene:
    if not isinstance(cube, Scene):
        return Scene.of(Scene.open(cube, lidar))
    refuse_unused([f"{flag}lidar"] * (lidar is not None), "a Scene has its own LiDAR")
    if not cube.cubes:
        raise InputError(f"{cube.name} has no cube, and {flag}hsi needs one. Open it with `hsi`.")
    return Scene.of(cube)


def _least_area(min_area: float | None, tile: Tile, usual_pixels: float) -> float:
    if min_area is None:
        return usual_pixels * (tile.grid.pixel_m or 1) ** 2
    if not 0 <= min_area < math.inf:
        raise InputError(f"The minimum area is {min_area:g}. Give square metres, from 0 up.")
    if min_area and not tile.grid.placed:
        raise InputError(f"{tile.name} has no georeferencing, which --min-area needs. Add it.")
    return min_area


def _files_of(out: AnyPath | None, tiles: Sequence[Tile]) -> list[Path]:
    """One GeoTIFF holds all the tiles, and a folder has a file for each."""
    if out is None:
        return []
    if Path(out).suffix.lower() in GEOTIFFS:
        return [Path(out)]
    if format_of(os.fspath(out)):
        raise OutputError(f"{out} must end in .tif. For polygons, use `qiemamba finish` on that.")
    return name_outputs(os.fspath(out), tiles, None)


def _delivered(computed: Map, out: AnyPath | None, overwrite: bool) -> Map:
    written = finish(computed, out, overwrite=overwrite)
    assert isinstance(written, Map)
    return written


@dataclass(eq=False)
class _FromMaps:
    maps: TwoMaps
    views: Sequence[View] = ()
    tags: dict[str, str] = field(default_factory=dict)
    gaps_below_m: float = 0.0

    @property
    def tiles(self) -> Sequence[Tile]:
        return self.maps.new.rasters

    def transitions(self, min_area_m2: float) -> Transitions:
        return Transitions(self.maps.classes, self.tiles, self.maps, min_area_m2)

    def check(self, from_to: FromTo) -> None:
        if not from_to.pixels.any():
            first, second = (reader.rasters[0].name for reader in (self.maps.old, self.maps.new))
            raise InputError(f"{first} and {second} have a class nowhere in common. Give others.")
        self.maps.check_codes(from_to.pixels)

    def completed(self, result: Change) -> Change:
        return replace(result, accuracies=self.maps.accuracies)


@dataclass(eq=False)
class _FromImagery:
    earlier: Map
    before: Scene
    after: Scene
    folder: str  # for working files
    keep_clouds: bool
    model: str | None
    heights: str
    tile_size: int | None
    device: str

    def __post_init__(self) -> None:
        if self.model:
            declaration_for(self.model, None)  # so that a wrong name is refused before any work
        if self.before.lidar and not self.after.lidar:
            refuse_unused(["--before-lidar"], "the new date has no --lidar to compare it with")
        refuse_unused([f"The earlier {name}" for name in self.before.rasters][1:], "only cubes and heights are compared")
        refuse_unused_heights(self.after, self.heights)
        self.before, self.after = self.before.announced(), self.after.announced()
        kind = NetworkSettings(heights=self.heights).heights
        self.sensors = [Sensor.of(scene, kind) for scene in (self.before, self.after)]
        scenes = zip(self.sensors, (self.before, self.after), strict=True)
        self.views = [aligned(sensor.conform(scene), "auto") for sensor, scene in scenes]
        self.tiles = self.after.tiles

    def transitions(self, min_area_m2: float) -> Transitions:
        old_map = placed_on(self.earlier, self.tiles)
        has_heights = all(sensor.has_heights for sensor in self.sensors)
        self.dates = Dates.of(old_map, *self.views, has_heights, self.keep_clouds)
        self.classifier = self._learned()
        self.tags = model_tags(self.classifier.settings.model, self.classifier.key, self.classifier.metrics)
        self.gaps_below_m = self.classifier.min_height or self.earlier.min_height_m
        redrawn = Redrawn.of(self.dates, self.classifier, self.folder, self.tile_size, self.device)
        return Transitions(old_map.classes, self.tiles, redrawn, min_area_m2)

    def _learned(self) -> Classifier:
        """A model of the new date. Labels that taught the old map have taught this one too."""
        lowest = self.earlier.min_height_m if self.sensors[1].has_heights else 0
        classifier = train(
            self.after,
            self.dates.unchanged,
            model=self.model,
            device=self.device,
            split="none",
            heights=self.heights,
            offset=self.views[1].offset if any(self.views[1].offset) else None,
            min_height=lowest or None,
        )
        sketches = self.dates.earlier.old_map.provenance.sketches
        classifier.metrics.update(unscored=UNSCORED, label_sketch=" ".join(s.text() for s in sketches))
        record_verdict(classifier.metrics)
        return replace(classifier, report=None)

    def check(self, from_to: FromTo) -> None:
        self.views[0].check_unchanged()

    def completed(self, result: Change) -> Change:
        rows, cols = self.dates.earlier.shift
        return replace(result, shift_px=(-rows, -cols), classifier=self.classifier)
