"""The errors that users see. Each message names the file, the cause and the remedy."""

import importlib
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

ON_WINDOWS = os.name == "nt"


def without_secrets(text: str) -> str:
    """Text whose addresses have lost their passwords and queries, which is where tokens go."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?#]*)\?[^\s#]*", r"\1", text)


def for_shell(*words: str) -> str:
    """Words as they must be typed in this system's terminal. Windows' knows no single quotes."""
    if ON_WINDOWS:
        return " ".join(w if re.fullmatch(r"[\w.:/\\~-]+", w) else f'"{w}"' for w in words)
    return shlex.join(words)


class QiemambaError(Exception):
    """Base of every error that is meant for users. Its `message` gives the cause and the remedy.

    >>> issubclass(qiemamba.InputError, qiemamba.QiemambaError)
    True
    """

    def __init__(self, message: object = "") -> None:
        super().__init__(without_secrets(str(message)))


class InputError(QiemambaError):
    """A file, array or setting cannot be used as given.

    >>> qiemamba.sample(mapped, 100, seed=-1)
    Traceback (most recent call last):
    qiemamba.errors.InputError: The seed is -1. Give 0 or more.
    """


class OutputError(QiemambaError):
    """A result cannot be written where it was asked for.

    >>> qiemamba.sample(mapped, 100, "points.txt")
    Traceback (most recent call last):
    qiemamba.errors.OutputError: points.txt must end in .gpkg or .csv. Choose another name.
    """


class Cancelled(QiemambaError):
    """The caller stopped the call, with `Watch.cancel`.

    >>> issubclass(qiemamba.Cancelled, qiemamba.QiemambaError)
    True
    """


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into an InputError."""
    try:
        yield
    except QiemambaError:
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise InputError(
            f"{name} cannot be read as {kind}: {cause}. "
            "Check that it is the right file, and copy it again if it is damaged or cut short."
        ) from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise QiemambaError(
            f"This needs {module}, of the {extra} extra, which is not installed. "
            f"{_how_to_install(extra)}"
        ) from error


def _how_to_install(extra: str) -> str:
    """The extra's own packages are named, since the folder that qiemamba came from may be gone."""
    from importlib import metadata  # slow to import

    try:
        declared = [line.partition(";") for line in metadata.requires("qiemamba") or ()]
    except metadata.PackageNotFoundError:
        declared = []
    packages = [name.strip() for name, _, marker in declared if extra in re.findall(r"\w+", marker)]
    if not packages:
        return f'In the qiemamba source folder, run: pip install ".[{extra}]"'
    if find_spec("pip"):
        return f"Run: {for_shell(sys.executable, '-m', 'pip', 'install', *packages)}"
    return f"Run: {for_shell('uv', 'pip', 'install', '--python', sys.executable, *packages)}"
