"""What a model must remember of its training scene, and holding other scenes to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.band_names import in_order_of, names_of
from qiemamba.geo.crs import is_geographic, metres_per_unit
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer
from qiemamba.lidar.height_kind import ABOVE_GROUND, SURFACE
from qiemamba.lidar.terrain import has_ground_model, without_ground_model
from qiemamba.rules.given import refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.bands import Bands
from qiemamba.scene.heights import (
    chosen_kind,
    further_surface_bands,
    height_range_m,
    hides_ground,
    kind_of,
    levelled,
    note_kind,
    require_metres,
)
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import HSI, LIDAR, View
from qiemamba.settings import ProtocolSettings
from qiemamba.wording import counted

PIXEL_TOLERANCE = 0.25
BRIGHTNESS_TOLERANCE = 6  # a factor
ELEVATIONS_FROM_M = 80  # no canopy starts this high
RAISED_FLOOR_M = 10  # elevations that start higher are nothing like heights above ground

Brightness = tuple[float, float]  # a dark and a bright pixel's mean over the bands


@dataclass(frozen=True)
class Extra:
    bands: Bands
    brightness: Brightness


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """The bands, units, pixel size and kind of heights that a model learned from."""

    bands: Bands | None  # of the cube
    brightness: Brightness | None
    pixel_m: float | None
    lidar_bands: int
    recipe: str | None
    surface_bands: tuple[int, ...]
    ground_side: int = 0  # of the opening that levels them, if `plain_heights`
    above_ground: bool  # whether the first band of a LiDAR raster was height above ground
    extra: Mapping[str, Extra] = field(default_factory=dict)
    pixel_is_nominal: bool = False  # `pixel_m` is as the CRS draws it, not as it is on the ground
    lidar_names: tuple[str, ...] = ()  # of a LiDAR raster's bands, where it names them
    # The model reads LiDAR as formats 1 to 3 do: bands in the file's order, surfaces levelled by an
    # opening, and points without a search for strays.
    plain_heights: bool = True
    judges_heights: bool = False  # each raster that it maps is levelled only if it is a surface
    height_range_m: tuple[float, float] | None = None  # of the first LiDAR band, as delivered

    @classmethod
    def of(cls, scene: Scene, heights: str = "auto") -> "Sensor":
        """`heights` is auto, surface, above-ground, or raw to leave elevations as they are."""
        view, raster = scene.view, None if scene.recipe else scene.lidar
        kind, is_overruled = None, False
        surface: tuple[int, ...] = ()
        if raster:
            kind = chosen_kind(raster, heights)
            is_overruled = kind == heights and kind_of(raster) not in (kind, None)
        if raster and heights != "raw":
            note_kind(raster, kind)
            first = (0,) if kind == SURFACE else ()
            surface = () if heights == "above-ground" else (*first, *further_surface_bands(raster))
        return cls(
            bands=scene.bands,
            brightness=_brightness(view, HSI) if scene.bands else None,
            pixel_m=scene.tiles[0].grid.pixel_m,
            lidar_bands=view.counts[LIDAR],
            lidar_names=names_of(raster.rasters[0]) if raster else (),
            recipe=scene.recipe,
            surface_bands=surface,
            above_ground=bool(raster) and kind != SURFACE,
            plain_heights=False,
            judges_heights=bool(raster) and not is_overruled,
            height_range_m=height_range_m(view) if scene.lidar else None,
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
        """A minimum height in metres, checked. Stops if the model reads no heights above ground."""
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
        """The scene that the sensor was made from, as a model reads it."""
        return self._view(scene, self.surface_bands)

    def conform(self, scene: Scene) -> View:
        """Any scene as the model needs to read it, or an InputError saying how it differs."""
        self._check_sources(scene)
        scene = scene.settled(bands=self.bands.count if self.bands else None)
        if scene.lidar:
            scene = replace(scene, lidar=self._as_learned(scene.lidar, scene))
        self._check_lidar(scene)
        view = self._view(scene, self._surface_bands_of(scene))
        self._check_ranges(scene, view)
        self._check_heights(view)
        return view

    def _view(self, scene: Scene, surface_bands: tuple[int, ...]) -> View:
        view = scene.with_bands(self.chosen_bands)
        self._check_pixels(view)
        if surface_bands and self.plain_heights:
            return view.changed(LIDAR, surface_bands=surface_bands, ground_side=self.ground_side)
        return levelled(view, surface_bands)

    def _as_learned(self, lidar: Layer, scene: Scene) -> Layer:
        """The LiDAR with its bands in the model's order, and no ground model that it cannot use."""
        source = scene.sources[LIDAR]
        if scene.recipe:
            from qiemamba.lidar.cloud import with_plain_points

            return with_plain_points(lidar) if self.plain_heights else lidar
        if source.dtm and not self.has_heights:
            refuse_unused(["#dtm="], "the model learned from elevations as they were given")
        keeps_own_ground = self.plain_heights and 0 in self.surface_bands and not source.dtm
        if keeps_own_ground or not self.has_heights:
            lidar = without_ground_model(lidar)
        if self.plain_heights and not source.bands:
            return Layer([replace(r, selection=tuple(sorted(r.bands))) for r in lidar.rasters])
        return Layer([in_order_of(self.lidar_names, raster) for raster in lidar.rasters])

    def _surface_bands_of(self, scene: Scene) -> tuple[int, ...]:
        """The LiDAR bands to level. A raster of unclear kind is read as the model's own was."""
        if not scene.lidar or scene.recipe or not self.has_heights:
            return self.surface_bands
        is_judged = self.judges_heights or has_ground_model(scene.lidar)
        kind = kind_of(scene.lidar) if is_judged else None
        if kind is None or (kind == SURFACE) == (0 in self.surface_bands):
            return self.surface_bands
        if kind == SURFACE and hides_ground(scene.lidar):
            raise implausible(
                f"{scene.sources[LIDAR]} is a surface model, and much of it shows no ground, so "
                "its trees would come out far lower than those that the model learned from.",
                "the canopy is closed",
                "Add #dtm=GROUND.tif to its name, give a canopy height model, or train on this.",
            )
        note_kind(scene.lidar, kind)
        return tuple(sorted({0}.symmetric_difference(self.surface_bands)))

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

    def _check_lidar(self, scene: Scene) -> None:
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
                    f"{tile.name} has pixels of {size:.3g} m, but the model's are "
                    f"{self.pixel_m:.3g} m. A model has one size of pixel: resample the file, or "
                    "train another model at its resolution."
                )

    def _check_ranges(self, scene: Scene, view: View) -> None:
        if self.brightness:
            _check_brightness(scene, view, HSI, self.brightness)
        for name, extra in self.extra.items():
            _check_brightness(scene, view, name, extra.brightness)
        is_taken_on_trust = self.above_ground and not self.judges_heights
        lowest = np.percentile(view.sample_of(LIDAR)[0], 1) if is_taken_on_trust else 0
        if lowest > ELEVATIONS_FROM_M:
            raise InputError(
                f"{view.sources[LIDAR]} starts at {lowest:.0f} m, so it holds elevations, but the "
                "model learned from heights above ground. Give a canopy height model, add #dtm=, "
                "or train with --heights surface."
            )

    def _check_heights(self, view: View) -> None:
        if self.height_range_m is None:
            return
        floor, top = self.height_range_m
        if self.has_heights:
            require_metres(view, usual_top_m=top)
        elif floor > RAISED_FLOOR_M and kind_of(view.layers[LIDAR]) == ABOVE_GROUND:
            raise InputError(
                f"{view.sources[LIDAR]} holds heights above ground, but the model learned from "
                f"elevations, from {floor:.0f} m up. Give a surface model, or train with "
                "--heights auto for a model that maps both."
            )


def flag(name: str) -> str:
    """What stands before a source's path on the command line."""
    return f"--{name} " if name in (HSI, LIDAR) else f"--extra {name}="


def _nominal_pixel_m(grid: Grid) -> float | None:
    if not grid.placed or is_geographic(grid.crs):
        return grid.pixel_m
    return abs(grid.transform.determinant) ** 0.5 * metres_per_unit(grid.crs)


def _kind(bands: int, recipe: str | None) -> str:
    return f"point clouds ({recipe})" if recipe else f"a raster of {counted(bands, 'band')}"


def _brightness(view: View, name: str) -> Brightness:
    means = [part.sources[name][::8, part.valid].mean(axis=0) for part in view.sample]
    dark, bright = np.percentile(np.abs(np.concatenate(means)), [10, 90]) * view.scales[name]
    return float(dark), float(bright)


def _check_brightness(scene: Scene, view: View, name: str, learned: Brightness) -> None:
    dark, bright = learned
    found_dark, found_bright = _brightness(view, name)
    too_bright = found_dark > bright * BRIGHTNESS_TOLERANCE > 0
    too_dark = 0 < found_bright < dark / BRIGHTNESS_TOLERANCE
    if too_bright or too_dark:
        factor = 10.0 ** round(np.log10(bright / found_bright))
        scale = factor * np.ravel(scene.rasters[name][0].scale)[0]  # a hint replaces the file's
        raise InputError(
            f"{view.sources[name]} has mean values of {found_dark:.4g} to {found_bright:.4g}, but "
            f"the model learned from {dark:.4g} to {bright:.4g}. If only the unit differs, "
            f"add #scale={scale:g} to its name."
        )
