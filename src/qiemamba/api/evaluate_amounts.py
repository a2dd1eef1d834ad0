"""`evaluate` for a map of fractions or of a number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qiemamba.api.evaluate_request import Request
from qiemamba.assessment.amount_evaluation import AmountEvaluation
from qiemamba.assessment.amount_verdict import FEWEST_PLOTS, judge_amounts
from qiemamba.assessment.evaluation import hectares
from qiemamba.assessment.intervals import mean_interval
from qiemamba.assessment.verdict import Claim
from qiemamba.checking.amount_comparison import Pairs, compare
from qiemamba.checking.amount_reader import AmountReader, Totals
from qiemamba.checking.zones import Zones
from qiemamba.guard import write_text
from qiemamba.progress import Watch


def evaluate_amounts(reader: AmountReader, asked: Request, watch: Watch) -> AmountEvaluation:
    zones = Zones.open(asked.zones, reader.rasters, asked.zone_field)
    pairs = compare(reader, asked.labels, asked.label_field)
    result = amount_evaluation(reader, pairs, zones, asked.probability_sample)
    if asked.page:
        from qiemamba.report.amount_evaluation_page import amount_evaluation_page

        about = watch.notes, asked.title, asked.author
        write_text(asked.page, amount_evaluation_page(result, reader, pairs, zones, *about))
    return result


def amount_evaluation(
    reader: AmountReader, pairs: Pairs, zones: Zones | None, random_sample: bool
) -> AmountEvaluation:
    whole, parts = reader.totals(zones)
    if random_sample:  # its plots were drawn one by one, however close they lie
        pairs = replace(pairs, blocks=np.arange(len(pairs.blocks)))
    result = AmountEvaluation.of(
        reader.target, pairs.names, pairs.measured, pairs.predicted, pairs.blocks
    )
    result.update(
        _ground(reader, whole),
        unit=reader.unit,
        trained_share=pairs.trained_share,
        random_sample=random_sample,
        made_by=reader.provenance.made_by,
    )
    verdict = judge_amounts(result)
    if verdict.claim is Claim.MAP:
        _add_estimates(result, pairs)
    if zones:
        result["zones"] = list(_zones(reader, zones, parts, pairs, verdict.quotable))
    result.record_verdict()
    return result


def _ground(reader: AmountReader, totals: Totals) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    for name, mean, total in zip(reader.classes.names, totals.means, totals.sums, strict=True):
        covered = (
            {"hectares": hectares(total, reader.placed)} if reader.target == "fractions" else {}
        )
        rows.append({"name": name, "mean": mean} | covered)
    return {"pixels": totals.pixels, "hectares": hectares(totals.area, reader.placed), "area": rows}


def _add_estimates(result: AmountEvaluation, pairs: Pairs) -> None:
    """The map's mean, less its bias at a simple random sample: the difference estimator."""
    limits = (0, 1) if result["target"] == "fractions" else (-np.inf, np.inf)
    for row in result["area"]:
        if row["name"] in pairs.names:
            at = pairs.names.index(row["name"])
            corrected = row["mean"] + pairs.measured[:, at] - pairs.predicted[:, at]
            bounds = mean_interval(corrected, pairs.blocks)
            row["estimate"] = float(np.clip(corrected.mean(), *limits))
            row["interval"] = bounds and np.clip(bounds, *limits).tolist()


def _zones(
    reader: AmountReader, zones: Zones, parts: list[Totals], pairs: Pairs, quotable: bool
) -> Iterator[dict[str, Any]]:
    errors = np.abs(pairs.predicted - pairs.measured).mean(axis=1)
    members = dict(zones.members(reader.rasters, *pairs.places.T)) if len(errors) else {}
    beyond = zones.areas_beyond(reader.rasters)
    for zone, (totals, outside) in enumerate(zip(parts, beyond, strict=True)):
        own = errors[members.get(zone, [])]
        yield {"name": zones.names[zone], **_ground(reader, totals)} | {
            "unmapped_hectares": hectares(totals.unmapped_area + outside, reader.placed),
            "plots": len(own),
            "mae": float(own.mean()) if quotable and len(own) >= FEWEST_PLOTS else None,
        }
