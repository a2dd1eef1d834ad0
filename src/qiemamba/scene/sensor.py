"""What a model must remember of its training scene, and holding other scenes to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.crs import is_geographic, metres_per_unit
from qiemamba.geo.grid import Grid
from qiemamba.progress import note
from qiemamba.scene.bands import Bands
from qiemamba.scene.heights import ground_side, surface_bands
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import HSI, LIDAR, View
from qiemamba.settings import ProtocolSettings

PIXEL_TOLERANCE = 0.25
BRIGHTNESS_TOLERANCE = 6  # a factor
ELEVATIONS_FROM_M = 80  # no canopy starts this high

Brightness = tuple[float, float]  # a dark and a bright pixel's mean over the bands


@dataclass(frozen=True)
class Extra:
    bands: Bands
    brightness: Brightness


@dataclass(frozen=True, kw_only=True)
class Sensor:
    bands: Bands | None  # of the cube
    brightness: Brightness | None
    pixel_m: float | None
    lidar_bands: int
    recipe: str | None
    surface_bands: tuple[int, ...]
    ground_side: int
    above_ground: bool  # whether the first band of a LiDAR raster was height above ground
    extra: Mapping[str, Extra] = field(default_factory=dict)
    pixel_is_nominal: bool = False  # `pixel_m` is as the CRS draws it, not as it is on the ground

    @classmethod
    def of(cls, scene: Scene, heights: str = "auto") -> "Sensor":
        """`heights` is auto, surface, above-ground, or raw to leave elevations as they are."""
        view, pixel_m = scene.view, scene.tiles[0].grid.pixel_m
        is_raster = bool(scene.lidar and not scene.recipe)
        surface = surface_bands(view, heights) if is_raster else ()
        if is_raster and heights != "raw":
            note(
                "The LiDAR is a surface model, so heights are taken above the local ground."
                if 0 in surface
                else "The LiDAR holds heights above ground, which are used as they are."
            )
        return cls(
            bands=scene.bands,
            brightness=_brightness(view, HSI) if scene.bands else None,
            pixel_m=pixel_m,
            lidar_bands=view.counts[LIDAR],
            recipe=scene.recipe,
            surface_bands=() if heights == "raw" else surface,
            ground_side=ground_side(pixel_m),
            above_ground=is_raster and 0 not in surface,
            extra={
                name: Extra(bands, _brightness(view, name))
                for name, bands in scene.usable_bands.items()
                if name != HSI
            },
        )

    @property
    def chosen_bands(self) -> dict[str, Bands]:
        """For the cube and each extra source."""
        cube = {HSI: self.bands} if self.bands else {}
        return cube | {name: extra.bands for name, extra in self.extra.items()}

    @property
    def counts(self) -> dict[str, int]:
        """How many bands the model reads of each source, in the order that it takes them."""
        kept = {name: len(bands.kept) for name, bands in self.chosen_bands.items()}
        return {HSI: 0, LIDAR: self.lidar_bands} | kept

    @property
    def sources(self) -> list[str]:
        return [name for name, count in self.counts.items() if count]

    @property
    def has_canopy(self) -> bool:
        """Whether heights are above the true ground: from points, or from a canopy raster."""
        return bool(self.recipe or self.above_ground)

    @property
    def has_heights(self) -> bool:
        """Whether the first LiDAR band is read as height above ground, true or estimated."""
        return self.has_canopy or 0 in self.surface_bands

    def min_height(self, asked: float) -> float:
        """`asked` in metres, if a model that reads this way can tell which ground is lower."""
        height = ProtocolSettings(min_height=asked).min_height
        if isinstance(height, str):
            raise InputError("Give --min-height in metres, or leave it out.")
        if height and not self.has_heights:
            raise InputError(
                "--min-height needs LiDAR that is read as height above ground. "
                "Train with such --lidar, or give --min-height 0."
            )
        return height

    def view(self, scene: Scene) -> View:
        view = scene.with_bands(self.chosen_bands)
        if not self.surface_bands:
            return view
        return view.changed(LIDAR, surface_bands=self.surface_bands, ground_side=self.ground_side)

    def conform(self, scene: Scene) -> View:
        """The scene as the model needs to read it, or an InputError saying how it differs."""
        self._check_sources(scene)
        view = self.view(scene.settled(bands=self.bands.count if self.bands else None))
        self._check_pixels(view)
        self._check_ranges(view)
        return view

    def _check_sources(self, scene: Scene) -> None:
        for name in self.sources:
            if name not in scene.sources:
                raise InputError(
                    f"The model was trained with {name}, but the scene is {scene.name}. "
                    f"Give {flag(name)}PATH."
                )
        for name, source in scene.sources.items():
            if name not in self.sources:
                raise InputError(
                    f"The model was trained without {name}. Leave out {flag(name)}{source}."
                )
        if scene.lidar and (scene.lidar.count, scene.recipe) != (self.lidar_bands, self.recipe):
            raise InputError(
                f"{scene.sources[LIDAR]} gives {_kind(scene.lidar.count, scene.recipe)}, but the "
                f"model learned from {_kind(self.lidar_bands, self.recipe)}. "
                "Give --lidar of the same kind, or train on this one."
            )

    def _check_pixels(self, view: View) -> None:
        for tile in view.tiles:
            size = _nominal_pixel_m(tile.grid) if self.pixel_is_nominal else tile.grid.pixel_m
            if size and self.pixel_m and abs(size / self.pixel_m - 1) > PIXEL_TOLERANCE:
                raise InputError(
                    f"{tile.name} has pixels of {size:.3g} m, but the model learned from "
                    f"{self.pixel_m:.3g} m. Resample it, or train at this resolution."
                )

    def _check_ranges(self, view: View) -> None:
        if self.brightness:
            _check_brightness(view, HSI, self.brightness)
        for name, extra in self.extra.items():
            _check_brightness(view, name, extra.brightness)
        lowest = np.percentile(view.sample_of(LIDAR)[0], 1) if self.above_ground else 0
        if lowest > ELEVATIONS_FROM_M:
            raise InputError(
                f"{view.sources[LIDAR]} starts at {lowest:.0f} m, so it holds elevations, but the "
                "model learned from heights above ground. Give a canopy height model, or train "
                "with --heights surface."
            )


def flag(name: str) -> str:
    """What stands before a source's path on the command line."""
    return f"--{name} " if name in (HSI, LIDAR) else f"--extra {name}="


def _nominal_pixel_m(grid: Grid) -> float | None:
    if not grid.placed or is_geographic(grid.crs):
        return grid.pixel_m
    return abs(grid.transform.determinant) ** 0.5 * metres_per_unit(grid.crs)


def _kind(bands: int, recipe: str | None) -> str:
    return f"point clouds ({recipe})" if recipe else f"a raster of {bands} bands"


def _brightness(view: View, name: str) -> Brightness:
    means = [part.sources[name][::8, part.valid].mean(axis=0) for part in view.sample]
    dark, bright = np.percentile(np.abs(np.concatenate(means)), [10, 90]) * view.scales[name]
    return float(dark), float(bright)


def _check_brightness(view: View, name: str, learned: Brightness) -> None:
    dark, bright = learned
    found_dark, found_bright = _brightness(view, name)
    too_bright = found_dark > bright * BRIGHTNESS_TOLERANCE > 0
    too_dark = 0 < found_bright < dark / BRIGHTNESS_TOLERANCE
    if too_bright or too_dark:
        scale = view.layers[name].scale * 10.0 ** round(np.log10(bright / found_bright))
        raise InputError(
            f"{view.sources[name]} has mean values of {found_dark:.4g} to {found_bright:.4g}, but "
            f"the model learned from {dark:.4g} to {bright:.4g}. If only the unit differs, "
            f"add #scale={scale:g} to its name."
        )
