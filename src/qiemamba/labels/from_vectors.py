"""Labels from polygons and points."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels, class_counts, linked
from qiemamba.limits import check_limit
from qiemamba.progress import note

IDENTIFIERS = {"id", "fid", "objectid", "ogc_fid", "gid"}
MISSING = {"", "nan", "NaN", "NA", "N/A", "#N/A", "NULL", "None"}


def feature_classes(features: Features, field: str | None) -> tuple[Classes, np.ndarray]:
    """The classes, and each feature's position among them, or -1."""
    field = field or _only_candidate(features)
    values = _cleaned(features.field(field))
    if any(isinstance(value, str) for value in values):
        values = [None if value is None else str(value) for value in values]
    distinct: list[Any] = sorted(set(values) - {None})
    if not distinct or any(isinstance(value, float) for value in distinct):
        raise InputError(
            f"The column {field} of {features.name} holds "
            f"{'fractions' if distinct else 'nothing'}. "
            "Choose a column of names or whole numbers with --label-field."
        )
    if isinstance(distinct[0], int):
        distinct = [code for code in distinct if code >= 0]
    check_limit(features.name, "classes", len(distinct), "Choose another --label-field.")
    textual = any(isinstance(value, str) for value in distinct)
    positions = {value: index for index, value in enumerate(distinct)}
    targets = np.array([positions.get(value, -1) for value in values])
    if unlabelled := np.sum(targets < 0):
        note(f"Skipped {unlabelled} features that have no class.")
    return Classes.from_names(distinct) if textual else Classes.from_codes(distinct), targets


def vector_labels(
    features: Features, tiles: Sequence[Tile], field: str | None, group_field: str | None
) -> Labels:
    classes, targets = feature_classes(features, field)
    claims = [
        np.stack(np.broadcast_arrays(index, rows, cols, feature))
        for index, tile in enumerate(tiles)
        for feature, rows, cols in features.cover(tile.grid)
        if targets[feature] >= 0
    ]
    if not claims:
        raise features.off_scene(tiles[0])
    tile, row, col, feature = np.concatenate(claims, axis=1)
    drawn = shapely.get_num_coordinates(features.geometries) > 0
    if len(astray := np.setdiff1d(np.flatnonzero(drawn & (targets >= 0)), feature)):
        note(f"Dropped features off the scene ({class_counts(classes, targets[astray])}).")
    _, first, pixel = np.unique((tile << 42) + (row << 21) + col, True, True)
    owner = feature[first][pixel]
    agrees = targets[feature] == targets[owner]
    kept = first[np.bincount(pixel, ~agrees) == 0]
    if len(kept) < len(first):
        note(f"Left {len(first) - len(kept)} pixels unlabelled that two classes claim.")
    pairs = np.stack([feature[agrees], owner[agrees]])  # overlapping twins are one group
    if group_field:
        leaders: dict[Any, int] = {}
        keys = enumerate(_cleaned(features.field(group_field)))
        shared = [(i, leaders.setdefault(key, i)) for i, key in keys if key is not None]
        pairs = np.concatenate([pairs, np.array(shared, int).reshape(-1, 2).T], axis=1)
    tile, row, col, feature = (column[kept].astype("int32") for column in (tile, row, col, feature))
    groups = linked(len(targets), *pairs)
    points = shapely.get_num_coordinates(features.geometries) == 1
    columns = tile, row, col, targets[feature], feature
    return Labels(features.name, classes, tiles, *columns, groups, points, bool(group_field))


def _cleaned(values: np.ndarray) -> list[Any]:
    """Each value as None, a whole number, a fraction or trimmed text."""
    cleaned: list[Any] = []
    for value in values:
        text = unicodedata.normalize("NFC", re.sub(r"[\s\x00-\x1f]+", " ", str(value)).strip())
        if re.fullmatch(r"-?\d+([.,]0*)?", text):
            cleaned.append(int(re.split("[.,]", text)[0]))
        elif text in MISSING:
            cleaned.append(None)
        else:
            cleaned.append(float(value) if isinstance(value, float | np.floating) else text)
    return cleaned


def _only_candidate(features: Features) -> str:
    columns = {name: _cleaned(values) for name, values in features.fields.items()}
    names = [
        name
        for name, values in columns.items()
        if len(set(values) - {None}) > 1
        and name.lower() not in IDENTIFIERS
        and not any(isinstance(value, float) for value in values)
    ]
    names = [name for name in names if len(set(columns[name])) < len(columns[name])] or names
    if len(names or columns) != 1:
        raise InputError(
            f"{features.name} has no single column that could be the class. Choose one with "
            f"--label-field: {', '.join(names or columns) or 'it has no columns'}."
        )
    (name,) = names or columns
    note(f"Took the column {name} as the class.")
    return name
