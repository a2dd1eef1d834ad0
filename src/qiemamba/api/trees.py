"""`trees`: outline each crown, name its species, and count the stems."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from qiemamba.api.arguments import output_path, page_path
from qiemamba.call import one_call
from qiemamba.checking.zones import Zones
from qiemamba.crowns.canopy import Canopy
from qiemamba.crowns.inventory import Inventory
from qiemamba.crowns.run_record import RunRecord
from qiemamba.crowns.tally import Trees
from qiemamba.crowns.writing import InventoryWriter
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.columns import GEOPACKAGE
from qiemamba.formats.source import AreaInput, FrameInput, open_input
from qiemamba.formats.vectors import read_features
from qiemamba.geo.layer import Layer
from qiemamba.guard import claim, finished, write_text
from qiemamba.lidar.height_kind import ABOVE_GROUND, SURFACE
from qiemamba.mapping.writing.destinations import name_outputs
from qiemamba.mapping.writing.height_raster import LAYOUT, write_heights
from qiemamba.mapping.writing.writer import geotiff
from qiemamba.progress import Watch, note, track
from qiemamba.rules.evidence import Reading, settle
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.heights import (
    chosen_kind,
    hides_ground,
    levelled,
    note_kind,
    refuse_unused_heights,
    require_metres,
)
from qiemamba.scene.min_height import CANOPY_FROM_M
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.view import HSI, LIDAR, View
from qiemamba.settings import MinHeight, Shift, metres

if TYPE_CHECKING:
    from qiemamba.classifier.classifier import Classifier
    from qiemamba.crowns.species import Namer
    from qiemamba.mapping.maps import Map
    from qiemamba.models.user import Factory

CELL_SIZES_M = (0.2, 10)
HEIGHTS = ("auto", ABOVE_GROUND, SURFACE)


@one_call(rereads=True)
def trees(
    scene: SceneInput,
    out: AnyPath | None = None,
    *,
    run: "AnyPath | Classifier | None" = None,
    network: "str | Factory | None" = None,
    zones: AreaInput | None = None,
    zone_field: str | None = None,
    labels: FrameInput | None = None,
    estimate: str | Sequence[str] = (),
    report: AnyPath | None = None,
    title: str | None = None,
    author: str | None = None,
    min_height: MinHeight = "auto",
    cell_size: float = 1.0,
    heights: str = "auto",
    offset: Shift = "auto",
    match: "AnyPath | Map" = "auto",
    heights_out: AnyPath | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> Trees:
    """Outline and measure each crown of a scene with LiDAR and, given a run, name its species.

    Parameters
    ----------
    out
        A GeoPackage for the crowns, their tops and any zones. Without it they stay in memory.
    run
        A run or a `Classifier` that gives each crown a class, so that stems are counted by class.
    labels, estimate
        Field stems or crowns, and their columns to estimate for every tree, such as diameter.
    report, title, author
        An .html page to send on, with its title and who it is from.
    min_height
        No crown reaches lower, in metres. By default the run's, or else 2.
    cell_size
        In metres. Larger suits wider crowns, and smaller narrower ones.
    heights_out
        Also write the canopy's height to this GeoTIFF or folder.
    scene, network, zones, zone_field, heights, offset, match, overwrite, device
        See `help(qiemamba)`.

    Returns
    -------
    Trees

    Examples
    --------
    >>> qiemamba.trees(qiemamba.Scene.open(lidar="demo/wood/chm.tif"), min_height=10)
    Trees(Outlined ... crowns of 10 m or more, ...)
    """
    scene, path = Scene.of(scene), output_path(out, GEOPACKAGE)
    _check(scene, cell_size, heights)
    refuse_unused_heights(scene, heights)
    page = page_path(report, title=title, author=author)
    columns = _columns_to_estimate(labels, estimate)
    if run is None:
        _refuse_options_of_a_run(scene, network=network, match=match, device=device)
    classifier = _loaded(run, network)
    min_height = metres(min_height, (classifier and classifier.min_height) or CANOPY_FROM_M)
    rasters = []
    if heights_out:
        rasters = name_outputs(os.fspath(heights_out), scene.tiles, scene.view.grid_source)
    with claim([*filter(None, [path, page]), *rasters], overwrite), Watch() as watch:
        namer, metadata = None, {}
        if classifier:
            namer = _namer(classifier, scene, offset=offset, match=match, device=device)
            sketch, pixels = classifier.metrics.get("label_sketch"), scene.tiles[0].grid.transform
            metadata = RunRecord(namer.job.classes, sketch or "", pixels).metadata()
        view = _view(scene, classifier, heights, offset)
        canopy = Canopy.of(view, scene.recipe, cell_size)
        stands = Zones.open(zones, canopy.sheets, zone_field)
        writer = _writer(
            Inventory(canopy, min_height, namer, stands, bool(columns)), labels, columns
        )
        with finished(path) if path else _scratch_file() as partial:
            found = writer.write(partial, path or partial, metadata)
            if path is None:  # held as a file's content, so that they are the same as a file's
                found = replace(found, path=None, _file=partial.read_bytes())
            scene.view.check_unchanged()
            for tile, raster in enumerate(track(rasters, "Writing heights")):
                with geotiff(raster, view.tiles[tile], LAYOUT) as sink:
                    write_heights(view, tile, sink)
        found = replace(found, notes=watch.notes_after(scene.notes))
        if page:
            from qiemamba.report.trees_page import trees_page

            write_text(page, trees_page(found, writer.tops, canopy.crs, stands, title, author))
    return found


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder, "crowns.gpkg")


def _columns_to_estimate(labels: FrameInput | None, estimate: str | Sequence[str]) -> list[str]:
    columns = list(dict.fromkeys([estimate] if isinstance(estimate, str) else estimate))
    if columns and labels is None:
        raise InputError("--estimate learns from field trees. Give them as --labels.")
    if labels is not None and not columns:
        refuse_unused(["--labels"], "there is no --estimate (`evaluate` checks crowns by them)")
    return columns


def _writer(inventory: Inventory, labels: FrameInput | None, columns: list[str]) -> InventoryWriter:
    if labels is None:
        return InventoryWriter(inventory)
    from qiemamba.crowns.allometry import learn_sizes  # which loads scikit-learn

    with open_input(labels, "field trees") as source:
        features = read_features(source, inventory.canopy.tiles)
    outlines_only = replace(inventory, namer=None, zones=None)
    return InventoryWriter(inventory, *learn_sizes(outlines_only, features, columns))


def _check(scene: Scene, cell_size: float, heights: str) -> None:
    if not scene.lidar:
        raise InputError(f"Crowns come from LiDAR, but the scene is {scene.name}. Give --lidar.")
    if not scene.tiles[0].grid.placed:
        raise InputError(
            f"{scene.tiles[0].name} has no georeferencing, which crowns need for their size and "
            "place. Georeference it."
        )
    if not CELL_SIZES_M[0] <= cell_size <= CELL_SIZES_M[1]:
        raise InputError(
            f"The cell size is {cell_size:g}. Give {CELL_SIZES_M[0]} to {CELL_SIZES_M[1]} metres."
        )
    if heights not in HEIGHTS:
        raise InputError(f"--heights is {heights!r}. Choose from {', '.join(HEIGHTS)}.")


def _refuse_options_of_a_run(scene: Scene, **options: object) -> None:
    """Without a run, nothing is matched and all work is on the processor."""
    asking = {name: value for name, value in options.items() if value not in ("none", "cpu")}
    extra = [f"--extra {name}" for name in scene.sources if name not in (HSI, LIDAR)]
    refuse_unused([*options_given(**asking), *extra], "no run was given to name the crowns")


def _loaded(
    run: "AnyPath | Classifier | None", network: "str | Factory | None"
) -> "Classifier | None":
    if run is None:
        return None
    from qiemamba.classifier.classifier import loaded  # which loads torch

    return loaded(run, network)


def _view(
    scene: Scene,
    classifier: "Classifier | None",
    heights: str,
    offset: Shift,
) -> View:
    """The scene with its LiDAR as heights above ground, aligned to the cube."""
    scene = scene.only((HSI, LIDAR))
    view = scene.view
    if scene.lidar and not scene.recipe:
        kind = _kind(scene.lidar, classifier, heights)
        note_kind(scene.lidar, kind)
        view = levelled(view, (0,) if kind == SURFACE else ())
    require_metres(view)
    return aligned(view, offset, classifier.offset if classifier else None)


def _kind(lidar: Layer, classifier: "Classifier | None", heights: str) -> str:
    """What the raster holds. Every tree's height depends on it, so it is never assumed."""
    stated = classifier.settings.heights if classifier else "auto"
    is_overruled = classifier is not None and not classifier.sensor.judges_heights
    kind = chosen_kind(lidar, stated if is_overruled and heights == "auto" else heights)
    if kind is None and classifier and classifier.sensor.has_heights:
        kind = ABOVE_GROUND if classifier.sensor.has_canopy else SURFACE
    if kind == SURFACE and heights != SURFACE and hides_ground(lidar):
        raise implausible(
            f"{lidar.rasters[0].name} is a surface model, and much of it shows no open ground, so "
            "its trees would come out a few metres tall.",
            "the canopy is closed",
            "Add #dtm=GROUND.tif to its name. If the trees are that low, give --heights surface.",
        )
    readings = [
        Reading(ABOVE_GROUND, "heights above ground", "give --heights above-ground"),
        Reading(SURFACE, "a surface model", "add #dtm=GROUND.tif, or give --heights surface"),
    ]
    doubt = f"{lidar.rasters[0].name} shows no open ground, so its zero is not known."
    return kind or settle(doubt, readings).value


def _namer(classifier: "Classifier", scene: Scene, **options: Any) -> "Namer":
    """`options` are those of `Classifier.job`."""
    from qiemamba.assessment.stems import CrownEvidence
    from qiemamba.crowns.species import Namer

    only_for_outlines = {HSI, LIDAR} - set(classifier.sensor.sources)
    kept = scene.sources.keys() - only_for_outlines
    if 0 < len(kept) < len(scene.sources):
        scene = scene.only(kept)
    products = ("probabilities",) if classifier.calibration else ()
    job = classifier.job(scene, products=products, min_height=0, **options)
    if not classifier.calibration:
        note("This run held no labels out, so it gives no confidence and no estimated counts.")
        return Namer(job, None)
    crowns = classifier.metrics.get("crowns")
    evidence = CrownEvidence.of(crowns) if crowns else None
    if classifier.metrics.get("suggested_labels"):
        why = "was scored on suggested labels, which are the hard cases"
    elif not evidence:
        why = "was not scored on whole crowns: it is from an earlier version, or had too few labels"
    elif not evidence.beats_chance:
        why = "named its held-out crowns little better than chance, and needs more labels"
    else:
        return Namer(job, evidence)
    note(
        f"This run {why}. So confidence is the mean over a crown's pixels, which is not "
        "calibrated for crowns, and counts are only as mapped."
    )
    return Namer(job, None)
