"""A spectral library's spectra and classes, on a scene's bands and in its units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from scipy.optimize import nnls

from qiemamba.errors import InputError
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.spectral_library import (
    NAMES,
    Spectra,
    SpectralLibrary,
    holds_spectra,
    read_libraries,
)
from qiemamba.formats.vectors import VECTORS, read_features, read_layers
from qiemamba.labels.classes import Classes
from qiemamba.labels.from_vectors import Drawn, group_names
from qiemamba.labels.pixels import Labels
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.scene.bands import Bands, leave_out_bands
from qiemamba.scene.resampling import resampled_spectra
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import BRIGHTNESS_TOLERANCE, flag
from qiemamba.scene.view import HSI

FEWEST_BANDS = 3
LEAST_OF_THE_BANDS = 0.75  # a spectrum with fewer goes, so that the others need not lose theirs
UNITS = (1, 100, 10_000)  # of reflectance: a fraction, percent, or whole numbers
BRIGHTEST = 1.5  # reflectance
TOLERANCE_IF_STATED = 30  # a factor, where `#scale=` says that the units agree
FITTED_PIXELS, FITTING_SPECTRA = 100, 200
# Between a pixel and the closest mixture. Real reflectance is within 3 degrees, and radiance at 16.
WIDEST_ANGLE = 12


@dataclass(frozen=True, eq=False)
class Library:
    """Spectra with a class each, ready to learn from.

    `scene` is the one that was given, less the bands that the library lacks: make the `Sensor` and
    the view from it. `spectra` is (n, bands) float32, on `scene.bands.kept` and in the cube's true
    values, as `View.sample_of` gives them.
    """

    name: str
    scene: Scene
    spectra: np.ndarray
    classes: Classes
    target: np.ndarray  # each spectrum's position in `classes`
    group: np.ndarray  # spectra that must stay on one side of a split share a number
    field: str | None  # the column that held the classes


def is_library(given: Any, scene: Scene) -> bool:
    """Whether labels are a spectral library. Spectra that have places on the scene are points."""
    if isinstance(given, Labels) or not holds_spectra(source := Source.of(given)):
        return False
    try:
        layers = [own for item in source.items for own in read_layers(item, item.entries(VECTORS))]
        if not any(shapely.get_num_coordinates(layer.geometries).any() for layer in layers):
            return True
        features = read_features(source, scene.tiles)
    except InputError:
        return True
    on_scene = np.unique(np.concatenate([features.near(tile.grid) for tile in scene.tiles]))
    return len(on_scene) <= len(features) / 2


def read_library(
    given: Any, scene: Scene, field: str | None = None, group_field: str | None = None
) -> Library:
    """The labels `given`, of which `is_library` is true, resampled and scaled to the scene's cube.

    `field` is the class column, which is otherwise found as it is for polygons. Bands that the
    library lacks are left out and listed. A library has no heights, so LiDAR is refused.
    """
    with open_input(given, "a spectral library") as source:
        name, files = str(source), read_libraries(source)
        rows = Drawn.of(name, [file.table for file in files], (), field, None)
        if rows.has_codes:
            source.use("ignore")
    if scene.bands is None:
        raise InputError(f"{name} is a spectral library, which needs a cube. Give --hsi.")
    others = [flag(own).strip(" =") for own in scene.sources if own != HSI]
    refuse_unused(others, f"{name} is a spectral library, which holds only spectra")

    pixels = scene.view.sample_of(HSI).T
    spectra = np.concatenate([_in_units(f, _on_bands(f, scene.bands), pixels) for f in files])
    usable, shared = _complete_part(name, spectra, rows)
    if shared.sum() < min(FEWEST_BANDS, len(shared)):
        raise _too_few_bands(name, scene, shared.sum())
    kept = np.array(scene.bands.kept)
    leave_out_bands(f"bands of the cube that {name} lacks", scene.bands, kept[~shared])
    spectra = spectra[usable][:, shared]
    _require_like(name, spectra, pixels[:, shared])

    present, target = np.unique(rows.targets[usable], return_inverse=True)
    return Library(
        name,
        replace(scene, cube_bands=replace(scene.bands, kept=tuple(kept[shared].tolist()))),
        spectra.astype("float32"),
        rows.classes.only(present.tolist()),
        target,
        _groups(rows, group_field)[usable],
        rows.field,
    )


def _on_bands(library: SpectralLibrary, bands: Bands) -> np.ndarray:
    """(rows of its table, kept bands), with NaN for what a spectrum lacks."""
    spectra = np.full((len(library.table), len(bands.kept)), np.nan)
    for part in library.parts:
        if bands.wavelength_nm and part.wavelength_nm:
            spectra[part.rows] = resampled_spectra(part.values, part.wavelength_nm, bands)
        else:
            spectra[part.rows] = _by_position(library.table.name, part, bands)
    return spectra


def _by_position(name: str, part: Spectra, bands: Bands) -> np.ndarray:
    if part.values.shape[1] != bands.count:
        raise InputError(
            f"{name} has {part.values.shape[1]} bands and the cube has {bands.count}, and "
            f"{'the cube' if part.wavelength_nm else 'the library'} states no wavelengths to "
            "match them by. Add them to its header."
        )
    return part.values[:, list(bands.kept)]


def _in_units(library: SpectralLibrary, spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The spectra in the unit of the cube's pixels. Each side's unit shows in its bright values."""
    has_values = np.isfinite(spectra).any(axis=0)
    if not has_values.any():
        return spectra
    name, stated = library.table.name, library.scale
    spectra = spectra * (stated or 1)
    own, cube = (_bright(values[:, has_values]) for values in (spectra, pixels))
    if stated and _agree(own, cube, TOLERANCE_IF_STATED):
        return spectra
    factor = _unit(cube) / _unit(own)
    if not _agree(own * factor, cube, BRIGHTNESS_TOLERANCE):
        likely = 10.0 ** round(np.log10(cube / own)) * (stated or 1)
        raise InputError(
            f"{name} has values up to about {own:.4g}, and the cube up to {cube:.4g}, which no "
            "usual unit of reflectance explains. Say what puts the library in the cube's unit, "
            f"as in #scale={likely:g}."
        )
    if factor != 1:
        note(f"Multiplied the spectra of {name} by {factor:g}, to put them in the cube's unit.")
    return spectra * factor


def _bright(values: np.ndarray) -> float:
    return max(float(np.nanpercentile(values, 98)), 1e-9)


def _unit(bright: float) -> int:
    return next((unit for unit in UNITS if bright <= BRIGHTEST * unit), UNITS[-1])


def _agree(one: float, other: float, tolerance: float) -> bool:
    return 1 / tolerance <= one / other <= tolerance


def _complete_part(name: str, spectra: np.ndarray, rows: Drawn) -> tuple[np.ndarray, np.ndarray]:
    """Which spectra to use, and which bands all of those have."""
    has_class = rows.targets >= 0
    if not has_class.any():
        raise InputError(f"No spectrum of {name} has a class. Choose another --label-field.")
    has_value = np.isfinite(spectra) & (np.nan_to_num(spectra) != 0).any(axis=1, keepdims=True)
    usual = has_value[has_class].mean(axis=0) > 0.5
    usable = has_class & (has_value[:, usual].sum(axis=1) >= LEAST_OF_THE_BANDS * usual.sum())
    titles = rows.features.column(NAMES if rows.features.find(NAMES) else "name")
    short = [titles[row] or f"row {row + 1}" for row in np.flatnonzero(has_class & ~usable)]
    leave_out("spectra that lack many bands", short)
    return usable, has_value[usable].all(axis=0)


def _too_few_bands(name: str, scene: Scene, shared: int) -> InputError:
    centres: Sequence[float] = (scene.bands and scene.bands.kept_nm) or ()
    span = f" ({min(centres):g} to {max(centres):g} nm)" if centres else ""
    return InputError(
        f"{name} has only {shared} of the bands of {scene.name}{span}. "
        "Give a library of the same wavelengths."
    )


def _require_like(name: str, spectra: np.ndarray, pixels: np.ndarray) -> None:
    """Stop if no mixture of the spectra looks like the cube's pixels, however bright it is made."""
    basis = spectra[:: len(spectra) // FITTING_SPECTRA + 1].T
    pixels = pixels[pixels.any(axis=1)].astype(float)
    some = pixels[:: len(pixels) // FITTED_PIXELS + 1]
    sines = [nnls(basis, pixel, maxiter=10_000)[1] / np.linalg.norm(pixel) for pixel in some]
    angle = np.degrees(np.arcsin(min(np.percentile(sines, 10), 1)))
    if angle > WIDEST_ANGLE:
        raise implausible(
            f"No mixture of the spectra of {name} is like the cube's pixels: nearly all are "
            f"{angle:.0f} degrees from the closest.",
            "one holds radiance and the other reflectance, or they are of other materials",
            "Give a cube of surface reflectance, or label points in this one.",
        )


def _groups(rows: Drawn, group_field: str | None) -> np.ndarray:
    """A spectrum that is in no named group is its own."""
    alone = np.arange(len(rows.targets))
    if not group_field:
        return alone
    names = group_names(rows.features.require(group_field))
    return np.where(names == "", alone, len(alone) + np.unique(names, return_inverse=True)[1])
