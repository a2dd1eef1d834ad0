"""Formats that are zip files inside, such as KMZ and Excel's."""

import zipfile
from pathlib import Path

from qiemamba.formats.files import File
from qiemamba.limits import check_limit


def checked_path(file: File) -> Path:
    """The file on this machine, once it is known that all of it can be unpacked in memory."""
    path = file.local()
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_limit(file.name, "bytes to load at once", unpacked, "Split it.")
    return path
