"""Gathering polygons into batches, since each write to a GeoPackage opens it anew."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

import numpy as np
import shapely

POINTS_AT_ONCE = 1_000_000  # in the polygons of one write


class HasPolygons(Protocol):
    @property
    def polygons(self) -> np.ndarray: ...


Part = TypeVar("Part", bound=HasPolygons)


def in_batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """There is always a last one, though it may be empty."""
    held: list[Part] = []
    points = 0
    for part in parts:
        held.append(part)
        points += shapely.get_num_coordinates(part.polygons).sum()
        if points >= POINTS_AT_ONCE:
            yield held
            held, points = [], 0
    yield held
