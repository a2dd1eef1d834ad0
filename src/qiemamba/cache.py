"""Recognising inputs again, and the folder that keeps what was derived from them."""

import hashlib
import os
from pathlib import Path


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("QIEMAMBA_CACHE") or platformdirs.user_cache_dir("qiemamba"))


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
