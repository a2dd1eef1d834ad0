"""Where a raster's pixels come from."""

from pathlib import Path
from typing import Protocol

import numpy as np

from qiemamba.geo.grid import Window


class Store(Protocol):
    """Its repr identifies its content."""

    def read(self, window: Window) -> np.ndarray: ...


class Origin(Protocol):
    """A file that a raster depends on, as it was when it was opened."""

    @property
    def path(self) -> Path | None:
        """The user's own file on this machine, if there is one."""

    def check_unchanged(self) -> None: ...
