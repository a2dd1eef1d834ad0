"""Finding a run's doubtful labels among the features that the file holds now."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from qiemamba.assessment.doubt import WORTH_CHECKING
from qiemamba.classifier.doubtful import DOUBT, LIKELY, DoubtfulLabels
from qiemamba.formats.vectors.features import CORRECTED, DOUBTED
from qiemamba.geo.shapes import in_crs
from qiemamba.labeller.snapshot import Contents
from qiemamba.labels.class_column import CLASS

SAME_PLACE = 0.01  # pixels


class Doubted(NamedTuple):
    """A feature that is worth checking. Its classes are named as the page names them."""

    labelled: str  # when the run was trained
    likely: str
    checked: bool  # it has been kept or corrected


def worth_checking(listed: DoubtfulLabels, contents: Contents) -> dict[int, Doubted]:
    """By key, the likeliest to be wrong first.

    A feature is left out if it has since been moved, or given another class in some other way.
    """
    rows, features = matches(listed, contents)
    classes, likely, doubt = (listed.fields[name][rows] for name in (CLASS, LIKELY, DOUBT))
    names, outcomes = contents.names[features], contents.features.column(DOUBTED)[features]
    untouched = outcomes != CORRECTED
    today = _renamings(classes[untouched], names[untouched])
    found = {}
    for at in np.flatnonzero(doubt >= WORTH_CHECKING):
        labelled, other = (today.get(name, name) for name in (classes[at], likely[at]))
        if labelled != other and (outcomes[at] or names[at] == labelled):
            found[contents.keys[features[at]]] = Doubted(labelled, other, bool(outcomes[at]))
    return found


def matches(listed: DoubtfulLabels, contents: Contents) -> tuple[np.ndarray, np.ndarray]:
    """The listed labels that the file has, and their features. They are known by their bounds."""
    grid = contents.tiles[0].grid
    reach = SAME_PLACE * abs(grid.transform.determinant) ** 0.5
    bounds = shapely.bounds(contents.features.geometries).reshape(-1, 4)
    shaped = np.flatnonzero(np.isfinite(bounds).all(axis=1))
    wanted = shapely.bounds(in_crs(listed.geometries, listed.crs, grid.crs))
    distances, nearest = KDTree(bounds[shaped]).query(np.nan_to_num(wanted))
    rows = np.flatnonzero(distances <= reach)
    return rows, shaped[nearest[rows]]


def _renamings(before: np.ndarray, now: np.ndarray) -> dict[str, str]:
    """What most of each class's features are called now, as after renaming or merging classes."""
    pairs = Counter(pair for pair in zip(before, now, strict=True) if pair[1] is not None)
    return dict(pair for pair, _ in reversed(pairs.most_common()))
