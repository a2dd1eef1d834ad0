"""Taking a ground model from a surface model, which leaves heights above ground."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.cache import digest
from qiemamba.geo.band_names import names_of
from qiemamba.geo.crs import same_crs
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Origin
from qiemamba.lidar.height_kind import first_band, heights_on

if TYPE_CHECKING:
    from qiemamba.lidar.bare_earth import BareEarth


@dataclass(frozen=True)
class Terrain:
    """The ground under a surface model's first band: as `given`, and elsewhere estimated."""

    surface: Layer
    given: Layer | None = None

    @cached_property
    def key(self) -> str:
        return digest(self)

    def under(self, grid: Grid, needed: np.ndarray) -> np.ndarray:
        """Its elevation, at least in the `needed` pixels, or NaN where none shows: (rows, cols)."""
        ground = np.full(grid.shape, np.nan, "float32")
        if self.given:
            ground = given_ground(self.given, grid)
        for estimate in self._estimates:
            if np.isnan(ground[needed]).any():
                estimated = _interpolated(estimate.read, estimate.cells, grid)
                ground = np.where(np.isnan(ground), estimated, ground)
        return ground

    def heights(self, grid: Grid, surface: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """How far the `valid` elevations on a grid lie above the ground. Others give 0."""
        return np.where(valid, np.fmax(surface - self.under(grid, valid), 0), 0)

    @cached_property
    def _estimates(self) -> list["BareEarth"]:
        """Estimators of the ground: from the rims of a given model's holes, then the surface."""
        from qiemamba.lidar.bare_earth import BareEarth

        return [BareEarth(layer) for layer in (self.given, self.surface) if layer]


def given_ground(model: Layer, grid: Grid) -> np.ndarray:
    """A ground model on any grid, without steps where it is coarser. NaN marks nodata."""
    own = model.rasters[0].grid
    if own.aligned(grid) or (own.pixel_m or 1) < (grid.pixel_m or 1):
        values, valid = model.read_mean(grid)
        return np.where(valid, values[0], np.nan)
    return _interpolated(partial(_part_of, model, own), own, grid)


def _part_of(model: Layer, own: Grid, window: Window) -> np.ndarray:
    return heights_on(model, own.part(window))


def _interpolated(read: Callable[[Window], np.ndarray], cells: Grid, grid: Grid) -> np.ndarray:
    """The cells' values on `grid`, interpolated bilinearly among those that are not NaN."""
    window = cells.footprint(grid).grown(1)
    values = read(window)
    rows, cols = _positions(grid, cells.part(window))
    total = _bilinear(np.nan_to_num(values), rows, cols)
    if not np.isnan(values).any():
        return total
    weight = _bilinear(np.isfinite(values).astype("float32"), rows, cols)
    return total / np.where(weight > 0, weight, np.nan)


def _positions(grid: Grid, cells: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel centre's fractional (row, col) among the cells' centres, to be broadcast."""

    def among_cells(rows: Any, cols: Any) -> np.ndarray:
        exact = np.array(cells.pixels(*grid.xy(rows + 0.5, cols + 0.5), grid.crs))
        return (exact * 1024).round() / 1024 - 0.5  # rounded, to be the same in every window

    rows, cols = np.ogrid[: grid.rows, : grid.cols]
    is_turned = any(each.transform.b or each.transform.d for each in (grid, cells))
    if is_turned or not same_crs(grid.crs, cells.crs):
        return tuple(among_cells(rows, cols))
    return among_cells(rows, 0)[0], among_cells(0, cols)[1]


def _bilinear(values: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    top, left = rows.astype(int), cols.astype(int)
    down, across = (rows - top).astype("float32"), (cols - left).astype("float32")
    width = values.shape[1]
    first = top * width + left
    a, b, c, d = (values.take(first + step, mode="clip") for step in (0, 1, width, width + 1))
    upper, lower = a + across * (b - a), c + across * (d - c)
    return upper + down * (lower - upper)


@dataclass(frozen=True)
class AboveGround:
    """The store of a surface model less its ground model. Further bands pass through."""

    surface: Raster
    terrain: Terrain

    def __repr__(self) -> str:
        """The terrain's own would list every tile, once for each tile."""
        return f"AboveGround({self.surface}, {self.terrain.key})"

    def read(self, window: Window) -> np.ndarray:
        part = Tile(self.surface.name, self.surface.stored.part(window))
        values, valid = Layer([self.surface]).read_mean(part.grid)
        values[0] = self.terrain.heights(part.grid, values[0], valid)
        return part.as_stored(np.where(valid, values, np.float32(np.nan)))


def above_ground(surfaces: Sequence[Raster], model: Layer) -> list[Raster]:
    """Each surface model, with heights above the ground model in its first band."""
    terrain = Terrain(first_band(surfaces), model)
    return [
        Raster(
            surface.name,
            surface.stored,
            AboveGround(surface, terrain),
            len(surface.bands),
            "float32",
            band_names=names_of(surface),
            units=(surface.unit,) * len(surface.bands),
            files=(*surface.files, *_origins_under(surface, model)),
        )
        for surface in surfaces
    ]


def _origins_under(surface: Raster, model: Layer) -> list[Origin]:
    return [file for index in model.touching(surface.grid) for file in model.rasters[index].files]


def has_ground_model(layer: Layer) -> bool:
    return any(isinstance(raster.store, AboveGround) for raster in layer.rasters)


def without_ground_model(layer: Layer) -> Layer:
    """The layer with its surface models as they were delivered."""
    return Layer(
        [r.store.surface if isinstance(r.store, AboveGround) else r for r in layer.rasters]
    )
