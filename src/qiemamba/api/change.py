"""`change`: map a new flight from an earlier map, and say what changed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from qiemamba.api.arguments import check_min_area, page_path
from qiemamba.api.finish import finish, names_a_file
from qiemamba.api.train import train
from qiemamba.assessment.verdict import record_verdict
from qiemamba.call import one_call
from qiemamba.changes.change_map import Change
from qiemamba.changes.dates import DateImagery, Dates
from qiemamba.changes.redrawing import Redrawn
from qiemamba.changes.transitions import FromTo, Transitions
from qiemamba.changes.two_maps import TwoMaps, placed_on
from qiemamba.checking.zones import Zones
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.run_folder import claim_run
from qiemamba.classifier.trained import not_savable
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import AreaInput, RasterInput
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, write_text
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.mapping.provenance import KEY_TAG, MIN_AREA_TAG, MODEL_TAG, model_tags
from qiemamba.mapping.writing.destinations import GEOTIFFS, name_outputs
from qiemamba.models.catalogue import declaration_for
from qiemamba.progress import Watch
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.view import View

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
    page = page_path(report, title=title, author=author)
    check_min_area(min_area)
    outputs = _Outputs(
        out, map_out, run_out, min_area, zones, zone_field, page, title, author, overwrite
    )
    with outputs.watch:
        if after is not None:
            idle = options_given(before_hsi=before_hsi is not None, hsi=hsi is not None)
            idle += options_given(before_lidar=before_lidar is not None, lidar=lidar is not None)
            idle += options_given(map_out=map_out, run_out=run_out, keep_clouds=keep_clouds)
            idle += options_given(model=model, heights=heights, tile_size=tile_size, device=device)
            refuse_unused(idle, "--after compares two finished maps")
            return _from_maps(TwoMaps.of(Map.open(map), Map.open(after)), outputs)
        if before_hsi is None or hsi is None:
            raise InputError(
                "Give the imagery of both dates, with --before-hsi and --hsi. Or give a finished "
                "map of the later date, with --after."
            )
        if model and not declaration_for(model, None).savable and run_out is not None:
            raise not_savable(model)
        if lidar is None and not isinstance(hsi, Scene):
            idle = options_given(before_lidar=before_lidar is not None)
            refuse_unused(idle, "the new date has no --lidar to compare it with")
        before = DateImagery.of(_scene(before_hsi, before_lidar, "--before-"), heights)
        later = DateImagery.of(_scene(hsi, lidar, "--"), heights)
        refuse_unused_heights(later.scene, heights)
        leave_out("the earlier date's extra sources", list(before.scene.rasters)[1:])
        method = _Method(keep_clouds, model, heights, tile_size, device)
        return _from_imagery(Map.open(map), before, later, method, outputs)


def _scene(cube: SceneInput, lidar: RasterInput | None, flag: str) -> Scene:
    if not isinstance(cube, Scene):
        return Scene.open(cube, lidar)
    refuse_unused([f"{flag}lidar"] * (lidar is not None), "a Scene has its own LiDAR")
    if not cube.cubes:
        raise InputError(f"{cube.name} has no cube, and {flag}hsi needs one. Open it with `hsi`.")
    return cube


class _Method(NamedTuple):
    keep_clouds: bool
    model: str | None
    heights: str
    tile_size: int | None
    device: str


def _from_maps(maps: TwoMaps, outputs: "_Outputs") -> Change:
    tiles = maps.new.rasters
    with outputs.claimed(tiles) as zones:
        transitions = Transitions(maps.classes, tiles, maps, outputs.min_area or 0)
        from_to = FromTo.of(transitions, zones)
        maps.check(from_to.pixels)
        result = outputs.change_map(transitions, from_to, zones, {})
        result = replace(result, accuracies=maps.accuracies)
        outputs.write_page(result, transitions, zones)
    return result


def _from_imagery(
    earlier: Map, before: DateImagery, after: DateImagery, method: _Method, outputs: "_Outputs"
) -> Change:
    tiles = after.scene.tiles
    old_map = placed_on(earlier, tiles)
    with outputs.claimed(tiles) as zones, TemporaryDirectory() as folder:
        dates = Dates.of(old_map, before, after, method.keep_clouds)
        classifier = _learned(after, dates, earlier.min_height_m, method)
        redrawn = Redrawn.of(dates, classifier, folder, method.tile_size, method.device)
        speck_m2 = SPECK_PIXELS * (tiles[0].grid.pixel_m or 1) ** 2
        min_area = speck_m2 if outputs.min_area is None else outputs.min_area
        transitions = Transitions(old_map.classes, tiles, redrawn, min_area)
        from_to = FromTo.of(transitions, zones)
        before.view.check_unchanged()

        tags = model_tags(classifier.settings.model, classifier.key, classifier.metrics)
        made_by = {key: tags[key] for key in (MODEL_TAG, KEY_TAG)}
        result = outputs.change_map(transitions, from_to, zones, made_by)
        rows, cols = dates.earlier.shift
        result = replace(result, shift_px=(-rows, -cols), classifier=classifier)
        if outputs.map_out:
            later = transitions.later_map(classifier.min_height or earlier.min_height_m, tags)
            result = replace(result, new_map=outputs.written(later, outputs.map_file))
        if outputs.run_out is not None:
            classifier.save(outputs.run_out, overwrite=outputs.overwrite)
        outputs.write_page(result, transitions, zones, [before.view, after.view])
    return result


def _learned(flight: DateImagery, dates: Dates, min_height_m: float, method: _Method) -> Classifier:
    """A model of the later date. It has no score, since its labels are only the old map's word."""
    classifier = train(
        flight.scene,
        dates.unchanged,
        model=method.model,
        device=method.device,
        split="none",
        heights=method.heights,
        min_height=min_height_m if min_height_m and flight.has_heights else None,
    )
    # The labels that taught the old map have taught this model too, and can test neither.
    sketches = (sketch.text() for sketch in dates.earlier.old_map.provenance.sketches)
    classifier.metrics.update(unscored=UNSCORED, label_sketch=" ".join(sketches))
    record_verdict(classifier.metrics)
    return replace(classifier, report=None)


@dataclass(frozen=True, eq=False)
class _Outputs:
    """What was asked for, whichever way the change is found."""

    out: AnyPath | None
    map_out: AnyPath | bool
    run_out: AnyPath | None
    min_area: float | None
    zones: AreaInput | None
    zone_field: str | None
    page: Path | None
    title: str | None
    author: str | None
    overwrite: bool
    watch: Watch = field(default_factory=Watch)

    @property
    def map_file(self) -> AnyPath | None:
        return None if isinstance(self.map_out, bool) else self.map_out

    @contextmanager
    def claimed(self, tiles: Sequence[Tile]) -> Iterator[Zones | None]:
        """Refuse whatever can be refused before the work, and open the zones."""
        if self.min_area and not tiles[0].grid.placed:
            raise InputError(f"{tiles[0].name} has no georeferencing, which --min-area needs.")
        zones = Zones.open(self.zones, tiles, self.zone_field)
        files = [*_files_of(self.out, tiles), *_files_of(self.map_file, tiles)]
        with ExitStack() as stack:
            stack.enter_context(claim([*files, *filter(None, [self.page])], self.overwrite))
            if self.run_out is not None:
                stack.enter_context(claim_run(Path(self.run_out), self.overwrite))
            yield zones

    def written(self, computed: Map, out: AnyPath | None) -> Map:
        written = finish(computed, out, overwrite=self.overwrite)
        assert isinstance(written, Map)
        return written

    def change_map(
        self, transitions: Transitions, from_to: FromTo, zones: Zones | None, tags: dict[str, str]
    ) -> Change:
        tags = tags | ({MIN_AREA_TAG: f"{self.min_area:.9g}"} if self.min_area else {})
        written = self.written(transitions.change_map(from_to.pixels, tags), self.out)
        return Change(
            **{item.name: getattr(written, item.name) for item in fields(Map)},
            covers=transitions.classes,
            from_to=from_to,
            placed=transitions.tiles[0].grid.placed,
            zone_names=zones.names if zones else (),
        )

    def write_page(
        self,
        result: Change,
        transitions: Transitions,
        zones: Zones | None,
        views: Sequence[View] = (),
    ) -> None:
        if self.page:
            from qiemamba.report.change_page import change_page  # slow to import

            notes = self.watch.notes
            text = change_page(result, transitions, views, zones, notes, self.title, self.author)
            write_text(self.page, text)


def _files_of(out: AnyPath | None, tiles: Sequence[Tile]) -> list[Path]:
    """One GeoTIFF holds all the tiles, and a folder has a file for each."""
    if out is None:
        return []
    if Path(out).suffix.lower() in GEOTIFFS:
        return [Path(out)]
    if names_a_file(os.fspath(out)):
        raise OutputError(f"{out} must end in .tif. For polygons, use `qiemamba finish` on that.")
    return name_outputs(os.fspath(out), tiles, None)
