"""Whether this program wrote a file, and nobody has edited it since. Only then may it be replaced.

A file that has room for one holds a seal, which is its own checksum. Others are on a `Receipt`.
"""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from qiemamba.cache import digest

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


def sealed_json(values: Mapping[str, Any]) -> bytes:
    return sealed(json.dumps({"seal": BLANK_SEAL, **values}, separators=(",", ":")))


def read_sealed_json(path: Path) -> dict[str, Any] | None:
    """What `sealed_json` was given, or None if the file is missing or has been edited."""
    if not is_sealed(path):
        return None
    return {key: value for key, value in json.loads(path.read_bytes()).items() if key != "seal"}


@dataclass(frozen=True)
class Receipt:
    """The files that were written in a folder: by relative path, the checksums each has had."""

    folder: Path = Path()
    checksums: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def with_files(self, files: Mapping[str, bytes]) -> "Receipt":
        """A receipt for these contents, with their earlier checksums in case writing stops."""
        checksums = {name: [digest(files[name]), *self.checksums.get(name, ())] for name in files}
        return Receipt(self.folder, checksums)

    def covers(self, path: Path) -> bool:
        """Whether the file is as it was written."""
        known = self.checksums.get(path.relative_to(self.folder).as_posix())
        return bool(known and path.is_file() and digest(path.read_bytes()) in known)

    def edited(self) -> list[Path]:
        paths = (self.folder / name for name in self.checksums)
        return [path for path in paths if path.is_file() and not self.covers(path)]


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
