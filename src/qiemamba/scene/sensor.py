"""What a model must remember of its training scene, and holding other scenes to it."""

import re
from dataclasses import dataclass

import numpy as np

from qiemamba.errors import InputError
from qiemamba.progress import note
from qiemamba.scene.bands import Bands
from qiemamba.scene.scene import Scene

GROUND_WINDOW_M = 100  # wider than most buildings
CANOPY_NAME = re.compile(r"(?<![a-z])(chm|ndsm|canopy)(?![a-z])[^/\\]*([/\\][^/\\]*)?$", re.I)
PIXEL_TOLERANCE = 0.25
BRIGHTNESS_TOLERANCE = 6  # a factor


@dataclass(frozen=True)
class Sensor:
    bands: Bands | None
    brightness: tuple[float, float] | None  # a dark and a bright pixel's mean over the bands
    pixel_m: float | None
    lidar_bands: int
    recipe: str | None
    surface_bands: tuple[int, ...]
    ground_side: int
    above_ground: bool  # whether the first LiDAR band was delivered as height above ground

    @classmethod
    def of(cls, scene: Scene, heights: str = "auto") -> "Sensor":
        """`heights` is auto, surface, above-ground, or raw to leave elevations as they are."""
        pixel_m = scene.tiles[0].grid.pixel_m
        side = int(np.clip(GROUND_WINDOW_M / (pixel_m or 1.6), 15, 127)) | 1
        surface: tuple[int, ...] = ()
        above_ground = False
        if scene.lidar and not scene.recipe and heights != "raw":
            surface = _surface_bands(scene, heights)
            above_ground = 0 not in surface
            note(
                "The LiDAR holds heights above ground, which are used as they are."
                if above_ground
                else "The LiDAR is a surface model, so heights are taken above the local ground."
            )
        counts = scene.counts[1], scene.recipe
        return cls(scene.bands, _brightness(scene), pixel_m, *counts, surface, side, above_ground)

    @property
    def counts(self) -> tuple[int, int]:
        """How many cube bands and LiDAR bands the model reads."""
        return len(self.bands.kept) if self.bands else 0, self.lidar_bands

    def applied(self, scene: Scene) -> Scene:
        return scene.changed(
            chosen_bands=self.bands, surface_bands=self.surface_bands, ground_side=self.ground_side
        )

    def conform(self, scene: Scene) -> Scene:
        """The scene as the model needs to read it, or an InputError saying how it differs."""
        self._check_sources(scene)
        scene = self.applied(scene.settled(bands=self.bands.count if self.bands else None))
        for tile in scene.tiles:
            size = tile.grid.pixel_m
            if size and self.pixel_m and abs(size / self.pixel_m - 1) > PIXEL_TOLERANCE:
                raise InputError(
                    f"{tile.name} has pixels of {size:.3g} m, but the model learned from "
                    f"{self.pixel_m:.3g} m. Resample it, or train at this resolution."
                )
        self._check_ranges(scene)
        return scene

    def _check_sources(self, scene: Scene) -> None:
        needed, given = (self.bands, self.lidar_bands), (scene.cubes, scene.lidar)
        for flag, need, have in zip(("--hsi", "--lidar"), needed, given, strict=True):
            if bool(need) != bool(have):
                raise InputError(
                    f"The model was trained {'with' if need else 'without'} {flag}, but the scene "
                    f"is {scene.name}. {'Give' if need else 'Leave out'} {flag}."
                )
        if scene.lidar and (scene.lidar.count, scene.recipe) != (self.lidar_bands, self.recipe):
            found, wanted = (
                f"point clouds ({recipe})" if recipe else f"a raster of {count} bands"
                for count, recipe in (
                    (scene.lidar.count, scene.recipe),
                    (self.lidar_bands, self.recipe),
                )
            )
            raise InputError(
                f"{scene.sources[1]} gives {found}, but the model learned from {wanted}. "
                "Give --lidar of the same kind, or train on this one."
            )

    def _check_ranges(self, scene: Scene) -> None:
        if self.brightness and (found := _brightness(scene)):
            dark, bright = self.brightness
            if found[0] > bright * BRIGHTNESS_TOLERANCE or found[1] < dark / BRIGHTNESS_TOLERANCE:
                factor = 10.0 ** round(np.log10(bright / found[1]))
                raise InputError(
                    f"{scene.sources[0]} has mean values of {found[0]:.4g} to {found[1]:.4g}, but "
                    f"the model learned from {dark:.4g} to {bright:.4g}. If only the unit differs, "
                    f"add #scale={scene.scale * factor:g} to its name."
                )
        if self.above_ground and (lowest := np.percentile(_lidar_sample(scene)[0], 1)) > 80:
            raise InputError(
                f"{scene.sources[1]} starts at {lowest:.0f} m, so it holds elevations, but the "
                "model learned from heights above ground. Give a canopy height model, or train "
                "with --heights surface."
            )


def _brightness(scene: Scene) -> tuple[float, float] | None:
    if not scene.hsi:
        return None
    spectra = np.concatenate([part.hsi[::8, part.valid] for part in scene.sample], axis=1)
    dark, bright = np.percentile(np.abs(spectra.mean(axis=0)), [10, 90]) * scene.scale
    return float(dark), float(bright)


def _lidar_sample(scene: Scene) -> np.ndarray:
    return np.concatenate([part.lidar[:, part.valid] for part in scene.sample], axis=1)


def _surface_bands(scene: Scene, heights: str) -> tuple[int, ...]:
    """Heights above ground reach down to zero and stay low. Intensity is rougher than elevation."""
    if heights == "above-ground":
        return ()
    low, level, high = np.percentile(_lidar_sample(scene), [0.1, 50, 99], axis=1)
    steps = [np.diff(p.lidar)[:, p.valid[:, 1:] & p.valid[:, :-1]] for p in scene.sample]
    surface = (low > 3) | (low < -5) | (high > 120)
    surface[1:] &= (np.median(np.abs(np.concatenate(steps, axis=1)), axis=1) < 0.03 * level)[1:]
    if high[0] <= 120 and scene.lidar and CANOPY_NAME.search(scene.lidar.rasters[0].name):
        surface[0] = False  # a closed canopy never reaches zero, so only its name tells
    surface[0] |= heights == "surface"
    return tuple(np.flatnonzero(surface).tolist())
