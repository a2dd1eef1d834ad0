"""The design of a random sample, carried in a column of its own points.

A stratum is a class of the map, perhaps within one zone. A plain column of strata or weights would
tell whoever fills in the sample what the map says, so each row's facts are scrambled.
That hides them from the eye, and is no secret from a program. As letters and digits, they pass
unchanged through any format and any spreadsheet.
"""

import base64
import hashlib
import math
import re
import struct
import zlib
from typing import NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.crs import crs_name

COLUMN = "design"
PREFIX = "qs2"  # with its version
CROWN_PREFIX = "qt2"  # of a sample of crowns
# The first version had each stratum's count of pixels, which is skipped, and no place.
LAYOUTS = {"qs1": struct.Struct("<IIHHI8xd"), PREFIX: struct.Struct("<IIHHIdddH")}
LAYOUTS[CROWN_PREFIX] = LAYOUTS[PREFIX]
WRITTEN = re.compile(rf"\s*({'|'.join(LAYOUTS)})[a-z2-7]{{30}}", re.IGNORECASE)  # a ticket's start
MOST_STRATA = 2**16 - 1  # as many as a ticket can number
CHECK_BYTES = 8


class Ticket(NamedTuple):
    """The design of a sample, as one of its points carries it."""

    sample: int  # differs between samples
    point: int
    stratum: int
    strata: int
    drawn: int  # points in this stratum
    area_m2: float  # of this stratum; in a sample of crowns, its count of them
    x: float = math.nan  # the centre of the pixel that was drawn
    y: float = math.nan
    crs: int | None = None  # the `crs_key` of x and y
    of_crowns: bool = False

    def written(self) -> str:
        facts = LAYOUTS[PREFIX].pack(*self[:-1])
        check = _check(facts)
        prefix = CROWN_PREFIX if self.of_crowns else PREFIX
        return prefix + base64.b32encode(check + _scrambled(facts, check)).decode().lower()

    @classmethod
    def parse(cls, text: str) -> "Ticket | None":
        """The ticket in a cell of the design column, or None if the cell has been changed."""
        version, letters = text[: len(PREFIX)].lower(), text[len(PREFIX) :]
        try:
            content = base64.b32decode(letters, casefold=True)
            check = content[:CHECK_BYTES]
            facts = _scrambled(content[CHECK_BYTES:], check)
            ticket = cls(*LAYOUTS[version].unpack(facts))
        except (ValueError, struct.error):
            return None
        is_intact = _check(facts) == check
        return ticket._replace(of_crowns=version == CROWN_PREFIX) if is_intact else None


def crs_key(crs: str | None) -> int:
    """Two bytes that tell coordinate systems apart."""
    return zlib.crc32(crs_name(crs).encode()) % 2**16


def _check(facts: bytes) -> bytes:
    return hashlib.blake2b(facts, digest_size=CHECK_BYTES).digest()


def _scrambled(facts: bytes, check: bytes) -> bytes:
    """XOR with a pad made from the checksum. Doing so again gives the facts back."""
    pad = hashlib.shake_128(check).digest(len(facts))
    return (int.from_bytes(facts) ^ int.from_bytes(pad)).to_bytes(len(facts))


def _design_column(features: Features) -> str | None:
    """The design column, known by what it holds, since a join may have renamed it."""
    counts = {name: _count_tickets(values) for name, values in features.fields.items()}
    best = max(counts, key=lambda name: (counts[name], name.lower() == COLUMN), default=None)
    return best if best and counts[best] else features.find(COLUMN)


def _count_tickets(values: np.ndarray) -> int:
    if values.dtype.kind not in "OUT":
        return 0
    return sum(isinstance(value, str) and bool(WRITTEN.match(value)) for value in values)


def answer_column(features: Features) -> str | None:
    """The column `class` of a sample whose columns a join has renamed, such as `p_class`."""
    column = (_design_column(features) or COLUMN).lower()
    is_renamed = column != COLUMN and COLUMN in column
    return features.find(column.replace(COLUMN, "class")) if is_renamed else None


def read_tickets(features: Features) -> dict[int, Ticket]:
    """The ticket of each feature that `sample` drew. Empty for other labels."""
    column, tickets = _design_column(features), {}
    for feature, value in enumerate(features.fields[column] if column else ()):
        text = str(value).strip()
        if not text.lower().startswith(tuple(LAYOUTS)):
            continue
        ticket = Ticket.parse(text)
        if ticket is None:
            raise InputError(
                f"The column {column} of {features.name} has been changed or cut short in row "
                f"{feature + 1}. Copy it back from the file that `sample` wrote."
            )
        tickets[feature] = ticket
    if len({ticket.sample for ticket in tickets.values()}) > 1:
        raise InputError(f"{features.name} holds points of several samples. Give one of them.")
    return tickets
