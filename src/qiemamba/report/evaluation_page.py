"""The page that `evaluate --report` writes, for those who did not make the map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.evaluation import Evaluation
from qiemamba.assessment.verdict import UNQUOTABLE, judge
from qiemamba.checking.map_reader import MapReader
from qiemamba.checking.zones import Zones
from qiemamba.geo.crs import crs_name
from qiemamba.labels.classes import Classes
from qiemamba.report.overview import Overview
from qiemamba.report.page import render, spreadsheet, without_folders
from qiemamba.report.pictures import class_picture
from qiemamba.report.tables import HEADINGS, Confusion, class_scores, side_by_side

ESTIMATES = {"users_accuracy": "right_where_mapped", "producers_accuracy": "found"}


def evaluation_page(
    result: Evaluation,
    reader: MapReader,
    classes: Classes,
    zones: Zones | None,
    notes: Sequence[str],
    title: str | None,
    author: str | None,
) -> str:
    """`classes` are the map's, and any that only the reference has."""
    overview, grid = Overview.of(reader), reader.rasters[0].grid
    on_map = [at for at, row in enumerate(result["area"]) if row["pixels"]]
    verdict, said = judge(result), result.verdict_lines()
    shown, kept = result.occurring()
    counts = np.array(shown["confusion_matrix"])
    amounts = counts
    if "estimates" in result:
        amounts = np.array(result["estimates"]["area_matrix"])[np.ix_(kept, kept)]
    return render(
        "evaluation.html",
        title=title or "Map report",
        author=author,
        files=[Path(raster.name).name for raster in reader.rasters] if reader.files else [],
        result=shown,
        classes=classes.only(kept),
        on_map=classes.only(on_map),
        picture=class_picture("Map", overview.kinds, reader.classes),
        overview=overview,
        outlines=overview.outlines(zones),
        pixel_m=grid.pixel_m,
        crs=crs_name(grid.crs) if grid.crs else None,
        class_rows=_class_table(shown),
        confusion=Confusion(counts, classes.only(kept), amounts) if counts.any() else None,
        areas_csv=spreadsheet(_area_rows(shown)),
        zones_csv=spreadsheet(_zone_rows(result)) if zones else None,
        verdict=verdict,
        said=said,
        remarks=result.remarks(),
        notes=without_folders(notes),
    )


def _class_table(result: Evaluation) -> list[list[str]]:
    if "estimates" in result:
        header, *rows = result.estimates_table()
        return [header[: -len(HEADINGS)] + HEADINGS, *rows]
    if result["pixels"]:
        return side_by_side(result.area_table(), class_scores(result))
    return result.area_table()


def _area_rows(result: Evaluation) -> list[list[Any]]:
    """Each class's mapped area in the whole map, with any estimates, and then in each zone."""
    header = ["zone", "class", "pixels", "hectares"]
    rows = [["Whole map", row["name"], row["pixels"], row["hectares"]] for row in result["area"]]
    if "estimates" in result:
        for key, name in ({"area": f"estimated_{result['estimates']['unit']}"} | ESTIMATES).items():
            header += [name, f"{name}_low", f"{name}_high"]
            for row, found in zip(rows, result["estimates"]["per_class"], strict=True):
                row += [found[key]["estimate"], *found["intervals"][key]]
    blanks = [None] * (len(header) - 4)
    for zone in result.get("zones", ()):
        parts = (row for row in zone["area"] if row["pixels"])
        rows += [
            [zone["name"], row["name"], row["pixels"], row["hectares"], *blanks] for row in parts
        ]
    return [header, *rows]


def _zone_rows(result: Evaluation) -> list[list[Any]]:
    facts = "hectares", "gap_hectares", "unmapped_hectares"
    checked, score = (
        ("points", "accuracy") if "estimates" in result else ("test_pixels", "agreement")
    )
    rows: list[list[Any]] = [["zone", *facts, checked, score, f"{score}_low", f"{score}_high"]]
    for zone in result["zones"]:
        scores = [zone["overall_accuracy"], *(zone["interval"] or (None, None))]
        if zone["claim"] in UNQUOTABLE:
            scores = [None] * len(scores)
        rows.append([zone["name"], *(zone[key] for key in facts), zone["support"], *scores])
    return rows
