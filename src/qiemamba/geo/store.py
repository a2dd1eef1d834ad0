"""Where a raster's pixels come from."""

from typing import Protocol

import numpy as np

from qiemamba.geo.grid import Window


class Store(Protocol):
    """Its repr identifies its content."""

    def read(self, window: Window) -> np.ndarray: ...
