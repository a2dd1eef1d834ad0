"""The real `train` and `predict`, run beside the page, each time into a new folder."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.errors import Cancelled, InputError, QiemambaError
from qiemamba.labeller.canvas import Canvas, paste, stepped
from qiemamba.labeller.imagery import blank_tile, png
from qiemamba.labels.pixels import Labels
from qiemamba.progress import Watch, log

if TYPE_CHECKING:
    from qiemamba.mapping.maps import Map


@dataclass(frozen=True)
class Result:
    report: Path
    map_path: Path
    map: "Map"
    remarks: list[str]  # the score first


Work = Callable[[Labels, Path], Result]  # trains and maps into a folder


@dataclass
class Run:
    folder: Path
    watch: Watch = field(default_factory=Watch)
    status: str = "running"  # or done, cancelled or failed
    step: str = "Starting"
    share: float | None = None
    error: str = ""
    result: Result | None = None

    def described(self) -> dict[str, Any]:
        told = {name: getattr(self, name) for name in ("status", "step", "share", "error")}
        told["folder"] = str(self.folder)
        if self.result:
            told |= {"map": str(self.result.map_path), "remarks": self.result.remarks}
        return told

    def do(self, work: Work, labels: Labels) -> None:
        self.watch.on_progress = self._progress
        try:
            with self.watch:
                self.result = work(labels, self.folder)
            self.status = "done"
        except Cancelled:
            self.status = "cancelled"
        except Exception as error:
            if not isinstance(error, QiemambaError):
                log.exception("The run failed.")
            self.error, self.status = str(error), "failed"

    def _progress(self, step: str, done: int, total: int | None) -> None:
        self.step, self.share = step, done / total if total else None


class Runs:
    def __init__(self, folder: Path, work: Work) -> None:
        self.folder, self.work = folder, work
        self.latest: Run | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def result(self) -> Result | None:
        return self.latest.result if self.latest else None

    def start(self, labels: Labels | None) -> None:
        if labels is None or np.count_nonzero(labels.counts) < 2:
            raise InputError("Label some ground of at least two classes first.")
        with self._lock:
            if self.latest and self.latest.status == "running":
                raise InputError("A run is under way. Wait for it, or cancel it.")
            names = (self.folder / f"run-{number}" for number in itertools.count(1))
            self.latest = Run(next(name for name in names if not name.exists()))
            self._thread = threading.Thread(target=self.latest.do, args=(self.work, labels))
            self._thread.start()

    def cancel(self) -> None:
        if self.latest:
            self.latest.watch.cancel()

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()


def map_tile(mapped: "Map", canvas: Canvas, step: int, row: int, col: int) -> bytes:
    """A PNG of a finished map, laid out as the imagery's are."""
    from qiemamba.mapping.class_codes import read_codes

    window, image = blank_tile(step, row, col)
    for piece in canvas.pieces(window, step, window.rows):
        codes, valid = read_codes(mapped.rasters["map"][piece.tile], piece.window)
        colours = mapped.classes.paint(mapped.classes.positions(codes[::step, ::step]))
        paste(image, stepped(window, step), colours, valid[::step, ::step], piece.place)
    return png(image)
