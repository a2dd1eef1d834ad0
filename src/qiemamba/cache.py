"""Recognising inputs again, and the folder that keeps what was derived from them."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from filelock import FileLock

from qiemamba.errors import OutputError


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("QIEMAMBA_CACHE") or platformdirs.user_cache_dir("qiemamba"))


def cached_folder(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills once, and again if anything in it has been touched since."""
    folder = _writable(kind) / key
    seal = folder.with_name(f"{key}.seal")
    try:
        with FileLock(f"{folder}.lock"):
            if not seal.is_file() or seal.read_bytes() != folder_stamp(folder).encode():
                _rebuild(folder, build)
                seal.write_text(folder_stamp(folder))
    except OSError as error:
        raise OutputError(
            f"The cache {folder.parent} cannot be written: {error}. "
            "Free some space, or name another folder in QIEMAMBA_CACHE."
        ) from error
    return folder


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
        tempfile.TemporaryFile(dir=folder).close()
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
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest(folder.is_dir(), *map(stamp, files))


def stamp(path: Path) -> tuple[str, int, int, int]:
    """What changes when a file is edited or replaced."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(*parts: object) -> str:
    """A short key for buffers (by content) and plain values (by repr)."""
    key = hashlib.sha256()
    for part in parts:
        key.update(part if isinstance(part, bytes | memoryview) else repr(part).encode())
    return key.hexdigest()[:24]
