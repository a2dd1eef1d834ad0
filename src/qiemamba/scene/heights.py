"""The one rule for what a scene's LiDAR raster holds, and the view that reads it as heights."""

import numpy as np

from qiemamba.geo.layer import Layer
from qiemamba.lidar.height_kind import (
    ABOVE_GROUND,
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
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import LIDAR, View

CANOPY_RELIEF_M = 6  # a closed canopy's crowns rise less than this above its own dips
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
    """Whether a surface model is a closed canopy: rough all over, and with no deep gap."""
    sample = list(sampled_squares(surface.rasters))
    if len(HeightSample([square for _, square in sample]).open_ground()):
        return False
    terrain = Terrain(first_band(surface.rasters))
    heights = HeightSample(
        [square - terrain.under(grid, square > -np.inf) for grid, square in sample]
    )
    raised = heights.values[heights.values > STEP_M]
    return len(raised) > 0 and bool(np.median(raised) < CANOPY_RELIEF_M)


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
    samples = {
        b: HeightSample.of(first_band(lidar.rasters, b).rasters) for b in range(1, lidar.count)
    }
    return tuple(b for b, one in samples.items() if _is_smooth(one) and one.kind() == SURFACE)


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
