"""Writing the canopy's height, as models read it."""

import numpy as np

from qiemamba.errors import InputError
from qiemamba.mapping.writing.writer import FileSink, Layout
from qiemamba.progress import stop_if_cancelled
from qiemamba.scene.view import LIDAR, View

LAYOUT = Layout("float32", np.nan, ("canopy height",), unit="m")
SIDE = 512


def require_lidar(view: View) -> None:
    if LIDAR not in view.layers:
        raise InputError("--heights-out needs LiDAR to take heights from. Give --lidar.")


def write_heights(view: View, tile: int, sink: FileSink) -> None:
    for window in view.tiles[tile].grid.window.pieces(SIDE, SIDE):
        stop_if_cancelled()
        values, valid = view.read_source(LIDAR, tile, window)
        sink.write(window, np.where(valid, values[:1], np.nan))
