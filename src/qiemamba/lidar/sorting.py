"""Points sorted into square blocks on disk, so that any number can be rasterised."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.crs import metres_per_unit
from qiemamba.geo.grid import Grid, Window
from qiemamba.lidar.blocks import BITS, SIDE, Key
from qiemamba.lidar.flown import coarse_cells
from qiemamba.lidar.las import CHUNK_POINTS, PIECE_POINTS, Cloud, Returns, cell_of
from qiemamba.progress import stop_if_cancelled

# The lowest bits of `tag` mark ground and built things. The rest hash the place, to a millimetre.
POINT = np.dtype([("cell", "u2"), ("tag", "u2"), ("z", "f4")])
GROUND_BIT, BUILT_BIT = 1, 2
HASH_FACTOR = 12_289  # a prime
MOST_BLOCKS_AT_ONCE = 16_384  # about 1,000 square kilometres, for a million points
FARTHEST = 2**30  # cells from the lattice's origin


class SortedPoints:
    """Keeps the points of the `wanted` blocks, or of all if that is None."""

    def __init__(
        self, folder: Path, lattice: Grid, wanted: Collection[Key] | None, several_files: bool
    ) -> None:
        self.folder, self.lattice, self.wanted = folder, lattice, wanted
        self.several_files = several_files
        self.files: dict[Key, list[int]] = defaultdict(list)  # which have points in each block
        self.seen: dict[Key, np.ndarray] = {}  # coarsely, and in the unwanted blocks too
        self.count = self.ground_count = self.raised_count = 0  # of all points that were added
        self._waiting: dict[Key, list[np.ndarray]] = defaultdict(list)

    def add(self, file: int, cloud: Cloud, pieces: Iterable[Returns]) -> Window | None:
        """Sort the points of the cloud with that number. Returns the cells that they span."""
        spans, waiting = [], 0
        for points in pieces:
            self.count += len(points.z)
            self.ground_count += int(np.count_nonzero(points.ground))
            self.raised_count += int(np.count_nonzero(points.raised))
            rows, cols = self.lattice.pixels(points.x, points.y, cloud.grid.crs)
            span = _span(rows, cols)
            if not np.abs(span).max() < FARTHEST:  # or they have no place in this CRS
                near = (np.abs(rows) < FARTHEST) & (np.abs(cols) < FARTHEST)
                if not near.any():
                    continue
                points, rows, cols = points.only(near), rows[near], cols[near]
                span = _span(rows, cols)
            spans.append(span)
            self._deal(self._records(points, cloud.grid.crs), rows, cols)
            if len(self._waiting) > MOST_BLOCKS_AT_ONCE:
                raise InputError(
                    f"{cloud.name} has points strewn at random over {len(self._waiting):,} squares "
                    f"of {SIDE} cells. Copy it again if it is damaged, or else cut it into tiles."
                )
            waiting += len(rows)
            if waiting >= CHUNK_POINTS:
                self._flush(file)
                waiting = 0
        self._flush(file)
        return Window.around(*np.concatenate(spans, axis=1)) if spans else None

    def _records(self, points: Returns, crs: str | None) -> np.ndarray:
        records = np.empty(len(points.z), POINT)
        records["z"], tag = points.z, points.ground | points.built.view("uint8") << 1
        if self.several_files:
            millimetres = 1000 * metres_per_unit(crs)
            x, y = (np.rint(axis * millimetres).astype("int64") for axis in (points.x, points.y))
            tag = ((x * HASH_FACTOR + y).astype("uint16") << 2) | tag
        records["tag"] = tag
        return records

    def _deal(self, records: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> None:
        rows, cols = cell_of(rows).astype("int32"), cell_of(cols).astype("int32")
        records["cell"] = (rows << BITS) + (cols & (SIDE - 1))  # only the low 16 bits are kept
        rows, cols = rows >> BITS, cols >> BITS
        top, left = int(rows.min()), int(cols.min())
        down, across = int(rows.max()) - top + 1, int(cols.max()) - left + 1
        if down == across == 1:
            self._waiting[Key(top, left)].append(records.view("u8"))
            return
        small = np.min_scalar_type(down * across)  # sorts by radix
        block = (rows - top).astype(small) * across + (cols - left).astype(small)
        order = np.argsort(block, kind="stable")
        block, whole = block[order], records.view("u8")[order]
        starts = np.flatnonzero(block[1:] != block[:-1]) + 1
        for start, stop in pairwise([0, *starts, len(block)]):
            row, col = divmod(int(block[start]), across)
            self._waiting[Key(top + row, left + col)].append(whole[start:stop])

    def _flush(self, file: int) -> None:
        stop_if_cancelled()
        for key, runs in self._waiting.items():
            records = np.concatenate(runs).view(POINT)
            self.seen[key] = coarse_cells(records["cell"]) | self.seen.get(key, False)
            if self.wanted is None or key in self.wanted:
                if file not in self.files[key]:
                    self.files[key].append(file)
                with self._path(key, file).open("ab") as spill:
                    spill.write(records.view("u8").data)
        self._waiting.clear()

    def _path(self, key: Key, file: int) -> Path:
        return self.folder / f"{key}_{file}.points"

    def _read(self, key: Key, file: int) -> Iterator[np.ndarray]:
        with self._path(key, file).open("rb") as spill:
            while data := spill.read(PIECE_POINTS * POINT.itemsize):
                yield np.frombuffer(data, POINT)

    def read(self, key: Key) -> Iterator[np.ndarray]:
        for file in self.files[key]:
            yield from self._read(key, file)

    def drop_copies(self, key: Key) -> None:
        """Leave out the points that an earlier file holds too, as buffered tiles do."""
        files = self.files[key]
        if len(files) == 1:
            return
        shared = np.sum([self._occupied(key, file) for file in files], axis=0) > 1
        known = np.empty(0, "u8")
        for file in files:
            kept, marks = self._path(key, file).with_suffix(".kept"), [known]
            with kept.open("wb") as spill:
                for records in self._read(key, file):
                    contested = np.flatnonzero(shared[records["cell"]])
                    marks.append(_identities(records[contested]))
                    copies = contested[_among(marks[-1], known)]
                    spill.write(np.delete(records.view("u8"), copies).data)
            kept.replace(self._path(key, file))
            known = np.sort(np.concatenate(marks))

    def _occupied(self, key: Key, file: int) -> np.ndarray:
        occupied = np.zeros(SIDE**2, bool)
        for records in self._read(key, file):
            occupied[records["cell"]] = True
        return occupied


def _span(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return np.array([[rows.min(), rows.max()], [cols.min(), cols.max()]])


def _identities(records: np.ndarray) -> np.ndarray:
    """A number for each point's place and height, whatever its class."""
    records["tag"] |= GROUND_BIT | BUILT_BIT
    return records.view("u8")


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values
