"""A figure needs evidence: what a score may claim, given what was tested, and the words for it."""

import math
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist
from typing import Any

import numpy as np

from qiemamba.assessment.area import Z
from qiemamba.wording import counted, listed, percent

Scores = Mapping[str, Any]  # a `Metrics`, or an `Evaluation`

FEWEST_PIXELS = 10
FEWEST_POLYGONS = 10
FEWEST_OF_A_CLASS = 5
FEW_BLOCKS = 20
LITTLE_LEAKAGE = 0.05
MOST_OF_LABELS_UNTESTED, MOST_OF_MAP_UNTESTED = 1 / 3, 1 / 2
HARDLY_TESTED = 0.2  # a class's share of the test pixels, over its share of all labels
NOTABLE_SKEW, MOST_SKEW = 0.03, 0.1  # what testing the classes unevenly does to the score
WIDE_INTERVAL = 0.3  # then the headline gives its ends, and not its middle
SAME_ERRORS = 0.8  # a map that keeps this share of the majority class's errors is no better than it
NOTABLE_GAP = 0.05  # between the accuracies of two zones
OVERALL = ("overall_accuracy", "average_accuracy", "kappa", "macro_f1", "intervals", "by_polygon")
DRAW_A_SAMPLE = "To learn how good the map is, use `qiemamba sample` and `qiemamba evaluate`."


class Claim(StrEnum):
    """What an overall accuracy is the accuracy of."""

    MAP = "map"  # estimated from a random sample
    UNSEEN_GROUND = "unseen-ground"  # labelled ground, away from all that was learned
    LABELS = "labels"  # as they were given, with nothing known of how they were chosen
    NEAR_TRAINING = "near-training"
    TRAINING_LABELS = "training-labels"
    HARD_CASES = "hard-cases"  # places that `suggest` chose
    TOO_LITTLE = "too-little-tested"  # the tested labels do not stand for the map
    NOTHING = "nothing"


UNQUOTABLE = Claim.TRAINING_LABELS, Claim.TOO_LITTLE, Claim.NOTHING


@dataclass(frozen=True)
class Verdict:
    """A score in words. Show `brief` or `lines` whole: a part of either may mislead."""

    claim: Claim
    figures: str  # one line for specialists: OA, AA and kappa, with what limits them
    headline: str  # one sentence for everyone
    caveats: tuple[str, ...] = ()  # what the headline must not be quoted without
    details: tuple[str, ...] = ()

    @property
    def quotable(self) -> bool:
        """Whether the overall figures may stand alone, as in large type."""
        return self.claim not in UNQUOTABLE

    @property
    def brief(self) -> list[str]:
        return [self.headline, *self.caveats]

    @property
    def lines(self) -> list[str]:
        return [*self.brief, *self.details]


def judge(scores: Scores) -> Verdict:
    """Decide what a score may claim, and word it. Every headline comes from here.

    `scores` is what `train` or `evaluate` returns, or what any release saved. Beside the keys of
    `Metrics.of_matrix` and `intervals`, `evaluate` says what its labels were with these:

    - `estimates`: present for a random sample, whose scores are then the whole map's.
    - `trained_share`: the share of the scored pixels that the map's model learned from. None or
      absent where that is not known, as for another program's map.
    - `suggested`: whether `suggest` chose any of the places.
    - `corrected_labels`: how many of them were corrected because a model doubted them.
    - `area`: a row for each of `per_class`, whose `pixels` tell how much of the map is untested.
    - `zones`: their own scores, which are named beside the headline if they differ.

    With none of the first three, the claim is for the labels as given, and not for the map. So
    `evaluate` sets those keys and calls `record_verdict`. Its headline is the verdict's `figures`,
    and its page shows `brief`, with a figure in large type only if that is `quotable`.
    """
    claim = _claim(scores)
    if claim is Claim.NOTHING:
        said = filter(None, [scores.get("unscored"), DRAW_A_SAMPLE])
        return Verdict(claim, "No score.", "This map has no score.", tuple(said), _gaps(scores))
    if claim is Claim.TOO_LITTLE:
        return _too_little(scores)
    headline, *caveats = _headline(claim, scores)
    caveats += [*_corrected(scores), *_interval(claim, scores)]
    caveats += _zones_differ(claim, scores)
    caveats += _uneven(scores, NOTABLE_SKEW, "labelled_pixels") or _uneven(scores, NOTABLE_SKEW)
    caveats += [*_worse_than_copying(scores), *_classes(scores), *_split_areas(scores)]
    details = [*_by_polygon(scores), *_copying(scores), *_gaps(scores), *_refit(scores)]
    return Verdict(claim, _figures(claim, scores), headline, tuple(caveats), tuple(details))


def verdict(scores: Scores) -> list[str]:
    """All the lines of `judge`, for a terminal or a page."""
    return judge(scores).lines


def record_verdict(scores: MutableMapping[str, Any]) -> None:
    """Add `claim` and `verdict` to finished scores, so that their JSON says what the words say.

    Where our own choice of test labels tested too little, the overall figures become None. Each
    class's figures stay, and so does the OA of test labels that the user chose.
    """
    claim = _claim(scores)
    if np.count_nonzero(_column(scores, "support")) == 1:
        scores.update(average_accuracy=None, macro_f1=None)
        for row in scores["per_class"]:  # with no other class, nothing can be mistaken for it
            row.update(precision=None, f1=None)
    if claim is Claim.TOO_LITTLE and scores.get("split") == "blocks":
        scores.update(dict.fromkeys(OVERALL), unscored=" ".join(shortcomings(scores)))
        for fold in scores["folds"]:
            fold["overall_accuracy"] = None
    for zone in scores.get("zones", ()):
        zone["claim"] = _zone_claim(claim, zone).value
        if zone["support"] < FEWEST_PIXELS:
            zone.update(overall_accuracy=None, interval=None)
    scores["claim"] = claim.value
    scores["verdict"] = judge(scores).brief


def _claim(scores: Scores) -> Claim:
    if not scores.get("pixels"):
        return Claim.NOTHING
    if (scores.get("trained_share") or 0) >= LITTLE_LEAKAGE:
        return Claim.TRAINING_LABELS
    if "estimates" in scores:
        return Claim.MAP
    if shortcomings(scores):
        return Claim.TOO_LITTLE
    if scores.get("suggested_labels") or scores.get("suggested"):
        return Claim.HARD_CASES
    if not scores.get("leakage"):
        return Claim.LABELS
    near = scores["leakage"]["window"] >= LITTLE_LEAKAGE
    return Claim.NEAR_TRAINING if near else Claim.UNSEEN_GROUND


def _zone_claim(claim: Claim, zone: Scores) -> Claim:
    """A zone may claim what the whole map does, if its own labels stand for it."""
    if not zone["support"]:
        return Claim.NOTHING
    is_untested = claim is not Claim.MAP and zone["untested_share"] > MOST_OF_MAP_UNTESTED
    return Claim.TOO_LITTLE if zone["support"] < FEWEST_PIXELS or is_untested else claim


def zone_accuracy(zone: Scores) -> str:
    """A zone's accuracy and its interval for a table's cell, or why it has none."""
    if zone["claim"] == Claim.NOTHING:
        return "not checked"
    if zone["claim"] in UNQUOTABLE:
        return "too little tested"
    return share_within(zone["overall_accuracy"], zone["interval"])


def share_within(share: float, interval: Sequence[float] | None) -> str:
    """Such as "89% (72 to 97)". A wide interval leaves decimals no meaning."""
    if not interval:
        return _rounded(share)
    return f"{_rounded(share)} ({math.floor(100 * interval[0])} to {math.ceil(100 * interval[1])})"


def _zones_differ(claim: Claim, scores: Scores) -> list[str]:
    """A sentence on the worst and the best zone, if they differ by more than chance explains."""
    zones = [zone for zone in scores.get("zones", ()) if _zone_claim(claim, zone) not in UNQUOTABLE]
    if len(zones) < 2:
        return []
    widening = NormalDist().inv_cdf(1 - 0.05 / len(zones)) / Z  # among many, some stray by chance
    accuracy = np.array([[zone["overall_accuracy"]] for zone in zones])
    lows, highs = (accuracy + widening * (np.array([*map(_zone_bounds, zones)]) - accuracy)).T
    worst, best = zones[highs.argmin()], zones[lows.argmax()]
    low, high = worst["overall_accuracy"], best["overall_accuracy"]
    if highs.min() >= lows.max() or high - low < NOTABLE_GAP:
        return []
    return [
        f"The zones differ, so one figure does not describe them all: {_rounded(low)} in "
        f"{worst['name']}, but {_rounded(high)} in {best['name'].removesuffix('.')}."
    ]


def _zone_bounds(zone: Scores) -> list[float]:
    """Its interval or, where it has none, the widest that its number of pixels would give."""
    reach = Z / 2 / math.sqrt(zone["support"])
    return zone["interval"] or [zone["overall_accuracy"] - reach, zone["overall_accuracy"] + reach]


def shortcomings(scores: Scores) -> list[str]:
    """Why the tested labels do not stand for the map: a sentence for each reason, if any."""
    tested = _column(scores, "support")
    if np.count_nonzero(tested) == 1:
        return [f"Only one class was tested: {_names(scores, tested > 0)}."]
    reasons = _untested_map(scores) or _untested_labels(scores) or _uneven(scores, MOST_SKEW)
    if scores.get("split") == "blocks" and scores["pixels"] < FEWEST_PIXELS:
        reasons.append(f"Only {counted(scores['pixels'], 'pixel')} could be held out.")
    return reasons


def _untested_map(scores: Scores) -> list[str]:
    """A warning if most of the map is of classes that have no test pixel."""
    mapped = _column(scores, "mapped_share")
    if "area" in scores:
        mapped = _shares(np.array([row["pixels"] for row in scores["area"]]))
    share = mapped[_column(scores, "support") == 0].sum()
    if share <= MOST_OF_MAP_UNTESTED:
        return []
    return [f"Classes that were not tested cover {share:.0%} of the map."]


def _untested_labels(scores: Scores) -> list[str]:
    """A warning if many labels are of classes that were not tested, or hardly tested by blocks."""
    labelled, tested = (_shares(_column(scores, key)) for key in ("train_pixels", "support"))
    least = HARDLY_TESTED * labelled if scores.get("split") == "blocks" else 0
    lacking = (tested <= least) & (labelled > 0)
    if labelled[lacking].sum() <= MOST_OF_LABELS_UNTESTED:
        return []
    return [
        f"{labelled[lacking].sum():.0%} of the labels, but {tested[lacking].sum():.0%} of the test "
        f"pixels, are of these classes: {_names(scores, lacking)}."
    ]


def _uneven(scores: Scores, most: float, labelled: str = "train_pixels") -> list[str]:
    """A warning if weighting the classes as in `labelled` moves the score by more than `most`."""
    weights = _shares(_column(scores, labelled) * (_column(scores, "support") > 0))
    even = weights @ _column(scores, "recall")
    if scores.get("split") != "blocks" or not weights.any():
        return []
    if abs(even - _shares(_column(scores, "support")) @ _column(scores, "recall")) <= most:
        return []
    return [
        "The classes were not tested in the shares that they have among the labels. In those "
        f"shares, {even:.0%} of pixels would be right."
    ]


def _too_little(scores: Scores) -> Verdict:
    reasons = shortcomings(scores)
    remedy = "Label every class in several places, far apart."
    figures = f"No overall score. {' '.join(reasons)}"
    if scores.get("split") != "blocks":
        remedy = "Give test labels of every class."
        figures = f"{reasons[0]} So this is not the map's accuracy: {_numbers(scores)}"
    return Verdict(
        Claim.TOO_LITTLE,
        figures,
        "Too little was tested to say how good this map is.",
        (*reasons, *_classes(scores), remedy),
        (DRAW_A_SAMPLE, *_gaps(scores)),
    )


def _headline(claim: Claim, scores: Scores) -> list[str]:
    """The headline, and then what explains it."""
    accuracy = scores["overall_accuracy"]
    share, baseline = _rounded(accuracy), _majority_baseline(scores)
    if claim is Claim.TRAINING_LABELS:
        return [
            f"{_which_trained(scores)} trained this map, so they cannot say how good it is.",
            f"The map agrees with {share} of them. {DRAW_A_SAMPLE}",
        ]
    if claim is Claim.HARD_CASES:
        return [
            f"On suggested places {share} of labels are right, but this is not the map's accuracy.",
            f"Suggested labels are the hard cases. {DRAW_A_SAMPLE}",
        ]
    if claim is Claim.NEAR_TRAINING:
        leak = scores["leakage"]
        return [
            f"{_capital(share)} of test pixels are right, but expect less on new ground{baseline}.",
            f"The model judges a pixel by its surroundings too. For {leak['pixel']:.0%} of test "
            f"pixels those hold a training pixel, and for {leak['window']:.0%} they overlap a "
            "training pixel's.",
        ]
    if claim is Claim.LABELS:
        return [
            f"The map agrees with {share} of the labelled pixels{baseline}.",
            f"That is for these labels, and not for the whole map. {DRAW_A_SAMPLE}",
        ]
    about = _about(scores)
    if claim is Claim.MAP:
        return [f"{about} of the map is right{baseline}."]
    if not _bounds(scores):
        return [
            f"{_capital(share)} of {scores['pixels']:,} test pixels are right, but they lie in too "
            f"few places to say how good the map is{baseline}."
        ]
    return [
        f"{about} of pixels are right on labelled ground that the model had not seen{baseline}."
    ]


def _rounded(share: float) -> str:
    """A counted share, which is never rounded up to all."""
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _about(scores: Scores) -> str:
    """The estimated accuracy in words, no more exact than its interval allows."""
    accuracy, bounds = scores["overall_accuracy"], _bounds(scores)
    low, high = bounds or (accuracy, accuracy)
    if accuracy > 0.99:
        return "Over 99%" if low > 0.99 else f"Probably over {math.floor(100 * low)}%"
    if high - low > WIDE_INTERVAL:
        return f"Between {low:.0%} and {math.floor(100 * high)}%"
    return f"About {accuracy:.0%}"


def _majority_baseline(scores: Scores) -> str:
    """A clause for the headline, where always answering the commonest class does as well."""
    amounts = _column(scores, "support")
    if "estimates" in scores:
        amounts = np.array([row["area"]["estimate"] for row in scores["estimates"]["per_class"]])
    commonest = amounts.max() / amounts.sum()
    if commonest == 1 or 1 - scores["overall_accuracy"] < SAME_ERRORS * (1 - commonest):
        return ""
    name = scores["per_class"][amounts.argmax()]["name"]
    return f"; always answering {name}, the commonest class, does as well ({commonest:.0%})"


def _which_trained(scores: Scores) -> str:
    share = scores["trained_share"]
    return "These labels" if share > 0.99 else f"{share:.0%} of these labels"


def _figures(claim: Claim, scores: Scores) -> str:
    if claim is Claim.MAP:
        return (
            f"Estimated OA {_with_interval(scores)}, from a random sample of "
            f"{counted(scores['pixels'], 'point')}, weighted by area{_majority_baseline(scores)}."
        )
    if claim is Claim.TRAINING_LABELS:
        trained = f"{_which_trained(scores)} trained this map"
        return f"{trained}, so this is not its accuracy: {_numbers(scores)}"
    if claim is Claim.HARD_CASES:
        return f"On suggested places, which is not the map's accuracy: {_numbers(scores)}"
    where = " beside training pixels" if claim is Claim.NEAR_TRAINING else ""
    if claim is Claim.UNSEEN_GROUND and not _bounds(scores):
        where = " in too few places for an interval"
    return _numbers(scores, where + _majority_baseline(scores))


def _numbers(scores: Scores, ending: str = "") -> str:
    parts = [f"OA {_with_interval(scores)}"]
    if np.count_nonzero(_column(scores, "support")) > 1:
        parts += [f"AA {percent(scores['average_accuracy'])}", f"kappa {scores['kappa']:.3f}"]
    if corrected := scores.get("corrected_labels"):
        ending += f", after correcting {counted(corrected, 'label')} that a model doubted"
    return f"{', '.join(parts)}, on {counted(scores['pixels'], 'pixel')}{ending}."


def _bounds(scores: Scores) -> list[float] | None:
    return (scores.get("intervals") or {}).get("overall_accuracy")


def _with_interval(scores: Scores) -> str:
    accuracy, bounds = percent(scores["overall_accuracy"]), _bounds(scores)
    if not bounds:
        return accuracy
    return f"{accuracy} (95% interval {percent(bounds[0])} to {percent(bounds[1])})"


def _interval(claim: Claim, scores: Scores) -> list[str]:
    bounds = _bounds(scores)
    if not bounds or claim is Claim.TRAINING_LABELS:
        return []
    said = f"The 95% interval is {percent(bounds[0])} to {percent(bounds[1])}"
    if claim is Claim.MAP:
        return [f"{said}, from a random sample of {counted(scores['pixels'], 'point')}."]
    blocks = scores.get("test_blocks")
    if not blocks:
        return [f"{said}."]
    too_narrow = "claim" not in scores and blocks < FEW_BLOCKS  # as formats 1 to 3 saved them
    return [f"{said}, from {blocks} patches of ground{', too few for it to be firm' * too_narrow}."]


def _corrected(scores: Scores) -> list[str]:
    corrected = scores.get("corrected_labels")
    if not corrected:
        return []
    return [
        f"This may be too high: it comes after correcting {counted(corrected, 'label')} that a "
        "model doubted, and wrong labels that the model agreed with were not looked for."
    ]


def _by_polygon(scores: Scores) -> list[str]:
    score = scores.get("by_polygon")
    if not score:
        return []
    if score["polygons"] < FEWEST_POLYGONS:
        right = np.trace(score["confusion_matrix"])
        return [f"By polygon: {right} right out of {score['polygons']}."]
    return [
        f"By polygon, with one class for each, {_with_interval(score)} "
        f"of {score['polygons']:,} are right."
    ]


def _copying(scores: Scores) -> list[str]:
    copying = scores.get("coordinates_only_accuracy")
    if copying is None or copying > scores["overall_accuracy"]:
        return []
    return [f"Copying the nearest training label, with no imagery, scores {percent(copying)}."]


def _worse_than_copying(scores: Scores) -> list[str]:
    copying = scores.get("coordinates_only_accuracy") or 0
    if copying <= scores["overall_accuracy"]:
        return []
    return [
        f"Copying the nearest training label, with no imagery, scores {percent(copying)}. "
        "The model does worse, so label more ground, in more places."
    ]


def _classes(scores: Scores) -> list[str]:
    tested = _column(scores, "support") > 0
    mapped = [row["pixels"] > 0 for row in scores["area"]] if "area" in scores else True
    weak = np.array([row["f1"] is not None and row["f1"] < 0.5 for row in scores["per_class"]])
    # A random sample has points wherever a class is mapped, and none of them was that class.
    refuted = ~tested & ("estimates" in scores) & np.any(scores["confusion_matrix"], axis=0)
    groups = {
        "Mapped, but found at no point of the sample": refuted,
        "Weak, being often missed or mistaken": weak & ~hardly_tested(scores),
        "Too few test pixels to judge": tested & hardly_tested(scores),
        "Not tested": ~tested & mapped & ~refuted,
    }
    return [f"{title}: {_names(scores, own)}." for title, own in groups.items() if own.any()]


def hardly_tested(scores: Scores) -> np.ndarray:
    """Classes with a handful of test pixels or, among blocks, with far too small a share."""
    support = _column(scores, "support")
    few = support < FEWEST_OF_A_CLASS
    if scores.get("split") != "blocks":
        return few
    return few | (_shares(support) <= HARDLY_TESTED * _shares(_column(scores, "train_pixels")))


def _split_areas(scores: Scores) -> list[str]:
    cut = (_column(scores, "cut") > 0) & (_column(scores, "support") > 0)
    if not cut.any():
        return []
    return [
        "Tested partly within one large area that was also learned from, so other areas may "
        f"score lower: {_names(scores, cut)}."
    ]


def _gaps(scores: Scores) -> tuple[str, ...]:
    if not scores.get("min_height_m"):
        return ()
    return (
        f"Ground below {scores['min_height_m']:g} m is not scored, and is left blank in the map. "
        "To give it a class, label some of it or use --min-height 0.",
    )


def _refit(scores: Scores) -> list[str]:
    if scores.get("split") != "blocks":
        return []
    return ["After scoring, the saved model learned from all labels, the held-out ones too."]


def _column(scores: Scores, key: str) -> np.ndarray:
    """One number a class, which is 0 where it is None or absent."""
    return np.array([row.get(key) or 0 for row in scores["per_class"]], float)


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)


def _names(scores: Scores, chosen: np.ndarray) -> str:
    """The chosen classes' names, to end a sentence. "Quercus sp." loses its own full stop."""
    names = [scores["per_class"][at]["name"] for at in np.flatnonzero(chosen)]
    return listed(names).removesuffix(".")


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
