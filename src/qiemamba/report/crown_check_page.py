"""The page that `evaluate --report` writes for a layer of crowns."""

from pathlib import Path

import numpy as np

from qiemamba.checking.zones import Zones
from qiemamba.crowns.check import CrownCheck
from qiemamba.crowns.crown_layer import CrownLayer
from qiemamba.crowns.detection import Fate, Matches
from qiemamba.labels.classes import Classes
from qiemamba.report.page import render, spreadsheet, without_folders
from qiemamba.report.stem_map import StemMap
from qiemamba.report.tables import Confusion
from qiemamba.report.trees_page import species_map, species_rows

FATES = Classes.from_names(["Found", "Missed", "Extra"], ["#3f8f5b", "#cc3311", "#e69f00"])
MISSED_WIDTH_M = 2


def crown_check_page(
    check: CrownCheck,
    layer: CrownLayer,
    matches: Matches | None,
    zones: Zones | None,
    title: str | None,
    author: str | None,
) -> str:
    crs, matrix = layer.features.crs, check.confusion_matrix
    if matches:
        shown = np.flatnonzero(matches.fate <= Fate.EXTRA)
        shown = shown[np.argsort(matches.fate[shown] == Fate.MISSED, kind="stable")]
        widths = np.append(layer.widths_m, [MISSED_WIDTH_M])[matches.crown[shown]]
        picture = StemMap.of(matches.place[shown], widths, matches.fate[shown], FATES, crs, zones)
    else:
        tops = layer.outlines.tops
        picture = species_map(tops, layer.widths_m, layer.kinds, layer.classes, crs, zones)
    confusion = None
    if matrix is not None and check.classes:
        kept = np.flatnonzero(matrix.any(axis=0) | matrix.any(axis=1))
        amounts = matrix if check.estimated_matrix is None else check.estimated_matrix
        cells = np.ix_(kept, kept)
        confusion = Confusion(matrix[cells], check.classes.only(kept.tolist()), amounts[cells])
    return render(
        "crown_check.html",
        title=title or "Check of a tree inventory",
        author=author,
        check=check,
        file=Path(layer.features.name).name,
        map=picture,
        confusion=confusion,
        species_csv=spreadsheet(species_rows([check.whole, *check.zones])),
        notes=without_folders(check.notes),
    )
