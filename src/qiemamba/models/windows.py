"""The windows around each pixel, and sums over them, of a torch tensor or a NumPy array alike."""

from typing import Any, TypeVar

from qiemamba.settings import WINDOW_SIDES

Image = TypeVar("Image", bound=Any)

MEAN_RADII = tuple(side // 2 for side in WINDOW_SIDES)
MEAN_REACH = MEAN_RADII[-1]
DESCRIPTOR_RADIUS = 2  # of the means that applicability compares


def inner(x: Image, margin: int) -> Image:
    """(any, rows, cols, ...) less a margin of rows and columns."""
    return x[:, margin:-margin, margin:-margin] if margin else x


def running_sums(x: Image, length: int, axis: int, step: int = 1) -> Image:
    """Each sum of `length` values that lie `step` apart along an axis.

    It is made of two sums of half the length, which on a processor is faster than pooling.
    """
    if length == 1:
        return x
    half, count = length // 2, x.shape[axis] - (length - 1) * step

    def moved(values: Image, steps: int) -> Image:
        return values[*[slice(None)] * axis, steps * step : steps * step + count]

    halves = running_sums(x, half, axis, step)
    sums = moved(halves, 0) + moved(halves, length - half)
    if length % 2:
        sums += moved(x, half)
    return sums
