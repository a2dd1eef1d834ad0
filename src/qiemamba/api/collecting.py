"""What `suggest` and `label` share: the scene as `train` reads it, and the ground to look in."""

from dataclasses import dataclass

from qiemamba.errors import InputError
from qiemamba.formats.source import AreaInput
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.mask import Mask
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import MinHeight, NetworkSettings, Shift, metres


@dataclass(frozen=True, eq=False)
class Search:
    """The aligned scene, of which only ground in `mask` and from `min_height` up is suggested."""

    view: View
    mask: Mask | None
    min_height: float

    @classmethod
    def of(
        cls,
        scene: Scene,
        mask: AreaInput | None,
        min_height: MinHeight,
        heights: str,
        offset: Shift,
    ) -> "Search":
        if len(scene.tiles) > 1 and not scene.tiles[0].grid.placed:
            raise InputError(
                f"The files of {scene.name} have no georeferencing, so a point could not say which "
                "of them it lies in. Give one file at a time."
            )
        refuse_unused_heights(scene, heights)
        sensor = Sensor.of(scene.announced(), NetworkSettings(heights=heights).heights)
        lowest = metres(min_height, 0)
        if lowest and not sensor.has_heights:
            raise InputError("--min-height needs --lidar that gives heights above the ground.")
        view = aligned(sensor.view(scene), offset)
        area = None if mask is None else Mask(mask, view.tiles)
        return cls(view, area, lowest)
