"""What is measured of each crown: its id, top and size, and the heights of its LiDAR returns."""

from collections.abc import Callable

import numpy as np

from qiemamba.crowns.canopy import PaddedPiece
from qiemamba.crowns.delineation import Crowns
from qiemamba.geo.crs import convert
from qiemamba.geo.grid import Grid, first_pixel
from qiemamba.lidar.structure import BINS, EDGES_M, PERCENTILES

Columns = dict[str, np.ndarray]

ID_CELLS = 10**7  # an id counts cells north and east up to this, so that it has at most 14 digits
COUNTED_SIDE = 256  # cells whose returns are read at once
UNDERGROWTH_M = 2


def measures(
    crowns: Crowns, rows: np.ndarray, cols: np.ndarray, grid: Grid, crs: str | None
) -> Columns:
    """`rows` and `cols` are the tops', among the cells of `grid`."""
    first_row, first_col = first_pixel(grid)
    north, east = -1 - (first_row + rows.astype("int64")), first_col + cols.astype("int64")
    x, y = convert(*grid.xy(rows + 0.5, cols + 0.5), grid.crs, crs)
    areas = np.bincount(crowns.numbers.ravel(), grid.pixel_areas(grid.window).ravel())[1:]
    return {
        "tree_id": north % ID_CELLS * ID_CELLS + east % ID_CELLS,
        "top_x": np.asarray(x),
        "top_y": np.asarray(y),
        "height_m": crowns.height_m.astype(float).round(2),
        "area_m2": areas.round(3),
        "crown_width_m": crown_width(areas).round(2),
    }


def crown_width(area: np.ndarray) -> np.ndarray:
    """The diameter of a circle of the same area."""
    return np.sqrt(4 * area / np.pi)


def return_metrics(crowns: Crowns, grid: Grid, read: Callable[[Grid], np.ndarray]) -> Columns:
    """Statistics of the heights of all returns over each crown, by lidR's names for them.

    `read` gives a grid's returns in bins of height. They are taken to fill each bin evenly.
    """
    counts = np.zeros((BINS, len(crowns.height_m) + 1))
    for window in grid.window.pieces(COUNTED_SIDE, COUNTED_SIDE):
        numbers = crowns.numbers[window.slices].ravel().astype(int)
        if numbers.any():
            bins = read(grid.part(window))
            counts += [np.bincount(numbers, cells.ravel(), counts.shape[1]) for cells in bins]
    total = counts[:, 1:].sum(axis=0)
    shares = counts[:, 1:] / np.where(total > 0, total, np.nan)
    edges = np.minimum(EDGES_M[:, None].astype(float), crowns.height_m)
    widths = np.diff(edges, axis=0)
    middles = edges[:-1] + widths / 2
    mean = np.sum(shares * middles, axis=0)
    variance = np.sum(shares * ((middles - mean) ** 2 + widths**2 / 12), axis=0)
    metrics = {"zmean": mean, "zsd": np.sqrt(variance)}
    below = shares.cumsum(axis=0) - shares
    for percent in PERCENTILES:
        filled = ((percent / 100 - below) / shares.clip(1e-12)).clip(0, 1)  # of each bin
        metrics[f"zq{percent}"] = np.sum(filled * widths, axis=0)
    metrics[f"pzabove{UNDERGROWTH_M}"] = 100 * shares[EDGES_M[:-1] >= UNDERGROWTH_M].sum(axis=0)
    rounded = {name: values.round(2) for name, values in metrics.items()}
    return {"n_returns": total.round().astype(int), **rounded}


def traits(crowns: Crowns, seen: PaddedPiece, columns: Columns) -> np.ndarray:
    """What tells of a tree's size beside its height and width, as (crowns, traits).

    That is the crown's depth and roughness, its colour, and how deep its returns lie.
    """
    owner, height = crowns.numbers.ravel(), columns["height_m"].clip(0.1)
    cells = np.bincount(owner)[1:]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values.ravel())[1:] / cells

    level = mean(seen.heights)
    found = [level / height, np.sqrt((mean(seen.heights**2) - level**2).clip(0)) / height]
    if seen.spectra is not None:
        colours = np.array(list(map(mean, seen.spectra))).clip(1e-20)
        found += [np.log(colours.sum(axis=0)), *(colours / colours.sum(axis=0))]
    if "zmean" in columns:
        found += [columns[name] / height for name in ("zmean", "zsd", "zq50", "zq75", "zq95")]
        found.append(columns[f"pzabove{UNDERGROWTH_M}"])
    return np.column_stack(found)
