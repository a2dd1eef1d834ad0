"""The design of a random sample, carried in a column of its own points.

A stratum is a class of the map, so a plain column of strata or weights would tell whoever fills
in the sample what the map says. Each row's facts are therefore scrambled with their own checksum.
That hides them from the eye, and is no secret from a program. As letters and digits, they pass
unchanged through any format and any spreadsheet.
"""

import base64
import hashlib
import struct
from typing import NamedTuple

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid

COLUMN = "design"
PREFIX = "qs1"  # with its version
LAYOUT = struct.Struct("<IIHHIQd")
CHECK_BYTES = 8


class Ticket(NamedTuple):
    """What one point knows of the sample that it belongs to."""

    sample: int  # differs between samples
    point: int
    stratum: int
    strata: int
    drawn: int  # points in this stratum
    pixels: int  # of this stratum
    area_m2: float

    def written(self) -> str:
        facts = LAYOUT.pack(*self)
        check = _check(facts)
        return PREFIX + base64.b32encode(check + _scrambled(facts, check)).decode().lower()

    @classmethod
    def parse(cls, text: str) -> "Ticket | None":
        """None if it has been changed."""
        try:
            content = base64.b32decode(text[len(PREFIX) :], casefold=True)
        except ValueError:
            return None
        check = content[:CHECK_BYTES]
        facts = _scrambled(content[CHECK_BYTES:], check)
        return cls(*LAYOUT.unpack(facts)) if _check(facts) == check else None


def _check(facts: bytes) -> bytes:
    return hashlib.blake2b(facts, digest_size=CHECK_BYTES).digest()


def _scrambled(facts: bytes, check: bytes) -> bytes:
    """Its own inverse."""
    pad = hashlib.shake_128(check).digest(len(facts))
    return (int.from_bytes(facts) ^ int.from_bytes(pad)).to_bytes(len(facts))


def read_tickets(features: Features) -> dict[int, Ticket]:
    """The ticket of each feature that `sample` drew. Empty for other labels."""
    tickets = {}
    for feature, value in enumerate(features.column(COLUMN) if features.find(COLUMN) else ()):
        text = str(value).strip()
        if not text.lower().startswith(PREFIX):
            continue
        ticket = Ticket.parse(text)
        if ticket is None:
            raise InputError(
                f"The column {COLUMN} of {features.name} has been changed or cut short in row "
                f"{feature + 1}. Copy it back from the file that `sample` wrote."
            )
        tickets[feature] = ticket
    if len({ticket.sample for ticket in tickets.values()}) > 1:
        raise InputError(f"{features.name} holds points of several samples. Give one of them.")
    return tickets


def refuse_lost_design(features: Features, grid: Grid) -> None:
    """Stop at what was a sample. Scored without its weights, it would give a wrong accuracy."""
    if not (features.find("point") and features.find("class") and features.are_points.all()):
        return
    x, y = shapely.get_coordinates(features.geometries).T
    places = grid.pixels(x, y, features.crs)
    if np.allclose(np.mod(places, 1), 0.5, atol=0.01):
        raise InputError(
            f"{features.name} looks like a file from `sample` that has lost its column {COLUMN}. "
            "Copy that back, or say --probability-sample if it was drawn from this map. If it is "
            "no random sample, rename its column point."
        )
