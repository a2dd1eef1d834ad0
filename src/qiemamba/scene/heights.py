"""The one rule for what a scene's LiDAR raster holds, and the view that reads it as heights."""

import numpy as np

from qiemamba.geo.layer import Layer
from qiemamba.geo.sampling import SAMPLE_PIXELS
from qiemamba.lidar.height_kind import (
    ABOVE_GROUND,
    MUCH,
    STEP_M,
    SURFACE,
    HeightSample,
    first_band,
    sampled_squares,
)
from qiemamba.lidar.height_models import GROUND, named_kind
from qiemamba.lidar.terrain import Terrain, has_ground_model
from qiemamba.progress import note
from qiemamba.rules.given import refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import LIDAR, View

CANOPY_RELIEF_M = 6  # a closed canopy's crowns rise less than this above its own dips
MOST_CLOSED = 0.1  # of a surface model's squares, for its ground to be estimated
TALL_WOOD_M = 60  # very few woods have a top this high, and in feet most do
SMOOTH_SHARE = 0.03  # of a band's level: elevations step less from cell to cell, and intensity more


def kind_of(lidar: Layer) -> str | None:
    """What the first band of a raster holds: ABOVE_GROUND, SURFACE, or None if nothing tells."""
    if has_ground_model(lidar):
        return ABOVE_GROUND
    named = named_kind(lidar.rasters[0])
    as_named = {ABOVE_GROUND: ABOVE_GROUND, SURFACE: SURFACE, GROUND: SURFACE}.get(named or "")
    return HeightSample.of(lidar.rasters).kind(as_named)


def chosen_kind(lidar: Layer, heights: str) -> str | None:
    """`kind_of`, unless the setting `heights` says. A ground model leaves nothing to say."""
    is_stated = heights in (ABOVE_GROUND, SURFACE) and not has_ground_model(lidar)
    return heights if is_stated else kind_of(lidar)


def hides_ground(surface: Layer) -> bool:
    """Whether much of a surface model is closed canopy, whose dips would be taken for ground."""
    terrain, closed, total = Terrain(first_band(surface.rasters)), 0, 0
    for grid, square in sampled_squares(surface.rasters, 4 * SAMPLE_PIXELS):
        has_data = np.isfinite(square)
        total += has_data.sum()
        if not len(HeightSample([square]).open_ground()):
            heights = (square - terrain.under(grid, has_data))[has_data]
            raised = heights[heights > STEP_M]
            if len(raised) > MUCH * len(heights) and np.median(raised) < CANOPY_RELIEF_M:
                closed += len(heights)
    return closed > MOST_CLOSED * total


def height_range_m(view: View) -> tuple[float, float]:
    """The first LiDAR band's floor, and the top of what stands over 2 m high, on a sample."""
    read = (view.read_source(LIDAR, part.tile, part.window) for part in view.sample)
    heights = np.concatenate([values[0][valid] for values, valid in read])
    raised = heights[heights > STEP_M]
    return float(np.percentile(heights, 1)), float(np.percentile(raised, 95) if len(raised) else 0)


def require_metres(view: View, usual_top_m: float = 0) -> None:
    """Stop if heights above ground, in no stated unit, are too tall to be taken for metres.

    Elevations, which start high too, are left to the checks that know them.
    """
    first = view.layers[LIDAR].rasters[0]
    if first.unit:
        return
    floor, top = height_range_m(view)
    if top > max(TALL_WOOD_M, 2 * usual_top_m) and floor < top / 2:
        raise implausible(
            f"{first.name} states no unit, and its canopy reaches {top:.0f}.",
            "its heights are not in metres",
            "Add #z-unit=ft, dm or cm to its name. If they are, add #z-unit=m.",
        )


def note_kind(lidar: Layer, kind: str | None) -> None:
    if kind == SURFACE:
        note(
            "The LiDAR is a surface model, so heights are taken above the ground that it shows. "
            "Under wide woods that is only an estimate: if there is a ground model, add #dtm=."
        )
    elif kind is None:
        note(
            "The LiDAR shows no ground, and is used as it is, as heights above ground. "
            "If it is a surface model, add #dtm= or give --heights surface."
        )
    elif not has_ground_model(lidar):
        note("The LiDAR holds heights above ground, which are used as they are.")


def refuse_unused_heights(scene: Scene, heights: str | None) -> None:
    """For a `heights` that was given by name. A run's own settings may serve any scene."""
    if not scene.lidar and heights in (ABOVE_GROUND, SURFACE):
        refuse_unused([f"--heights {heights}"], "there is no LiDAR")
    if scene.recipe and heights == SURFACE:
        refuse_unused([f"--heights {heights}"], "points always become heights above ground")


def further_surface_bands(lidar: Layer) -> tuple[int, ...]:
    """The bands after the first that hold elevations."""

    def is_surface(band: int) -> bool:
        sample = HeightSample.of(first_band(lidar.rasters, band).rasters)
        return _is_smooth(sample) and sample.kind() == SURFACE

    return tuple(filter(is_surface, range(1, lidar.count)))


def _is_smooth(sample: HeightSample) -> bool:
    steps = HeightSample([np.abs(np.diff(square)) for square in sample.squares]).values
    return len(steps) > 0 and bool(np.median(steps) < SMOOTH_SHARE * np.median(sample.values))


def levelled(view: View, bands: tuple[int, ...]) -> View:
    """The view with these LiDAR bands as heights above the ground that each shows."""
    if not bands:
        return view
    rasters = view.layers[LIDAR].rasters
    terrains = tuple(Terrain(first_band(rasters, band)) for band in bands)
    return view.changed(LIDAR, surface_bands=bands, terrains=terrains)
