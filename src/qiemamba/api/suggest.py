"""`suggest`: the places that are most worth labelling next."""

from dataclasses import dataclass

import numpy as np

from qiemamba.api.arguments import POINTS, check_seed, output_path, require_whole
from qiemamba.api.blank_points import BlankPoints, write_points
from qiemamba.api.collecting import Search
from qiemamba.call import one_call
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import AreaInput
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.geo.crs import convert
from qiemamba.geo.indexing import indices_by_key
from qiemamba.guard import claim
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels, refuse_unused_field
from qiemamba.progress import note
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.scene.joining import joined, moved_back, moved_onto
from qiemamba.scene.labelled import settled_by
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.settings import MinHeight, Shift
from qiemamba.training.active_learning.acquisition import MOST_SUGGESTIONS, suggestions
from qiemamba.training.active_learning.candidates import Candidates
from qiemamba.training.active_learning.draft_forest import DraftForest
from qiemamba.training.active_learning.window_cache import WindowCache
from qiemamba.wording import counted


@dataclass(frozen=True, eq=False, repr=False)
class Suggestions(BlankPoints):
    """What `suggest` returns: pixel centres as `x` and `y` in a `crs`, best first.

    Each also has its `tile`, and its `row` and `col` in that file.

    >>> len(qiemamba.suggest(scene, count=5).row)
    5
    """

    tile: np.ndarray
    row: np.ndarray
    col: np.ndarray
    classes: tuple[str, ...]  # those that were labelled so far

    def summary(self) -> str:
        aims = (
            "that cover the scene's kinds of ground",
            "unlike the one class that is labelled",
            f"where the {len(self.classes)} classes are in doubt, or that are unlike any label",
        )
        return f"Chose {counted(len(self), 'place')} {aims[min(len(self.classes), 2)]}."

    def _columns(self) -> dict[str, np.ndarray]:
        return self._numbered(SUGGESTED)

    def _data(self) -> dict[str, object]:
        pixels = {"tile": self.tile.tolist(), "row": self.row.tolist(), "col": self.col.tolist()}
        return super()._data() | pixels


@one_call(rereads=True)
def suggest(
    scene: SceneInput,
    labels: LabelInput | None = None,
    *,
    count: int,
    out: AnyPath | None = None,
    label_field: str | None = None,
    mask: AreaInput | None = None,
    min_height: MinHeight = "auto",
    heights: str = "auto",
    offset: Shift = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Suggestions:
    """Choose the pixels that are most worth labelling next.

    Fill in their `class` column, and give them as labels, alone or in a list with earlier ones.
    They are not random, so they cannot tell a map's accuracy: `sample` can.

    Parameters
    ----------
    labels
        Those that exist so far. Without any, the places cover the scene's kinds of ground.
    count
        How many to choose. Rounds of 20 to 50 make the most of each label.
    out
        A .gpkg or a .csv for the points. Without it, use the result's `to_geopandas()`.
    scene, label_field, mask, min_height, heights, offset, seed, overwrite
        See `help(qiemamba)`.

    Returns
    -------
    Suggestions

    Examples
    --------
    >>> qiemamba.suggest(scene, labels, count=20)
    Suggestions(Chose 20 places where the 8 classes are in doubt, or that are unlike any label.)
    """
    path, scene = output_path(out, *POINTS), Scene.of(scene)
    require_whole("count", count)
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise InputError(
            f"--count must be from 1 to {MOST_SUGGESTIONS:,}, not {count:,}. "
            "Rounds of 20 to 50 make the most of each label."
        )
    check_seed(seed)
    if labels is None:
        refuse_unused(options_given(label_field=label_field), "there are no --labels")
    else:
        scene = settled_by(scene, labels)
    search = Search.of(scene, mask, min_height, heights, offset)
    with claim([path] if path else [], overwrite):
        known = None if labels is None else read_labels(labels, scene.tiles, label_field)
        if known is not None:
            refuse_unused_field(label_field, known)
        chosen = _located(_choose(search, known, count, seed), known)
        if path:
            write_points(path, chosen, known.classes if known else None)
    return chosen


def _choose(search: Search, known: Labels | None, count: int, seed: int) -> Labels:
    view = joined(search.view)
    blocks, known = WindowCache(view), known and moved_onto(view, known)
    seed = int(np.random.SeedSequence([seed, len(known or ())]).generate_state(1)[0])
    candidates = Candidates.draw(blocks, search.mask, search.min_height, seed)
    learner = DraftForest.fit(blocks, known, seed) if known else None
    chosen = suggestions(view, candidates, count, labels=known, learner=learner, seed=seed)
    if not len(chosen):
        raise InputError(
            f"All the ground that was searched is labelled in {known} already. "
            "Allow more ground, or go on to `qiemamba train`."
        )
    if len(chosen) < count:
        note(f"Found only {counted(len(chosen), 'pixel')} without a label.")
    return moved_back(view, chosen)


def _located(pixels: Labels, known: Labels | None) -> Suggestions:
    crs = pixels.tiles[0].grid.crs
    places, stored = np.empty((2, len(pixels))), np.empty((2, len(pixels)), int)
    for members in indices_by_key(pixels.tile):
        tile = pixels.tiles[pixels.tile[members[0]]]
        x, y = tile.grid.xy(pixels.row[members] + 0.5, pixels.col[members] + 0.5)
        places[:, members] = convert(x, y, tile.grid.crs, crs)
        stored[:, members] = np.floor(tile.stored.pixels(x, y, tile.grid.crs))
    names = known.present().classes.names if known else ()
    return Suggestions(places[0], places[1], crs, pixels.tile, stored[0], stored[1], names)
