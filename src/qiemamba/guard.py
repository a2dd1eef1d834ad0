"""The one guard that every output goes through.

    with claim([out], overwrite):  # before the work, so that a refusal is quick
        ...
        with finished(out) as partial:
            write(partial)

A call keeps one hidden scratch folder in each folder that it writes to. That holds its unfinished
files, the names that it has claimed, and a lock that the system drops if the process dies.
"""

import json
import os
import random
import shutil
import time
import unicodedata
import uuid
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from filelock import FileLock

from qiemamba.call import current_call
from qiemamba.errors import ON_WINDOWS, OutputError

SCRATCH_PREFIX = ".qiemamba-"
# GDAL and SQLite read these as part of the file beside them, so they are replaced with it.
SIDECARS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm")
PAUSE_S = 0.025  # two calls that ask at the same instant both step back for about so long
BRIEFLY_OPEN_S = 1  # on Windows, a virus scanner or an indexer holds a new file for a moment


@dataclass
class _Claimed:
    path: Path  # as it was given
    scratch: Path
    replaceable: Callable[[Path], bool]
    written: bool = False


_claims: ContextVar[tuple[dict[Path, _Claimed], ...]] = ContextVar("claims", default=())


def protect(inputs: Iterable[Path]) -> None:
    """Keep this call from replacing files that it reads, whether it claims them before or after."""
    call = current_call()
    new = [path for path in inputs if call and path not in call.inputs]
    if call and new:
        call.inputs.update(dict.fromkeys(new))
        claimed = (one.path for held in _claims.get() for one in held.values())
        refuse_clashes(list(dict.fromkeys(claimed)))


def protected() -> list[Path]:
    """The user's files that this call has read so far."""
    call = current_call()
    return list(call.inputs) if call else []


@contextmanager
def claim(
    paths: Iterable[Path],
    overwrite: bool = False,
    ours: Callable[[Path], bool] = lambda path: False,
    patience_s: float = 0.15,
) -> Iterator[None]:
    """Keep `paths` for this call, or raise OutputError.

    An output is refused if it is a protected input or another output, if another call is writing
    it, or if it exists without `overwrite`. Existing files for which `ours` is true need no
    `overwrite`. Another call is waited for up to `patience_s`. Claims nest. Folders are made as
    needed, and removed again if they stay empty.
    """
    paths = list(paths)
    refuse_clashes(paths)

    def replaceable(path: Path) -> bool:
        return overwrite or ours(path)

    paths_in = defaultdict(list)
    for path in paths:
        if _claimed(path) is None:
            paths_in[_located(path).parent].append(path)
    with ExitStack() as stack:
        held = {}
        for folder, own in sorted(paths_in.items()):
            names = [path.name for path in own]
            with writing(folder / names[0]):
                stack.enter_context(_folder(folder))
                scratch = stack.enter_context(_reserved(folder, names, patience_s))
            for path in own:
                claimed = _Claimed(path, scratch, replaceable)
                held[path.absolute()] = held[folder / path.name] = claimed
        for path in paths:
            _refuse_occupied(path, replaceable)
            if overwrite and ON_WINDOWS and os.path.isfile(path):
                _refuse_open(path)
        stack.callback(_claims.reset, _claims.set((*_claims.get(), held)))
        yield


@contextmanager
def finished(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the name `path` only if the block completes.

    A path that was not claimed is the program's own, such as a checkpoint, and is replaced.
    """
    with ExitStack() as stack:
        if _claimed(path) is None:
            stack.enter_context(claim([path], overwrite=True))
        partial = stack.enter_context(scratch_for(path)) / f"incomplete{path.suffix}"
        with writing(path):
            yield partial
        put(partial, path)


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """An empty folder for working files, on the same disk as the claimed `path`."""
    claimed = _claimed(path)
    assert claimed, f"{path} was not claimed"
    folder = claimed.scratch / uuid.uuid4().hex[:8]
    with writing(path):
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def put(complete: Path, path: Path) -> None:
    """Give a complete file the claimed name `path`, unless someone's file has appeared there."""
    claimed = _claimed(path)
    assert claimed, f"{path} was not claimed"
    if not claimed.written:
        _refuse_occupied(path, claimed.replaceable, "appeared while this call ran")
    with writing(path):
        move(complete, path)
        for sidecar in filter(os.path.lexists, _sidecars(path)):
            sidecar.unlink()
    claimed.written = True


def move(source: Path, target: Path) -> None:
    """`os.replace`, which on Windows fails while any program has either file open."""
    deadline = time.monotonic() + BRIEFLY_OPEN_S
    while ON_WINDOWS and time.monotonic() < deadline:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(PAUSE_S)
    os.replace(source, target)


def write_text(path: Path, text: str) -> None:
    with finished(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


@contextmanager
def writing(path: Path, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn a failure to write, from the system or from a format's library, into an OutputError."""
    failures: tuple[type[Exception], ...] = (OSError, *library_errors)
    try:
        yield
    except failures as error:
        raise OutputError(
            f"{path} could not be written: {error.__cause__ or error}. "
            "Check the folder's permissions and the free disk space, then run again."
        ) from error


def refuse_clashes(outputs: Collection[Path]) -> None:
    """Refuse an output that is an input or another output, by any spelling or link."""
    if not outputs:
        return
    inputs_are = {identity for path in protected() for identity in _identities(path)}
    folders = {folder for parent in {path.parent for path in outputs} for folder in _up(parent)}
    taken = inputs_are | {_folded(os.path.realpath(folder)) for folder in folders}
    for path in outputs:
        if path.parts[:1] == ("~",):
            raise OutputError(f"{path} would go in a folder named ~. Write the home folder out.")
        identities = _identities(path)
        if identities & taken and not os.path.isdir(path):
            raise OutputError(
                f"{path} would be both an output and an input or another output. "
                "Choose another output, or rename inputs that share a name."
            )
        taken |= identities


def _refuse_occupied(path: Path, replaceable: Callable[[Path], bool], how: str = "exists") -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise OutputError(f"{path} is a folder or a device, not a file. Choose another name.")
    for file in (path, *_sidecars(path)):
        if os.path.lexists(file) and not replaceable(file):
            raise OutputError(f"{file} {how}. Choose another name, or replace it with --overwrite.")


def _refuse_open(path: Path) -> None:
    """Find out before the work, by giving the file its own name, whether it can be replaced."""
    try:
        with suppress(FileNotFoundError):
            move(path, path)
    except PermissionError as error:
        raise OutputError(
            f"{path} cannot be replaced: it is open in a program such as QGIS or Excel, or it is "
            "protected. Close it there, or choose another name."
        ) from error


def _sidecars(path: Path) -> list[Path]:
    return [Path(f"{path}{suffix}") for suffix in SIDECARS]


def _up(folder: Path) -> list[Path]:
    return [folder, *folder.parents]


def _folded(name: str) -> str:
    """A file's name in a form that is equal for names that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _identities(path: Path) -> set[Hashable]:
    identities: set[Hashable] = {_folded(os.path.realpath(path))}
    with suppress(OSError):
        status = os.stat(path)
        if status.st_ino:  # some network drives number every file 0
            identities.add((status.st_dev, status.st_ino))
    return identities


def _located(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def _claimed(path: Path) -> _Claimed | None:
    """This call's claim on a path, found by the name that was given or by the file's real place."""
    claims = ChainMap(*_claims.get())
    return claims.get(path.absolute()) or claims.get(_located(path))


@contextmanager
def _folder(folder: Path) -> Iterator[None]:
    missing = list(takewhile(lambda step: not step.exists(), _up(folder)))
    nearest = _up(folder)[len(missing)]
    if not nearest.is_dir():
        raise OutputError(f"{nearest} is a file, but a folder is needed. Choose another name.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for made in missing:
                made.rmdir()


@contextmanager
def _reserved(folder: Path, names: list[str], patience_s: float) -> Iterator[Path]:
    """Reserve `names` in a folder against other calls, and yield a scratch folder."""
    # Announce `names`, then look for rivals: of two calls, the later always sees the earlier.
    for _ in range(1 + round(patience_s / PAUSE_S)):
        with _announced(folder, names) as scratch:
            theirs = _names_in_use(folder, but=scratch)
            contested = [name for name in names if _folded(name) in theirs]
            if not contested:
                yield scratch
                return
        time.sleep(random.SystemRandom().uniform(0, 2 * PAUSE_S))
    raise OutputError(
        f"{folder / contested[0]} is being written by another call. "
        "Wait for it to end, or choose another name."
    )


@contextmanager
def _announced(folder: Path, names: list[str]) -> Iterator[Path]:
    scratch = folder / f"{SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}"
    scratch.mkdir(parents=True)
    try:
        with FileLock(scratch / "lock", thread_local=False):
            (scratch / "names").write_text(json.dumps([_folded(name) for name in names]))
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _names_in_use(folder: Path, but: Path) -> set[str]:
    """What other calls are writing in `folder`. What killed ones left is cleared away."""
    names = set()
    for scratch in set(folder.glob(f"{SCRATCH_PREFIX}*")) - {but}:
        try:
            announced = json.loads((scratch / "names").read_text())
        except (OSError, ValueError):
            continue  # that call has ended, or has yet to announce itself and will see this one
        try:
            FileLock(scratch / "lock").acquire(timeout=0).lock.release()
        except OSError:  # the lock is held
            names.update(announced)
        else:
            shutil.rmtree(scratch, ignore_errors=True)
    return names
