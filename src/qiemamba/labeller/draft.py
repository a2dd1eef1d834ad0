"""What the draft's forest makes of the labels so far: a draft map, its doubt, and where to go next.

This is the page's only use of torch, which the first view does not wait for.
"""

import math
import threading
from dataclasses import dataclass

import numpy as np
import sklearn.ensemble  # noqa: F401  (loaded with torch, or the first edit would wait for it)

from qiemamba.geo.grid import Window
from qiemamba.labeller.canvas import READ_SIDE, Canvas, paste, stepped
from qiemamba.labeller.imagery import COARSEST_STEP, ramp
from qiemamba.labeller.snapshot import Contents
from qiemamba.labels.pixels import Labels
from qiemamba.scene.mask import Mask
from qiemamba.scene.view import View
from qiemamba.training.active_learning.acquisition import suggestions
from qiemamba.training.active_learning.candidates import Candidates, standing
from qiemamba.training.active_learning.draft_forest import DraftForest
from qiemamba.training.active_learning.window_cache import WindowCache

MOST_PIXELS = 70_000  # that one redraw classifies
SMALLEST_PIECE = 64
DOUBT_COLOURS = ("#ffd16600", "#ffd16640", "#f3722cd0", "#d90470ff")
AT_A_TIME = 8  # suggestions, before the learner is asked again
SAME_GROUND_FOR = 6  # such rounds; a large scene is then sampled anew


@dataclass(frozen=True, eq=False)
class Draft:
    """RGBA pictures of every `step`-th pixel of a window."""

    window: Window
    step: int
    classes: np.ndarray
    doubt: np.ndarray


class Drafter:
    def __init__(self, view: View, canvas: Canvas, mask: Mask | None, min_height: float) -> None:
        self.blocks, self.canvas = WindowCache(view), canvas
        self.mask, self.min_height = mask, min_height
        self._lock = threading.Lock()
        self._fitted: tuple[Contents, DraftForest | None] | None = None
        self._offered: list[Labels] = []  # each round's places

    def _learner(self, contents: Contents) -> DraftForest | None:
        if self._fitted is None or self._fitted[0] is not contents:
            labels = contents.labels
            self._fitted = contents, DraftForest.fit(self.blocks, labels) if labels else None
        return self._fitted[1]

    def draw(self, contents: Contents, window: Window) -> Draft | None:
        """None with fewer than two classes, or for a window too large to read."""
        shown = window.overlap(self.canvas.window) or Window(0, 0, 0, 0)
        step = 2 ** math.ceil(math.log2(max(shown.rows * shown.cols / MOST_PIXELS, 1)) / 2)
        frame = stepped(shown, step)
        if step > COARSEST_STEP or not frame.rows * frame.cols:
            return None
        # The ground is read even while there is nothing to draw, so that the first draft is prompt.
        pieces = self.canvas.pieces(window, step, min(SMALLEST_PIECE * step, READ_SIDE))
        blocks = {piece: self.blocks.read(piece.tile, piece.window, step) for piece in pieces}
        with self._lock:
            learner = self._learner(contents)
        if not learner or not learner.can_doubt:
            return None
        means = np.zeros((frame.rows, frame.cols, *learner.means.shape[1:]), "float32")
        valid = np.zeros((frame.rows, frame.cols), bool)
        for piece, block in blocks.items():
            if block:
                own = learner.features.image([block], step)[0]
                wanted = standing(block, self.min_height)
                paste(means, frame, own, wanted, piece.place)
                paste(valid, frame, wanted, wanted, piece.place)
        targets, doubt = np.full(valid.shape, -1), np.zeros(valid.shape)
        if valid.any():
            targets[valid], doubt[valid] = learner.classify(means[valid])
        covered = Window(*(step * part for part in frame))
        return Draft(
            covered, step, contents.drawn.classes.paint(targets), ramp(doubt, DOUBT_COLOURS)
        )

    def suggest(self, contents: Contents) -> list[tuple[int, int]]:
        """Places on the canvas, best first. None is offered twice, so that any can be skipped."""
        seed = len(self._offered) // SAME_GROUND_FOR
        candidates = Candidates.draw(self.blocks, self.mask, self.min_height, seed)
        with self._lock:
            places = suggestions(
                self.blocks.view,
                candidates,
                AT_A_TIME,
                labels=contents.labels,
                learner=self._learner(contents),
                offered=self._offered,
            )
            self._offered.append(places)
        columns = places.tile.tolist(), places.row.tolist(), places.col.tolist()
        return list(map(self.canvas.place, *columns))
