"""A scene as it was opened: named sources of the same ground."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import apart, open_rasters, paired
from qiemamba.formats.source import RasterInput, Source, open_input
from qiemamba.geo.band_names import names_of
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.guard import protect
from qiemamba.lidar.delivery import open_lidar, peek_shapes
from qiemamba.progress import Watch, note
from qiemamba.rules import opened
from qiemamba.scene.bands import Bands, usable_bands, wavelengths_of
from qiemamba.scene.regridding import AlignedReader, CubeReader, HeightReader, SourceReader
from qiemamba.scene.units_of_tiles import require_one_unit
from qiemamba.scene.view import HSI, LIDAR, Block, View
from qiemamba.settings import FEW_BANDS
from qiemamba.wording import counted

RESERVED_NAMES = (HSI, LIDAR, "probabilities")  # the last is an exported model's output


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """Imagery and LiDAR of the same ground, made by `Scene.open`. Pixels are read only when needed.

    Each of its `tiles` is one cube or, without cubes, one LiDAR file. Maps lie on the tiles' grids.

    >>> len(scene.tiles), scene.pixels
    (1, 46800)
    """

    tiles: Sequence[Tile]
    sources: Mapping[str, Source]  # what the user gave, by name
    rasters: Mapping[str, Sequence[Raster]]  # of the cube and of each extra source
    lidar: Layer | None
    recipe: str | None = None  # how point clouds became `lidar`; None for rasters
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # the user's own, that were opened for it
    cube_bands: Bands | None = None  # those to read, if not all that are usable

    @classmethod
    def open(
        cls,
        hsi: RasterInput | None = None,
        lidar: RasterInput | None = None,
        extra: Mapping[str, RasterInput] | None = None,
    ) -> "Scene":
        """Open rasters and point clouds, and return them as one scene.

        `hsi` is the cube or cubes, and `lidar` is rasters of heights or point clouds. Either may be
        left out. `extra` gives further rasters by name. Each is a path, a folder, a glob, an
        address, an array or a `Source`.

        >>> qiemamba.Scene.open("demo/wood/hsi.tif", "demo/wood/chm.tif")
        Scene(1 tile, 16,500 pixels, from demo/wood/hsi.tif and demo/wood/chm.tif)
        """
        if hsi is None and lidar is None:
            raise InputError("There is nothing to classify. Give --hsi, --lidar or both.")
        given = {HSI: hsi, LIDAR: lidar, **_checked(extra or {})}
        sources = {name: Source.of(data) for name, data in given.items() if data is not None}
        return cls._open(sources, Expected("cube"))

    @classmethod
    def of(cls, given: "SceneInput") -> "Scene":
        """A scene as it is. Anything else is opened as a cube without LiDAR."""
        scene = given if isinstance(given, Scene) else cls.open(given)
        protect(scene.files)
        return scene

    @classmethod
    def _open(cls, sources: Mapping[str, Source], expected: Expected) -> "Scene":
        with Watch() as watch, opened.recording() as files:
            cubes = _open_cubes(sources, expected)
            tiles: Sequence[Tile] = cubes
            lidar, recipe = None, None
            if LIDAR in sources:
                with open_input(sources[LIDAR], "LiDAR") as source:
                    tiles, lidar, recipe = open_lidar(source, cubes)
            rasters = {HSI: [tile for tile in tiles if isinstance(tile, Raster)]} if cubes else {}
            for name in sorted(sources.keys() - {HSI, LIDAR}):
                rasters[name] = _open_extra(sources[name], tiles)
        return cls(tiles, sources, rasters, lidar, recipe, tuple(watch.notes), tuple(files))

    def only(self, names: Collection[str]) -> "Scene":
        """The same tiles, with only these sources."""
        sources = {name: source for name, source in self.sources.items() if name in names}
        rasters = {name: rasters for name, rasters in self.rasters.items() if name in names}
        if HSI in self.rasters and HSI not in names:  # the LiDAR must then give the tiles
            return self._open(sources, Expected("cube"))
        if LIDAR in names:
            return replace(self, sources=sources, rasters=rasters)
        return replace(self, sources=sources, rasters=rasters, lidar=None, recipe=None)

    @property
    def cubes(self) -> Sequence[Raster]:
        return self.rasters.get(HSI, ())

    @property
    def band_axis_guessed(self) -> bool:
        return any(cube.guessed_band_axis is not None for cube in self.cubes)

    def settled(
        self, shapes: Collection[tuple[int, int]] = (), bands: int | None = None
    ) -> "Scene":
        """This scene, with the band axis of a bare array decided by labels or by a model."""
        if not self.band_axis_guessed:
            return self
        return self._open(self.sources, Expected("cube", shapes, bands))

    def announced(self) -> "Scene":
        """This scene, after noting any guess about its axes that nothing has settled."""
        if self.band_axis_guessed:
            taken, other = ("first", 2) if self.cubes[0].guessed_band_axis == 0 else ("last", 0)
            note(
                f"Took the cube's {taken} axis as its bands. If it is not, add #band-axis={other}."
            )
        return self

    @cached_property
    def usable_bands(self) -> dict[str, Bands]:
        """For the cube and each extra source."""
        chosen = {HSI: self.cube_bands}
        return {
            name: chosen.get(name) or _worth_reading(name, rasters)
            for name, rasters in self.rasters.items()
        }

    @property
    def bands(self) -> Bands | None:
        return self.usable_bands.get(HSI)

    def with_bands(self, chosen: Mapping[str, Bands]) -> View:
        readers: dict[str, SourceReader] = {HSI: SourceReader(), LIDAR: SourceReader()}
        if self.lidar:
            one_a_tile = bool(self.recipe) or not self.cubes
            readers[LIDAR] = HeightReader(layer=self.lidar, one_a_tile=one_a_tile)
        for name, rasters in self.rasters.items():
            selected = [_selected(raster, chosen[name]) for raster in rasters]
            layer = Layer(selected, blank_is_fill=_holds_spectra(name, rasters))
            readers[name] = CubeReader(layer=layer) if name == HSI else AlignedReader(layer=layer)
        return View(self.tiles, self.sources, readers)

    @cached_property
    def view(self) -> View:
        """Every usable band, and the LiDAR as it was delivered."""
        return self.with_bands(self.usable_bands)

    def read(self, tile: int, window: Window, halo: int = 0) -> Block | None:
        """Return a `window` of one `tile`, with a `halo` of pixels. None if it has no data.

        The block's `hsi` and `lidar` are (bands, rows, cols), north up and on the tile's grid.

        >>> scene.read(0, scene.tiles[0].grid.window, halo=7).lidar.shape
        (1, 194, 274)
        """
        return self.view.read(tile, window, halo)

    @property
    def scale(self) -> float:
        """A block's `hsi` times this gives true values."""
        return self.view.scales[HSI]

    @property
    def pixels(self) -> int:
        return sum(tile.grid.rows * tile.grid.cols for tile in self.tiles)

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.sources.values()))

    def __repr__(self) -> str:
        return (
            f"Scene({counted(len(self.tiles), 'tile')}, {self.pixels:,} pixels, from {self.name})"
        )


SceneInput = Scene | RasterInput  # a cube alone will do


def _checked(extra: Mapping[str, RasterInput]) -> Mapping[str, RasterInput]:
    if not isinstance(extra, Mapping):
        raise InputError('Give extra sources by name, as in extra={"radar": "radar.tif"}.')
    for name in extra:
        if name in RESERVED_NAMES or not re.fullmatch(r"\w[\w.-]*", str(name)):
            raise InputError(
                f"An extra source cannot be named {name!r}. Use letters, digits, _ and -, "
                f"and none of {', '.join(RESERVED_NAMES)}."
            )
    return {str(name): data for name, data in extra.items()}  # as a model's file keeps them


def _open_cubes(sources: Mapping[str, Source], expected: Expected) -> list[Raster]:
    if HSI not in sources:
        return []
    with open_input(sources[HSI], "a cube") as cube:
        cubes = open_rasters(cube, expected)
    others = [source for name, source in sources.items() if name != HSI]
    if others and any(one.guessed_band_axis is not None for one in cubes):
        cubes = open_rasters(cube, replace(expected, shapes=peek_shapes(others[0])))
    require_one_unit(cubes)
    return apart(cubes)


def _open_extra(given: Source, tiles: Sequence[Tile]) -> list[Raster]:
    expected = Expected("extra", {tile.stored.shape for tile in tiles})
    with open_input(given, "an extra source") as source:
        rasters = paired(open_rasters(source, expected), tiles)
    Layer(rasters).require_overlap(tiles)
    return rasters


def _selected(raster: Raster, bands: Bands) -> Raster:
    if raster.wavelength_nm == bands.wavelength_nm:
        return bands.select(raster)
    from qiemamba.scene.resampling import on_bands

    return on_bands(raster, bands)


def _holds_spectra(name: str, rasters: Sequence[Raster]) -> bool:
    return name == HSI or len(rasters[0].bands) > FEW_BANDS


def _worth_reading(name: str, rasters: Sequence[Raster]) -> Bands:
    """A source's bands to read. Constant ones are dropped from spectra, but not from a mask."""
    if _holds_spectra(name, rasters):
        return usable_bands(rasters)
    first = rasters[0]
    good = [rank for rank, band in enumerate(first.bands) if band not in first.bad_bands]
    return Bands(len(first.bands), tuple(good), wavelengths_of(first), names_of(first))
