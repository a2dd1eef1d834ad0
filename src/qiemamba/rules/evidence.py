"""A guess needs evidence: of an input's readings, the data picks one, or else the call stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from qiemamba.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Reading(Generic[T]):
    """One way to understand an input. Readings with equal values give the same result."""

    value: T
    meaning: str  # such as "heights above ground"
    remedy: str  # how a user chooses it, such as "give --heights above-ground"
    fits: bool = True  # whether the data allows it


def settle(doubt: str, readings: Sequence[Reading[T]]) -> Reading[T]:
    """The one reading that the data allows, or an InputError that names each with its remedy.

    `doubt` is the error's first sentence: the input, and what was found in it.
    """
    first, *others = open_readings = [one for one in readings if one.fits] or readings
    if all(other.value == first.value for other in others):
        return first
    choices = " ".join(f"For {one.meaning}, {one.remedy}." for one in open_readings)
    raise InputError(f"{doubt} {choices}")
