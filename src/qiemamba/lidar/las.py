"""LAS, LAZ and COPC files: where they lie, and their points in pieces."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import laspy
import numpy as np
from affine import Affine
from laspy.copc import CopcInfoVlr

from qiemamba.errors import InputError, reading
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.units import height_factor, vertical_unit
from qiemamba.geo.crs import convert, usable_crs
from qiemamba.geo.grid import Grid, Tile
from qiemamba.lidar.georeference import Georeference
from qiemamba.progress import note, track
from qiemamba.rules.declared import leave_out

UNCLASSIFIED, GROUND, WATER, LOW_NOISE, HIGH_NOISE = 1, 2, 9, 7, 18
# Buildings; wires, towers and their connectors; bridges; and overhead structures.
IS_BUILT = np.isin(np.arange(256), (6, 13, 14, 15, 16, 17, 19))
IS_RAISED = IS_BUILT | np.isin(np.arange(256), (3, 4, 5))  # with low, medium and high vegetation
HEIGHT_FIELDS = ("heightaboveground", "hag")  # as PDAL, LAStools and lidR name them, less spaces
CHUNK_POINTS = 1_000_000  # decoded together, on all cores
PIECE_POINTS = 2**15  # computed on together, within the processor's cache
MOST_POINTS_A_BYTE = 100  # far beyond what LAZ achieves
SPOT_CHECKS, SPOT_POINTS = 4, 1000
SAMPLE_POINTS = 10_000
Layers = laspy.DecompressionSelection
USED = Layers.base() | Layers.Z | Layers.CLASSIFICATION | Layers.FLAGS


class Returns(NamedTuple):
    """Returns that are not noise, with z in metres."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    ground: np.ndarray
    built: np.ndarray
    raised: np.ndarray  # classed as something that stands on the ground

    def only(self, chosen: np.ndarray) -> "Returns":
        return self if chosen.all() else Returns(*(column[chosen] for column in self))


@dataclass(frozen=True)
class Cloud(Tile):
    """A point cloud. Its grid is one pixel that spans the bounds that its header claims."""

    file: File
    prj: File | None
    count: int
    z_factor: float
    states_unit: bool  # of its heights; otherwise metres are an assumption
    is_copc: bool
    height_field: str | None = None  # a dimension that holds each height above ground

    @contextmanager
    def _reader(self, opener: Any = laspy.open) -> Iterator[Any]:
        layers = USED | Layers.ALL_EXTRA_BYTES if self.height_field else USED
        try:
            with (
                reading(self.name, "a point cloud"),
                self.file.open() as stream,
                opener(stream, decompression_selection=layers) as reader,
            ):
                yield reader
        except InputError:
            self.file.check_unchanged()  # which is the better explanation
            raise

    def points(self) -> Iterator[Returns]:
        with self._reader() as reader:
            chunks, count = (
                reader.chunk_iterator(CHUNK_POINTS),
                math.ceil(self.count / CHUNK_POINTS),
            )
            yield from self._pieces(
                track(chunks, "Decoding points", count) if count > 1 else chunks
            )

    def points_on(self, areas: Iterable[Grid]) -> Iterator[Returns]:
        """Those of a COPC file that lie on these grids. No other part of it is read."""
        with self._reader(laspy.CopcReader.open) as reader:
            yield from self._pieces(self._query(reader, area) for area in areas)

    def _query(self, reader: laspy.CopcReader, area: Grid) -> Any:
        around = area.part(area.window.grown(2))
        steps = np.meshgrid(np.linspace(0, around.rows, 3), np.linspace(0, around.cols, 3))
        x, y = convert(*around.xy(*steps), area.crs, self.grid.crs)
        records = reader.query(laspy.Bounds(np.r_[x.min(), y.min()], np.r_[x.max(), y.max()]))
        at = area.pixels(np.asarray(records.x), np.asarray(records.y), self.grid.crs)
        rows, cols = map(cell_of, at)
        return records[(rows >= 0) & (rows < area.rows) & (cols >= 0) & (cols < area.cols)]

    def _pieces(self, chunks: Iterable[Any]) -> Iterator[Returns]:
        is_normalised = None
        for chunk in filter(len, chunks):
            if is_normalised is None:
                sample = chunk[:: len(chunk) // SAMPLE_POINTS + 1]
                is_normalised = _are_heights(np.asarray(sample.z) * self.z_factor)
            for start in range(0, len(chunk), PIECE_POINTS):
                points = self._clean(chunk[start : start + PIECE_POINTS], is_normalised)
                if len(points.z):
                    yield points

    def _clean(self, records: Any, is_normalised: bool) -> Returns:
        kind, withheld = np.asarray(records.classification), np.asarray(records.withheld)
        z = np.asarray(records[self.height_field or "z"], float) * self.z_factor
        ground = (kind == GROUND) | (kind == WATER)
        if is_normalised:  # heights that are already above ground stay so
            ground |= (kind <= UNCLASSIFIED) & (np.abs(z) < 0.1)
        x, y = np.asarray(records.x), np.asarray(records.y)
        points = Returns(x, y, z, ground, IS_BUILT[kind], IS_RAISED[kind])
        return points.only((kind != LOW_NOISE) & (kind != HIGH_NOISE) & (withheld == 0))

    @cached_property
    def strays_from_header(self) -> bool:
        """Whether points lie outside the header's bounds. An unreadable file is trusted."""
        try:
            return self._spot_check()
        except InputError:
            note(f"Could not read the points of {self.name}, so took its header's word for them.")
            return False

    def _spot_check(self) -> bool:
        """Whether runs of points from all through the file show its header's bounds to be wrong."""
        last = 0 if self.is_copc else max(self.count - SPOT_POINTS, 0)  # an octree's root spans it
        with self._reader() as reader:
            header = reader.header
            low, high, axes = header.mins, header.maxs, 2
            if self.is_copc:  # a query trusts the octree's cube, and the header's heights
                octree, axes = header.vlrs[0], 3
                low = np.maximum(low, octree.center - octree.halfsize)
                high = np.minimum(high, octree.center + octree.halfsize)
            for start in np.unique(np.linspace(0, last, SPOT_CHECKS, dtype=int)):
                if start:
                    reader.seek(int(start))
                records = reader.read_points(SPOT_POINTS)
                xyz = np.column_stack([records.x, records.y, records.z])
                inside = (xyz >= low - header.scales) & (xyz <= high + header.scales)
                if not inside[:, :axes].all():
                    return True
        return False


def cell_of(position: np.ndarray) -> np.ndarray:
    """Whole rows or columns. A point on an edge goes one way, whatever rounding did to it."""
    return np.floor(position + 1e-6)


def _are_heights(z: np.ndarray) -> bool:
    """Heights above ground pile up at zero, with next to nothing below."""
    at_zero = np.mean(np.abs(z) < 0.1)
    return bool(at_zero > 0.01 and np.mean(z < -1) < at_zero / 10)


def open_clouds(files: Sequence[File], source: Source, scene_crs: str | None) -> list[Cloud]:
    """The files that hold points. One without a CRS takes that of the others, or the scene's."""
    described = list(map(_described, track(files, "Opening point clouds")))
    empty = [one.file.basename for one in described if not one.header.point_count]
    if len(empty) == len(files):
        raise no_points(str(source))
    leave_out("files that hold no points", empty)
    described = [one for one in described if one.header.point_count]
    stated = [usable_crs(source.use("crs")) or one.reference.crs for one in described]
    shared = next(filter(None, stated), scene_crs)
    if shared and not all(stated):
        note("A point cloud has no usable CRS; took it to share that of the other inputs.")
    hinted_unit = source.use("z_unit") or vertical_unit(source.crs)
    clouds = [
        one.cloud(crs or shared, hinted_unit) for one, crs in zip(described, stated, strict=True)
    ]
    if source.dtm or not all(cloud.height_field for cloud in clouds):
        return [replace(cloud, height_field=None) for cloud in clouds]
    note(f"Heights above ground are the points' own, from {clouds[0].height_field}.")
    return clouds


def no_points(name: str) -> InputError:
    return InputError(
        f"{name} cannot be used: it holds no points, or only noise. Give a cloud that has some."
    )


class _Described(NamedTuple):
    file: File
    prj: File | None
    header: laspy.LasHeader
    reference: Georeference

    def cloud(self, crs: str | None, hinted_unit: str | None) -> Cloud:
        header, name = self.header, self.file.name
        if crs is None and not self.reference.may_be_in_metres:
            raise InputError(
                f"{name} has coordinates that are not in metres, and no usable CRS. "
                "Add #crs=EPSG:NNNN to its name."
            )
        corners = np.nan_to_num([header.mins[:2], header.maxs[:2]]).clip(-1e12, 1e12)
        (left, bottom), (right, top) = corners.tolist()
        bounds = Affine(max(right - left, 1e-9), 0, left, 0, min(bottom - top, -1e-9), top)
        unit = hinted_unit or self.reference.metres_per_z or vertical_unit(crs)
        return Cloud(
            name,
            Grid(1, 1, bounds, crs, placed=True),
            self.file,
            self.prj,
            header.point_count,
            z_factor=height_factor(name, crs, unit),
            states_unit=bool(unit),
            is_copc=isinstance(next(iter(header.vlrs), None), CopcInfoVlr),
            height_field=self.height_field,
        )

    @property
    def height_field(self) -> str | None:
        names = self.header.point_format.extra_dimension_names
        return next((n for n in names if n.lower().replace(" ", "") in HEIGHT_FIELDS), None)


def _described(file: File) -> _Described:
    with reading(file, "a point cloud"), file.open() as stream, laspy.open(stream) as reader:
        header = reader.header
    each = 1 / MOST_POINTS_A_BYTE if header.are_points_compressed else header.point_format.size
    expected = header.offset_to_point_data + int(header.point_count * each)
    if file.size < expected:
        raise InputError(
            f"{file} is cut short: {header.point_count} points need at least {expected} bytes, "
            f"and it has {file.size}. Copy the file again."
        )
    reference, prj = Georeference.of(file.name, header), None
    if reference.crs is None:
        prj = file.first_beside(file.stem, ".prj") or file.first_beside(file.basename, ".prj")
    if prj:
        reference = reference.with_text(prj.read_metadata().decode("utf-8-sig", "replace"))
    return _Described(file, prj, header, reference)
