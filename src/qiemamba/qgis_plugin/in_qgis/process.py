"""Running a command in its own process. `qiemamba.qgis_plugin.hosted` is the other end."""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from .installation import PLACES, PYTHON, VERSION

# How the names start of the variables that lead to QGIS's own Python and libraries, or tune them.
OF_QGIS = re.compile("PYTHON|__PYVENV|MPLBACKEND|(GDAL|OGR|CPL|VSI|PROJ|GEOTIFF|HDF5|QT|LD|DYLD)_")
PADDING = re.compile("^ | (?= )")  # which the log would drop from a table
RECORD_SEPARATOR = "\x1e"
PATIENCE_S = 30  # for a cancelled command to tidy up. Then it is killed.
LAST_LINES_S = 2  # its streams may never end, if a browser that it opened has inherited them
POLL_S = 0.1


def run(
    arguments: list[str], feedback: QgsProcessingFeedback, meanwhile: Callable[[], None]
) -> str:
    """Run a command until it ends or is cancelled, and return what it printed."""
    process, log = _started(), Log(feedback)
    assert process.stdin and process.stdout and process.stderr
    readers = [_reader(process.stdout, log.result), _reader(process.stderr, log.message)]
    # Closing its input cancels the command. Writing to it fails if the command has just ended.
    with suppress(OSError), process.stdin:
        print(json.dumps({"version": VERSION, "arguments": arguments}), file=process.stdin)
        while not feedback.isCanceled() and not _has_ended(process, POLL_S):
            print(file=process.stdin)  # so that its wait for input is never long
            log.show()
            meanwhile()
    if not _has_ended(process, PATIENCE_S):
        process.kill()
        process.wait()
    for reader in readers:
        reader.join(LAST_LINES_S)
    log.show()
    if process.returncode and not feedback.isCanceled():
        stopped = f"qiemamba stopped with the status {process.returncode}. The log may say why."
        raise QgsProcessingException("\n".join(log.error) or stopped)
    return "\n".join(log.printed)


def _started() -> subprocess.Popen:
    inherited = {name: value for name, value in os.environ.items() if not OF_QGIS.match(name)}
    try:
        return subprocess.Popen(
            [PYTHON, "-P", "-u", "-m", "qiemamba.qgis_plugin.hosted"],
            env={**inherited, **PLACES, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=1,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(
            f"{PYTHON} cannot be started: {error.strerror}. If qiemamba has moved, run "
            "`qiemamba qgis --out plugin.zip` and install that plugin in place of this one."
        ) from None


def _has_ended(process: subprocess.Popen, within_s: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(within_s)
    return process.returncode is not None


def _reader(stream: IO[str], keep: Callable[[str], None]) -> threading.Thread:
    def read() -> None:
        with stream:
            for line in stream:
                keep(line.rstrip("\n"))

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread


class Log:
    """Takes a command's lines from any thread, and shows them from the algorithm's own."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        self.printed: list[str] = []
        self.error: list[str] = []
        self._step = ""
        self._waiting: deque[tuple[Callable[[str], None], str]] = deque()

    def result(self, line: str) -> None:
        self._waiting.append((self._show_result, line))

    def message(self, line: str) -> None:
        self._waiting.append((self._show_message, line))

    def show(self) -> None:
        while self._waiting:
            show, line = self._waiting.popleft()
            show(line)

    def _show_result(self, line: str) -> None:
        self.printed.append(line)
        self.feedback.pushConsoleInfo(PADDING.sub("\N{NO-BREAK SPACE}", line.rstrip()))

    def _show_message(self, line: str) -> None:
        text, _, progress = line.partition(RECORD_SEPARATOR)
        if progress:
            self._progress(*json.loads(progress))
        if self.error or text.startswith("Error: "):
            self.error.append(text.removeprefix("Error: "))
        elif text:
            self.feedback.pushWarning(text)

    def _progress(self, step: str, done: int, total: int | None) -> None:
        if done == 0 and step != self._step:
            self._step = step
            self.feedback.setProgressText(step)
        if total and step == self._step:
            self.feedback.setProgress(100 * done / total)
