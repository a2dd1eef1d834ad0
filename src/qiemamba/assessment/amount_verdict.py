"""What the score of a map of fractions or of a number may claim, in the terms of `verdict`."""

import math

from qiemamba.assessment.verdict import LITTLE_LEAKAGE, UNQUOTABLE, Claim, Scores, Verdict
from qiemamba.wording import counted, listed

FEWEST_PLOTS = 10
SAME_ERRORS = 0.95  # a map with this share of the mean's RMSE is no better than it
NOTABLE_BIAS = 0.05  # of a pixel, for a class's share
MEASURE_SOME = "To learn how good the map is, measure some plots and use `qiemamba evaluate`."


def judge_amounts(scores: Scores) -> Verdict:
    """Decide what `AmountScores` may claim, and word it. These keys say what was tested:

    - `synthetic`: true if it was mixtures that the program made, and no real ground.
    - `leakage`: as `intervals.leakage` gives it, for ground that a run held out.
    - `random_sample`: true if the plots are a simple random sample of the map.
    - `trained_share`: the share of the scored ground that the map's model learned from.
    - `unscored`: why there is no score, where there are no `plots`.

    With none of them, the claim is for the measurements as given. `unit` names a number's.
    """
    claim = _claim(scores)
    if claim is Claim.NOTHING:
        said = filter(None, [scores.get("unscored"), MEASURE_SOME])
        return Verdict(claim, "No score.", "This map has no score.", tuple(said))
    figures = _figures(scores)
    if claim not in UNQUOTABLE:
        caveats = [*_limits(claim, scores), *_interval(scores), *_classes(scores)]
        return Verdict(claim, figures, _headline(claim, scores), tuple(caveats))
    reason = f"The test had only {counted(scores['plots'], 'place')}"
    if scores.get("synthetic"):
        reason = "Only synthetic mixtures were tested"
    elif claim is Claim.TRAINING_LABELS:
        reason = "The measurements that were tested also trained this map"
    return Verdict(
        claim,
        f"{reason}, so this is not the map's accuracy: {figures}",
        f"{reason}, so the map's accuracy is not known.",
        (f"There, {_error(scores)}. Expect larger errors in the map.", MEASURE_SOME),
    )


def amount_text(scores: Scores, amount: float, signed: bool = False) -> str:
    """An error or a value without its unit: a share as percent, and a number to three digits."""
    decimals = 1
    if scores["target"] == "fractions":
        amount *= 100
    else:
        size = scores.get("mae") or abs(amount) or 1
        decimals = min(max(2 - math.floor(math.log10(size)), 0), 8)
    return f"{round(amount, decimals) + 0:{'+' * signed},.{decimals}f}"


def error_text(scores: Scores, error: float) -> str:
    """Such as "11.2 percentage points", or "2.41 m"."""
    unit = "percentage points" if scores["target"] == "fractions" else scores.get("unit")
    return " ".join(filter(None, [amount_text(scores, error), unit]))


def _claim(scores: Scores) -> Claim:
    if not scores.get("plots"):
        return Claim.NOTHING
    if (scores.get("trained_share") or 0) >= LITTLE_LEAKAGE:
        return Claim.TRAINING_LABELS
    if scores["plots"] < FEWEST_PLOTS or scores.get("synthetic"):
        return Claim.TOO_LITTLE
    if scores.get("random_sample"):
        return Claim.MAP
    if not scores.get("leakage"):
        return Claim.LABELS
    near = scores["leakage"]["window"] >= LITTLE_LEAKAGE
    return Claim.NEAR_TRAINING if near else Claim.UNSEEN_GROUND


def _error(scores: Scores) -> str:
    what = "a class's share" if scores["target"] == "fractions" else scores["per_class"][0]["name"]
    return f"{what} is off by {error_text(scores, scores['mae'])} on average"


def _headline(claim: Claim, scores: Scores) -> str:
    where = {
        Claim.MAP: "Across the map",
        Claim.UNSEEN_GROUND: "On measured ground that the model had not seen",
        Claim.NEAR_TRAINING: "Beside the ground that the model learned from",
        Claim.LABELS: "Where it was measured",
    }[claim]
    baseline = amount_text(scores, scores["baseline"]["mae"])
    if _matches_baseline(scores):
        return f"{where}, {_error(scores)}; always giving the mean does as well ({baseline})."
    return f"{where}, {_error(scores)}, against {baseline} for always giving the mean."


def _matches_baseline(score: Scores) -> bool:
    return score["rmse"] > SAME_ERRORS * score["baseline"]["rmse"]


def _limits(claim: Claim, scores: Scores) -> list[str]:
    if claim is Claim.LABELS:
        return [f"That is for these {scores['plots']:,} places, and not for the whole map."]
    if claim is Claim.NEAR_TRAINING:
        return ["Neighbouring ground is alike, so expect larger errors on new ground."]
    return []


def _interval(scores: Scores) -> list[str]:
    if not scores["interval"]:
        return ["The places lie too close together for an interval, so the error is uncertain."]
    low, high = (amount_text(scores, end) for end in scores["interval"])
    return [f"The 95% interval of that error is {low} to {high}."]


def _classes(scores: Scores) -> list[str]:
    """What the overall error hides."""
    rows = scores["per_class"]
    if scores["target"] == "number":
        if abs(scores["bias"]) < scores["mae"] / 2 or not scores["bias"]:
            return []
        way = "high" if scores["bias"] > 0 else "low"
        return [f"The map is too {way}, by {error_text(scores, abs(scores['bias']))} on average."]

    def biased(sign: int) -> list[str]:
        own = (row for row in rows if sign * row["bias"] >= NOTABLE_BIAS)
        return [f"{row['name']} ({amount_text(scores, row['bias'], signed=True)})" for row in own]

    groups = {
        "Mapped too high, in percentage points": biased(1),
        "Mapped too low, in percentage points": biased(-1),
        "No better than its mean": [
            r["name"] for r in rows if r["r2"] is not None and _matches_baseline(r)
        ],
        "Not tested, since its share never varies": [r["name"] for r in rows if r["r2"] is None],
    }
    return [f"{title}: {listed(own).removesuffix('.')}." for title, own in groups.items() if own]


def _figures(scores: Scores) -> str:
    def three(own: Scores) -> str:
        parts = [f"{key.upper()} {amount_text(scores, own[key])}" for key in ("mae", "rmse")]
        return ", ".join(
            parts if own["r2"] is None else [*parts, f"R² {round(own['r2'], 2) + 0:.2f}"]
        )

    own = three(scores)
    if scores["target"] == "number":
        own += f", bias {amount_text(scores, scores['bias'], signed=True)}"
    places = counted(scores["plots"], "mixture" if scores.get("synthetic") else "place")
    return f"{own}, on {places}. Always giving the mean: {three(scores['baseline'])}."
