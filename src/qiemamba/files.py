"""Writing results safely, and recognising inputs again."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qiemamba.errors import OutputError


@contextmanager
def finished(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the name `path` only if the block completes."""
    scratch = path.with_name(f".partial-{digest(path.name)}")
    shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
    scratch.mkdir(parents=True)
    try:
        yield (partial := scratch / f"incomplete{path.suffix}")
        os.replace(partial, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists. Choose another name, or replace it with --overwrite.")


def write_text(path: Path, text: str) -> None:
    with finished(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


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
