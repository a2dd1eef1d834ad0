"""Running a command in its own process. `qiemamba.qgis_plugin.hosted` is the other end."""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, Queue

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from .installation import PLACES, PYTHON, VERSION

# How the names start of the variables that lead to QGIS's own Python and libraries, or tune them.
OF_QGIS = re.compile("PYTHON|__PYVENV|MPLBACKEND|(GDAL|OGR|CPL|VSI|PROJ|GEOTIFF|HDF5|QT|LD|DYLD)_")
PADDING = re.compile("^ | (?= )")  # which the log would drop from a table
RECORD_SEPARATOR = "\x1e"
PATIENCE_S = 30  # for a cancelled command to tidy up. Then it is killed.
POLL_S = 0.2


def run(
    arguments: list[str], feedback: QgsProcessingFeedback, meanwhile: Callable[[], None]
) -> str:
    """Run a command until it ends or is cancelled, and return what it printed."""
    log = Log(feedback)
    lines: Queue = Queue()
    with _started() as process:
        assert process.stdin
        readers = [
            threading.Thread(target=_forward, args=(stream, handle, lines), daemon=True)
            for stream, handle in ((process.stdout, log.result), (process.stderr, log.message))
        ]
        for reader in readers:
            reader.start()
        with suppress(OSError):  # it has ended already, and its messages say why
            print(json.dumps({"version": VERSION, "arguments": arguments}), file=process.stdin)
        cancelled_at = None
        while any(reader.is_alive() for reader in readers) or not lines.empty():
            with suppress(Empty):
                handle, line = lines.get(timeout=POLL_S)
                handle(line)
            meanwhile()
            if cancelled_at is None and feedback.isCanceled():
                cancelled_at = time.monotonic()
                process.stdin.close()
            if cancelled_at is not None and time.monotonic() > cancelled_at + PATIENCE_S:
                process.kill()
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


def _forward(stream: Iterable[str], handle: Callable[[str], None], lines: Queue) -> None:
    for line in stream:
        lines.put((handle, line.rstrip("\n")))


class Log:
    """Shows a command's lines in QGIS, and keeps its results and its error."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        self.printed: list[str] = []
        self.error: list[str] = []
        self.step = ""

    def result(self, line: str) -> None:
        self.printed.append(line)
        self.feedback.pushConsoleInfo(PADDING.sub("\N{NO-BREAK SPACE}", line.rstrip()))

    def message(self, line: str) -> None:
        if line.startswith(RECORD_SEPARATOR):
            self._progress(*json.loads(line[1:]))
        elif self.error or line.startswith("Error: "):
            self.error.append(line.removeprefix("Error: "))
        else:
            self.feedback.pushWarning(line)

    def _progress(self, step: str, done: int, total: int | None) -> None:
        if done == 0 and step != self.step:
            self.step = step
            self.feedback.setProgressText(step)
        if total and step == self.step:
            self.feedback.setProgress(100 * done / total)
