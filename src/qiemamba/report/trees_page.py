"""The page that `trees --report` writes, for those who ordered the inventory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiemamba.checking.zones import Zones
from qiemamba.crowns.check import CheckedStand
from qiemamba.crowns.measures import Columns
from qiemamba.crowns.sizes import figure
from qiemamba.crowns.stands import Stand
from qiemamba.crowns.tally import Trees
from qiemamba.crowns.writing import zone_columns
from qiemamba.geo.crs import crs_name
from qiemamba.labels.classes import Classes
from qiemamba.labels.colours import default_colour
from qiemamba.report.charts import Chart, drawing, measured_against_predicted
from qiemamba.report.page import render, spreadsheet, without_folders
from qiemamba.report.stem_map import StemMap

PLAIN, UNNAMED = ("Tree", "#3f8f5b"), ("No class", "#9aa59f")
HEIGHT_STEP_M = 2


def trees_page(
    found: Trees,
    tops: Columns,
    crs: str | None,
    zones: Zones | None,
    title: str | None,
    author: str | None,
) -> str:
    charts = [_heights(tops["height_m"])]
    for size in found.sizes:
        title_of_chart = f"{size.column} of held-out trees"
        charts.append(measured_against_predicted(title_of_chart, size.measured, size.predicted))
    kinds = tops.get("kind", np.full(found.count, -1))
    places = np.c_[tops["top_x"], tops["top_y"]]
    return render(
        "trees.html",
        title=title or "Tree inventory",
        author=author,
        found=found,
        figure=figure,
        map=species_map(places, tops["crown_width_m"], kinds, found.classes, crs, zones),
        charts=charts,
        crs=crs and crs_name(crs),
        stands_csv=spreadsheet(_stand_rows(found)),
        species_csv=spreadsheet(
            species_rows([own for own in (found.whole, *found.zones) if own.hectares])
        ),
        notes=without_folders(found.notes),
    )


def species_map(
    tops: np.ndarray,
    widths_m: np.ndarray,
    kinds: np.ndarray,
    classes: Classes | None,
    crs: str | None,
    zones: Zones | None,
) -> StemMap:
    """`kinds` are positions among the `classes`, or -1."""
    keys = [*zip(classes.names, classes.colours, strict=True), UNNAMED] if classes else [PLAIN]
    legend = Classes.from_names(*zip(*keys, strict=True))
    return StemMap.of(tops, widths_m, kinds % len(legend), legend, crs, zones)


def _heights(heights: np.ndarray) -> Chart:
    with drawing(chart := Chart("The trees' heights")) as axes:
        edges = np.arange(0, heights.max() + 2 * HEIGHT_STEP_M, HEIGHT_STEP_M)
        axes.hist(heights, edges, color=default_colour(0), rwidth=0.9)
        axes.set(xlabel="Height, m", ylabel="Trees")
    return chart


def _stand_rows(found: Trees) -> list[list[Any]]:
    columns = zone_columns([*found.zones, found.whole])
    cells = ([None if value != value else value for value in own] for own in columns.values())
    return [list(columns), *map(list, zip(*cells, strict=True))]


def species_rows(stands: Sequence[Stand | CheckedStand]) -> list[list[Any]]:
    rows: list[list[Any]] = [["zone", "class", "mapped", "stems", "stems_low", "stems_high"]]
    for stand in stands:
        for row in stand.stems:
            counts = row["mapped"], row["estimate"], *(row["interval"] or (None, None))
            rows.append([stand.name, row["name"], *counts])
    return rows
