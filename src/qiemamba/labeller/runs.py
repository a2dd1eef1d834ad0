"""The real `train` and `predict`, run beside the page, each time into a new folder."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.classifier.run_folder import model_file
from qiemamba.errors import Cancelled, InputError, QiemambaError
from qiemamba.geo.grid import Tile
from qiemamba.labeller.finished_run import FinishedRun
from qiemamba.labeller.snapshot import Contents
from qiemamba.labels.pixels import Labels
from qiemamba.progress import Watch, log

if TYPE_CHECKING:
    from qiemamba.mapping.maps import Map

# Trains and maps into a folder. Returns the map, and the lines of the verdict on it.
Work = Callable[[Labels, Path], tuple["Map", list[str]]]
FIT_STEP = "Training"  # starts once for each model: one for each fold, and the last on all labels


@dataclass
class Attempt:
    """A run that was started from the page, and how it is going."""

    folder: Path
    watch: Watch = field(default_factory=Watch)
    status: str = "running"  # or done, cancelled or failed
    step: str = "Starting"
    fits: int = 0
    ending: str = ""  # what the user should know, unless it is done

    def described(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("status", "step", "ending")}

    def follow(self, step: str, done: int, total: int | None) -> None:
        if step == FIT_STEP:
            self.fits += done == 0
            step = f"Training model {self.fits}"
        self.step = f"{step}: {done / total:.0%}" if total and total > 1 else step

    def end(self, status: str, why: str) -> None:
        if model_file(self.folder).exists():
            why += f" {self.folder} holds its model but no map; `qiemamba predict` can make one."
        elif self.folder.exists():
            why += f" {self.folder} holds no model and no map, and can be deleted."
        self.ending, self.status = why, status


class Runs:
    """The `latest` attempt, and the last run that `finished`, now or before the page was opened.

    `doubtful` is that run's list of labels, unless another has been set since it finished.
    """

    def __init__(self, folder: Path, tiles: Sequence[Tile], work: Work) -> None:
        self.folder, self.work = folder, work
        self.latest: Attempt | None = None
        earlier = (FinishedRun.found_in(self._run(number), tiles) for number in self._numbers())
        self.finished = next(filter(None, earlier), None)
        self.doubtful = self.finished.doubtful() if self.finished else None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def _run(self, number: int) -> Path:
        return self.folder / f"run-{number}"

    def _numbers(self) -> list[int]:
        """Of the runs in the folder, the latest first."""
        names = (re.fullmatch(r"run-(\d+)", path.name) for path in self.folder.glob("run-*"))
        return sorted((int(name[1]) for name in names if name), reverse=True)

    def start(self, contents: Contents) -> None:
        labels = contents.labels
        if labels is None or np.count_nonzero(labels.counts) < 2:
            raise InputError("Label some ground of at least two classes first.")
        with self._lock:
            if self.latest and self.latest.status == "running":
                raise InputError("A run is under way. Wait for it, or cancel it.")
            self.latest = Attempt(self._run(max(self._numbers(), default=0) + 1))
            self._thread = threading.Thread(target=self._do, args=(self.latest, labels, contents))
            self._thread.start()

    def _do(self, attempt: Attempt, labels: Labels, contents: Contents) -> None:
        attempt.watch.on_progress = attempt.follow
        try:
            with attempt.watch:
                mapped, verdict = self.work(labels, attempt.folder)
            finished = FinishedRun.saved(attempt.folder, contents, mapped, verdict)
            self.doubtful, self.finished = finished.doubtful(), finished
            attempt.status = "done"
        except Cancelled:
            attempt.end("cancelled", "The run was cancelled, and made no map.")
        except Exception as error:
            if not isinstance(error, QiemambaError):
                log.exception("The run failed.")
            attempt.end("failed", str(error))

    def cancel(self) -> None:
        if self.latest:
            self.latest.watch.cancel()

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()
