"""Naming the raster files of a call, keeping earlier results safe, and resuming."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qiemamba.cache import digest
from qiemamba.errors import OutputError
from qiemamba.formats.listing import MOSAIC
from qiemamba.formats.remote import is_address
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.guard import SIDECARS, claim, move, put, refuse_clashes, scratch_for, writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.companions import add_legends, add_mosaic, drop_style
from qiemamba.mapping.writing.seals import BLANK_SEAL, SEAL_TAG, is_sealed, seal
from qiemamba.mapping.writing.styles import style_path
from qiemamba.mapping.writing.targets import ClassTarget, MapTarget
from qiemamba.mapping.writing.writer import GDAL_ERRORS, FileSink, Layout, checked_cog
from qiemamba.progress import note

GEOTIFFS = (".tif", ".tiff")
OTHER_FORMATS = (".gpkg", ".shp", ".geojson", ".png", ".jpg", ".jp2", ".nc", ".h5", ".npy", ".mat")
# Inputs are checked before files take their names. With thousands of both, files wait their turn,
# so that checking takes no more than this share of the time.
CHECKING_SHARE = 0.02


def name_outputs(given: str, tiles: Sequence[Tile], source: Source | None) -> list[Path]:
    """One path for each tile. With several tiles, or a folder, names follow the tiles' own."""
    path = Path(given)
    if len(tiles) > 1 and (os.path.isfile(path) or path.suffix.lower() in GEOTIFFS):
        raise OutputError(f"{path} names a file, but there are {len(tiles)} tiles. Give a folder.")
    names_folder = os.path.isdir(path) or given.endswith(("/", os.sep))
    typed = str(source.data) if source and source.text else None
    from_listing = typed and not os.path.isfile(typed) and not is_address(typed)
    if len(tiles) > 1 or names_folder or (from_listing and not path.suffix):
        return [path / f"{Path(tile.name).stem}.tif" for tile in tiles]
    if path.suffix.lower() in OTHER_FORMATS:
        raise OutputError(f"{path} would hold a GeoTIFF. Give a name that ends in .tif.")
    return [path]


@dataclass(eq=False)
class Destinations:
    """The raster files of one call: for each layer, one for each tile.

    A complete file waits under a hidden name until the inputs are known to be unchanged. One that
    replaces another waits until all are ready. Each is sealed with the key, its layer and its tile,
    so that a later run of the very same job can keep it.
    """

    given: Mapping[str, str]  # the file or folder of each layer, as the user wrote it
    tiles: Sequence[Tile]
    source: Source | None  # of the tiles
    holds: Classes | MapTarget  # what the layer "map" does
    key: str  # differs between any two jobs that could write differently
    check_inputs: Callable[[], None]
    overwrite: bool
    others: Sequence[Path] = ()  # further outputs of the call, which are guarded with these

    _replacing: set[Path] = field(default_factory=set, init=False)
    _unchecked: list[Path] = field(default_factory=list, init=False)
    _next_check: float = field(default=0.0, init=False)

    @cached_property
    def paths(self) -> dict[str, list[Path]]:
        return {
            layer: name_outputs(given, self.tiles, self.source)
            for layer, given in self.given.items()
        }

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Guard every output. The block ends with `commit`, or else leaves work to resume."""
        rasters = [path for files in self.paths.values() for path in files]
        if self._is_folder_of_maps:
            refuse_clashes([Path(self.given["map"], MOSAIC), *self.others])
        outputs = [*rasters, *self.others, *sorted(self._styles)]
        with claim(outputs, self.overwrite, self._is_not_in_the_way):
            self._replacing = {path for path in rasters if os.path.lexists(path)} - self._kept
            done = len(self._kept | self._ready)
            if done:
                note(f"Resuming: {done} of {len(rasters)} files are already done.")
            try:
                yield
            except BaseException:
                self._check_and_name()  # which also blames a changed input for a failure to read
                raise

    def existing(self, layer: str, tile: int) -> Path | None:
        """Where a layer of a tile can be read, if it is already done."""
        if layer not in self.paths:
            return None
        path = self.paths[layer][tile]
        if path in self._ready:
            return _waiting(path)
        return path if path in self._kept else None

    @contextmanager
    def sink(self, layer: str, tile: int, layout: Layout) -> Iterator[FileSink]:
        path = self.paths[layer][tile]
        with scratch_for(path) as folder, writing(path, *GDAL_ERRORS):
            partial = folder / "incomplete.tif"
            with checked_cog(partial, self.tiles[tile], layout) as sink:
                sink.tag({SEAL_TAG: BLANK_SEAL})
                yield sink
            seal(partial, self._purposes[path])
            move(partial, _waiting(path))
        self._ready.add(path)
        self._unchecked.append(path)
        if time.monotonic() >= self._next_check:
            self._check_and_name()

    def commit(self) -> None:
        """Give every file its name, and the maps their legends."""
        self._check_and_name()
        for path in sorted(self._ready):
            self._name(path)
        for path in self._kept:
            _waiting(path).unlink(missing_ok=True)  # from another job, which was given up
        maps = self.paths.get("map", [])
        target = ClassTarget(self.holds) if isinstance(self.holds, Classes) else self.holds
        add_legends(maps, target, anew=set(maps) - self._kept if self.overwrite else ())
        if self._is_folder_of_maps:
            add_mosaic(dict(zip(maps, self.tiles, strict=True)), target, self.overwrite)

    @property
    def _is_folder_of_maps(self) -> bool:
        return "map" in self.given and self.paths["map"][0] != Path(self.given["map"])

    @cached_property
    def _purposes(self) -> dict[Path, str]:
        return {
            path: f"{self.key} {layer} {tile}"
            for layer, files in self.paths.items()
            for tile, path in enumerate(files)
        }

    @cached_property
    def _styles(self) -> set[Path]:
        return {style_path(path) for path in self.paths.get("map", [])}

    @cached_property
    def _kept(self) -> set[Path]:
        """The files that an earlier run of this job left, and that nobody has touched since."""
        kept = {path for path, purpose in self._purposes.items() if is_sealed(path, purpose)}
        all_else_is_there = all(map(os.path.exists, (*self.others, *self._styles)))
        is_repeat = kept == set(self._purposes) and all_else_is_there
        return set() if is_repeat else kept

    @cached_property
    def _ready(self) -> set[Path]:
        """The files that are complete under their hidden names."""
        unnamed = set(self._purposes) - self._kept
        return {path for path in unnamed if is_sealed(_waiting(path), self._purposes[path])}

    @cached_property
    def _left_alone(self) -> set[Path]:
        """The files to leave: kept ones with their sidecars, and styles (renewed if ours)."""
        kept = {Path(f"{path}{suffix}") for path in self._kept for suffix in ("", *SIDECARS)}
        return kept | self._styles

    def _is_not_in_the_way(self, path: Path) -> bool:
        return path in self._left_alone or (path.name.endswith(SIDECARS) and is_sealed(path))

    def _check_and_name(self) -> None:
        """Name the new files, or else throw away whatever may come of a changed input."""
        fresh, self._unchecked = self._unchecked, []
        started = time.monotonic()
        try:
            self.check_inputs()
            self._next_check = started + (time.monotonic() - started) / CHECKING_SHARE
            for path in fresh:
                if path not in self._replacing:
                    self._name(path)
        except Exception:
            for path in fresh:
                _waiting(path).unlink(missing_ok=True)
            raise

    def _name(self, path: Path) -> None:
        put(_waiting(path), path)
        self._ready.remove(path)
        drop_style(path)


def _waiting(path: Path) -> Path:
    return path.with_name(f".{digest(path.name)}.new")  # the name itself may be at the limit
