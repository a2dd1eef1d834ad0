"""Writing results safely."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qiemamba.cache import digest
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
