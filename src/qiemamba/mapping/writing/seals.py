"""A checksum inside a file, which shows that this program wrote it and nobody has edited it."""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import BinaryIO

SEAL_TAG = "QIEMAMBA_SEAL"
DIGITS = 32
BLANK_SEAL = "qiemamba-seal:" + "0" * DIGITS
PATTERN = re.compile(rb"qiemamba-seal:([0-9a-f]{%d})" % DIGITS)
HEAD_BYTES = 2**22  # the seal lies among the file's tags, which come first


def seal(path: Path, purpose: str = "") -> None:
    """Fill in the BLANK_SEAL that the file holds. It then counts as sealed for `purpose` alone."""
    with path.open("r+b") as file:
        _fill_in(file, purpose)


def sealed(text: str) -> bytes:
    """The content of a small file, with the BLANK_SEAL in `text` filled in."""
    file = io.BytesIO(text.encode())
    _fill_in(file, "")
    return file.getvalue()


def _fill_in(file: BinaryIO, purpose: str) -> None:
    found = PATTERN.search(file.read(HEAD_BYTES))
    assert found, "there is no seal to fill in"
    checksum = _checksum(file, found, purpose)
    file.seek(found.start(1))
    file.write(checksum)


def is_sealed(path: Path, purpose: str = "") -> bool:
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        found = PATTERN.search(file.read(HEAD_BYTES))
        return found is not None and found[1] == _checksum(file, found, purpose)


def _checksum(rest: BinaryIO, found: re.Match[bytes], purpose: str) -> bytes:
    """Of the purpose, and of every byte but the seal's own."""
    head = found.string
    checksum = hashlib.sha256(purpose.encode() + head[: found.start(1)] + head[found.end(1) :])
    for chunk in iter(lambda: rest.read(HEAD_BYTES), b""):
        checksum.update(chunk)
    return checksum.hexdigest()[:DIGITS].encode()
