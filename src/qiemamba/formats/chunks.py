"""HDF5's deflated chunks, decoded outside the library, whose lock admits one thread at a time."""

import io
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from qiemamba.formats.inflating import inflate

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for its filters
SMALLEST_CHUNK = 2**14  # bytes; the library is quicker with smaller ones


def quickest(dataset: Any) -> Any:
    """A faster reader of a deflated dataset's slices. Any other dataset is returned as it is."""
    import h5py

    creation = dataset.id.get_create_plist()
    filters = [creation.get_filter(index)[0] for index in range(creation.get_nfilters())]
    if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]):
        return dataset
    is_small = np.prod(dataset.chunks) * dataset.dtype.itemsize < SMALLEST_CHUNK
    if is_small or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
        return dataset
    return _Deflated(dataset, shuffled=SHUFFLE in filters)


@dataclass(frozen=True)
class _Deflated:
    dataset: Any
    shuffled: bool  # a chunk holds the first byte of every value, then the second, and so on

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        try:
            return self._decoded(index)
        except Exception:  # h5py handles chunks that are unwritten, unfiltered or damaged
            return self.dataset[index]

    def _decoded(self, index: tuple[slice, ...]) -> np.ndarray:
        spans = [range(length)[wanted] for length, wanted in zip(self.shape, index, strict=True)]
        values = np.empty([len(span) for span in spans], self.dataset.dtype)
        chunk = np.empty(self.dataset.chunks, values.dtype)
        for crossings in product(*map(_crossings, spans, chunk.shape)):
            corner, in_chunk, in_values = zip(*crossings, strict=True)
            self._decode(corner, chunk)
            values[in_values] = chunk[in_chunk]
        return values

    def _decode(self, corner: tuple[int, ...], chunk: np.ndarray) -> None:
        skipped_filters, content = self.dataset.id.read_direct_chunk(corner)
        if skipped_filters:
            raise ValueError("the chunk is not filtered like the rest")
        if not self.shuffled:
            return inflate(io.BytesIO(content), chunk)
        planes = np.empty((chunk.itemsize, chunk.size), "uint8")
        inflate(io.BytesIO(content), planes)
        for place, plane in enumerate(planes):
            chunk.reshape(-1).view("uint8")[place :: chunk.itemsize] = plane


def _crossings(span: range, side: int) -> list[tuple[int, slice, slice]]:
    """For each chunk that `span` crosses: its start, and the overlap as a slice of each."""
    found = []
    for start in range(span.start // side * side, span.stop, side):
        first, stop = max(start, span.start), min(start + side, span.stop)
        in_span = slice(first - span.start, stop - span.start)
        found.append((start, slice(first - start, stop - start), in_span))
    return found
