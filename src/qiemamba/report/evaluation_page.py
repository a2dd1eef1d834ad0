"""The page that `evaluate --report` writes, for those who did not make the map."""

from collections.abc import Sequence
from pathlib import Path

from qiemamba.assessment.evaluation import Evaluation
from qiemamba.assessment.verdict import judge
from qiemamba.checking.map_reader import MapReader
from qiemamba.checking.zones import Zones
from qiemamba.geo.crs import crs_name
from qiemamba.labels.classes import Classes
from qiemamba.report.overview import Overview
from qiemamba.report.page import csv_text, render
from qiemamba.report.pictures import class_picture, data_uri

MOST_CLASSES_IN_A_MATRIX = 40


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
    first = Path(reader.rasters[0].name)
    on_map = [at for at, row in enumerate(result["area"]) if row["pixels"]]
    verdict, said = judge(result), result.verdict_lines()
    result, kept = result.occurring()
    return render(
        "evaluation.html",
        title=title or _title(reader, first),
        author=author,
        result=result,
        classes=classes.only(kept),
        on_map=classes.only(on_map),
        picture=class_picture("Map", overview.kinds, reader.classes),
        overview=overview,
        outlines=overview.outlines(zones),
        pixel_m=grid.pixel_m,
        crs=crs_name(grid.crs) if grid.crs else None,
        matrix=result["pixels"] and len(kept) <= MOST_CLASSES_IN_A_MATRIX,
        download=data_uri(csv_text(_area_rows(result)).encode("utf-8-sig"), "text/csv"),
        verdict=verdict,
        said=said,
        remarks=result.remarks(),
        notes=notes,
    )


def _title(reader: MapReader, first: Path) -> str:
    if not reader.files:
        return "Class map"
    return first.stem if len(reader.rasters) == 1 else first.parent.name


def _area_rows(result: Evaluation) -> list[list[object]]:
    zones = [{"name": "Whole map", "area": result["area"]}, *result.get("zones", [])]
    rows = [
        [zone["name"], row["name"], row["pixels"], row["hectares"]]
        for zone in zones
        for row in zone["area"]
        if row["pixels"]
    ]
    return [["zone", "class", "pixels", "hectares"], *rows]
