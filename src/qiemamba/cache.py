"""Recognising inputs again, and the folder that keeps what was derived from them."""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from qiemamba.errors import InputError, OutputError

DEFAULT_GB = 10
READ_IN_PLACE = ("archives", "downloads")  # a running call would fail if these went, so they stay
DAY_S = 24 * 3600


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("QIEMAMBA_CACHE") or platformdirs.user_cache_dir("qiemamba"))


def cached_folder(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills once, and again if anything in it has been touched since."""
    budget, folder = _budget(), _writable(kind) / key
    seal = Path(f"{folder}.seal")  # holds the folder's stamp; its own time is that of the last use
    try:
        with FileLock(f"{folder}.lock"):
            if seal.is_file() and seal.read_bytes() == folder_stamp(folder).encode():
                seal.touch()
                return folder
            _rebuild(folder, build)
            seal.write_text(folder_stamp(folder))
            _prune(budget, spared=seal)
    except OSError as error:
        raise OutputError(
            f"The cache {folder.parent} cannot be written: {error}. "
            "Free some space, or name another folder in QIEMAMBA_CACHE."
        ) from error
    return folder


def _budget() -> float:
    text = os.environ.get("QIEMAMBA_CACHE_GB") or str(DEFAULT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(
            f"QIEMAMBA_CACHE_GB is {text!r}. Set it to a number of gigabytes."
        ) from None


def _prune(budget: float, spared: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    last_used, sizes = {}, {}
    for seal in cache_folder().absolute().glob("*/*.seal"):
        with suppress(OSError):  # another process is pruning too
            used = seal.stat().st_mtime
            sizes[seal] = sum(path.stat().st_size for path in _files_under(seal.with_suffix("")))
            last_used[seal] = used
    excess = sum(sizes.values()) - budget
    for seal in sorted(last_used, key=last_used.__getitem__):
        may_be_read = seal.parent.name in READ_IN_PLACE and time.time() - last_used[seal] < DAY_S
        if excess <= 0 or seal == spared or may_be_read:
            continue
        with suppress(OSError), FileLock(seal.with_suffix(".lock"), timeout=0):
            seal.unlink()
            shutil.rmtree(seal.with_suffix(""))
            excess -= sizes[seal]


def _rebuild(folder: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        build(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _writable(kind: str) -> Path:
    """The cache's folder for this kind of thing, or a temporary one if the cache is read-only."""
    folder = cache_folder().absolute() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / uuid.uuid4().hex  # on Windows, `tempfile` would go on trying other names
        probe.touch()
        probe.unlink()
    except OSError:
        return _temporary(kind)
    return folder


@cache
def _temporary(kind: str) -> Path:
    folder = tempfile.mkdtemp(prefix=f"qiemamba-{kind}-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def folder_stamp(folder: Path) -> str:
    """What changes when any file under a folder does."""
    return digest(folder.is_dir(), *map(stamp, _files_under(folder)))


def _files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def stamp(path: Path) -> tuple[str, int, int, int]:
    """What changes when a file is edited or replaced."""
    status = path.stat()
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(*parts: object) -> str:
    """A short key for buffers (by content) and plain values (by repr)."""
    key = hashlib.sha256()
    for part in parts:
        key.update(part if isinstance(part, bytes | memoryview) else repr(part).encode())
    return key.hexdigest()[:24]
