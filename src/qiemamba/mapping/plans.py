"""Which windows map which tiles. Small files that lie side by side share one, and its halo."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qiemamba.geo.grid import Window
from qiemamba.mapping.engine import Job, MappedWindow, Task

LEAST_FILLED = 0.7  # of a shared window, by its own tiles


class Plan(NamedTuple):
    """A task to run, and the tiles' own tasks that it serves: one, or several small ones."""

    task: Task
    served: Sequence[Task]
    places: Sequence[Window] = ()  # of those within the task's window, if it is shared

    def results(self, result: MappedWindow) -> Iterator[MappedWindow]:
        if not self.places:
            yield result
            return
        for task, place in zip(self.served, self.places, strict=True):
            layers = {name: values[place.slices] for name, values in result.layers.items()}
            gaps = None if result.gaps is None else result.gaps[place.slices]
            yield MappedWindow(task, layers, gaps)


def plans_for(job: Job, tiles: Sequence[int], size: int | None) -> Iterator[Plan]:
    """The tiles' plans, row by row, so that each finds its neighbours' edges already decoded.

    All the plans of one tile follow each other.
    """
    first, side = job.scene.tiles[0].grid, job.window_side
    squares: dict[tuple[int, ...], dict[int, Window]] = defaultdict(dict)
    for tile in tiles:
        place = first.footprint(job.scene.tiles[tile].grid)
        if not size and 2 * max(place.rows, place.cols) <= side and _can_share(job, tile):
            squares[place.row // side * side, place.col // side * side][tile] = place
        else:
            squares[place.row, place.col, tile][tile] = place
    for _, places in sorted(squares.items()):
        hull = Window.hull(places.values())
        filled = sum(place.area for place in places.values()) / hull.area
        if len(places) > 1 and filled >= LEAST_FILLED:
            yield _shared(job, places, hull)
        else:
            yield from (Plan(task, [task]) for tile in places for task in job.tasks(tile, size))


def _can_share(job: Job, tile: int) -> bool:
    """Whether the tile can be mapped in a neighbour's window, with the result of its own."""
    grid, layers = job.scene.tiles[tile].grid, list(job.scene.layers.values())
    if any(layer.alone for layer in layers) or not job.scene.tiles[0].grid.aligned(grid):
        return False
    return layers[0].touching(grid) == [tile]  # where tiles overlap, each prefers its own pixels


def _shared(job: Job, places: dict[int, Window], hull: Window) -> Plan:
    tile, origin = next(iter(places.items()))
    return Plan(
        Task(tile, hull.moved(-origin.row, -origin.col)),
        [Task(tile, job.scene.tiles[tile].grid.window) for tile in places],
        [place.moved(-hull.row, -hull.col) for place in places.values()],
    )
