"""What an input is for, and what the other inputs say about it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Role = Literal["cube", "LiDAR", "extra", "labels", "measurements", "mask", "map"]


@dataclass(frozen=True)
class Expected:
    role: Role
    shapes: Collection[tuple[int, int]] = ()
    bands: int | None = None

    @property
    def is_image(self) -> bool:
        """Whether its bands are measurements that may come in several files."""
        return self.role in ("cube", "extra", "measurements")

    @property
    def is_classes(self) -> bool:
        return self.role in ("labels", "mask", "map")
