"""The page that `evaluate --report` writes of a map of fractions or of a number."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.assessment.amount_evaluation import AmountEvaluation
from qiemamba.checking.amount_comparison import Pairs
from qiemamba.checking.amount_reader import AmountReader
from qiemamba.checking.map_reader import NODATA, MapReader
from qiemamba.checking.zones import Zones
from qiemamba.geo.crs import crs_name
from qiemamba.geo.grid import Window
from qiemamba.labels.measured_rasters import sampled_values
from qiemamba.report.amount_sections import ScoreSection
from qiemamba.report.overview import Overview
from qiemamba.report.page import render, spreadsheet, without_folders
from qiemamba.report.pictures import Picture, ramp_picture

MOST_MAPS, LEVELS = 6, 255
ERRORS = ("mae", "rmse", "r2", "bias")


class _Levels(MapReader):
    """One band as a class map, whose classes are the levels between the ends of a colour ramp."""

    def __init__(self, reader: AmountReader, band: int, span: tuple[float, float]) -> None:
        self.rasters = [replace(one, selection=(one.bands[band],)) for one in reader.rasters]
        self.span = np.multiply(span, reader.whole)

    def _own(self, tile: int, window: Window) -> np.ndarray:
        stored, valid = self.rasters[tile].pixels(window)
        levels = np.interp(self.rasters[tile].true_values(stored)[0], self.span, [0, LEVELS])
        return np.where(valid, levels.round(), NODATA).astype("int16")


def amount_evaluation_page(
    result: AmountEvaluation,
    reader: AmountReader,
    pairs: Pairs,
    zones: Zones | None,
    notes: Sequence[str],
    title: str | None,
    author: str | None,
) -> str:
    overview, pictures = amount_pictures(reader, [row["mean"] for row in result["area"]])
    grid = reader.rasters[0].grid
    return render(
        "amount_evaluation.html",
        title=title or "Map report",
        author=author,
        files=[Path(raster.name).name for raster in reader.rasters] if reader.layer.files else [],
        result=result,
        section=ScoreSection.of(result, pairs.measured, pairs.predicted),
        said=result.verdict_lines(),
        pictures=pictures,
        overview=overview,
        outlines=overview.outlines(zones),
        pixel_m=grid.pixel_m,
        crs=crs_name(grid.crs) if grid.crs else None,
        means_csv=spreadsheet(_mean_rows(result)),
        errors_csv=spreadsheet(_error_rows(result)) if result["plots"] else None,
        zones_csv=spreadsheet(_zone_rows(result)) if zones else None,
        notes=without_folders(notes),
    )


def amount_pictures(reader: AmountReader, means: Sequence[float]) -> tuple[Overview, list[Picture]]:
    """The number, or the largest classes' shares, each over the whole map."""
    span, form = (0.0, 1.0), "{:.0%}"
    if reader.target == "number":
        low, high = np.percentile(sampled_values(reader.rasters), [1, 99]).tolist()
        unit = (reader.unit or "").replace("{", "{{").replace("}", "}}")
        span, form = (low, max(high, low + 1e-9)), f"{{:.4g}} {unit}".strip()
    pictures = []
    for band in np.argsort(np.negative(means), kind="stable")[:MOST_MAPS].tolist():
        overview = Overview.of(_Levels(reader, band, span))
        values = np.interp(overview.kinds, [0, LEVELS], span)
        values[overview.kinds < 0] = np.nan
        pictures.append(ramp_picture(reader.classes.names[band], values, "viridis", span, form, ""))
    return overview, pictures


def _mean_rows(result: AmountEvaluation) -> list[list[Any]]:
    """Each band's mean in the whole map, with any estimate, and then in each zone."""
    is_share = result["target"] == "fractions"
    header = ["zone", "class", "cover", "hectares"] if is_share else ["zone", "quantity", "mean"]
    keys = ["name", "mean", "hectares"][: len(header) - 1]
    is_estimated = any("estimate" in row for row in result["area"])
    rows: list[list[Any]] = [header + ["estimate", "estimate_low", "estimate_high"] * is_estimated]
    for zone in ({"name": "Whole map", "area": result["area"]}, *result.get("zones", ())):
        for row in zone["area"]:
            estimate = [row.get("estimate"), *(row.get("interval") or (None, None))]
            rows.append([zone["name"], *map(row.get, keys), *estimate * is_estimated])
    return rows


def _error_rows(result: AmountEvaluation) -> list[list[Any]]:
    rows: list[list[Any]] = [["name", "measured_mean", *ERRORS, "mae_of_mean", "rmse_of_mean"]]
    for row in result["per_class"]:
        blind = map(row["baseline"].get, ERRORS[:2])
        rows.append([row["name"], row["measured_mean"], *map(row.get, ERRORS), *blind])
    return rows


def _zone_rows(result: AmountEvaluation) -> list[list[Any]]:
    facts = "hectares", "unmapped_hectares", "plots", "mae"
    rows = [[zone["name"], *map(zone.get, facts)] for zone in result["zones"]]
    return [["zone", *facts], *rows]
