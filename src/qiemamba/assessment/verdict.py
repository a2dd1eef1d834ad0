"""A run's scores in plain words."""

from qiemamba.assessment.by_polygon import polygon_sentence
from qiemamba.assessment.metrics import Metrics
from qiemamba.wording import listed, percent

FEW_BLOCKS = 20
LITTLE_LEAKAGE = 0.05


def verdict(metrics: Metrics) -> list[str]:
    """A headline, then what a reader must know to weigh it."""
    if metrics["overall_accuracy"] is None:
        advice = "To learn how good the map is, use `qiemamba sample` and `qiemamba evaluate`."
        return ["This map has no score.", metrics["unscored"], advice, *_gaps(metrics)]
    said = [*_headline(metrics), *_interval(metrics)]
    if metrics["by_polygon"]:
        said.append(polygon_sentence(metrics["by_polygon"]))
    said += [_against_copying(metrics), *_classes(metrics), *_gaps(metrics)]
    if metrics["split"] == "blocks":
        said.append(
            "After scoring, the saved model learned from all labels, the held-out ones too."
        )
    return said


def _headline(metrics: Metrics) -> list[str]:
    accuracy, leak = metrics["overall_accuracy"], metrics["leakage"]
    nearly_all = accuracy > 0.99  # which must not be rounded to all
    share = "Over 99%" if nearly_all else f"{accuracy:.0%}"
    if metrics["suggested_labels"]:
        return [
            f"{share} of held-out labels are right, but this is not the map's accuracy.",
            "Suggested labels are the hard cases. For the map's accuracy, fill in the points of "
            "`qiemamba sample` and give them to `qiemamba evaluate`.",
        ]
    if leak["window"] < LITTLE_LEAKAGE:
        about = share if nearly_all else f"About {share}"
        return [f"{about} of pixels are right on labelled ground that the model had not seen."]
    return [
        f"{share} of test pixels are right, but expect less on new ground.",
        f"{leak['pixel']:.0%} of test pixels have a training pixel in their window, and "
        f"{leak['window']:.0%} have a window that overlaps a training pixel's.",
    ]


def _interval(metrics: Metrics) -> list[str]:
    if not metrics["intervals"]:
        return []
    low, high = map(percent, metrics["intervals"]["overall_accuracy"])
    blocks = metrics["test_blocks"]
    caveat = ", too few for it to be firm" if blocks < FEW_BLOCKS else ""
    return [f"The 95% interval is {low} to {high}, from {blocks} blocks{caveat}."]


def _against_copying(metrics: Metrics) -> str:
    copying = metrics["coordinates_only_accuracy"]
    said = f"Copying the nearest training label, with no imagery, scores {percent(copying)}."
    if copying > metrics["overall_accuracy"]:
        said += " The model does worse, so label more ground, in more places."
    return said


def _classes(metrics: Metrics) -> list[str]:
    rows = metrics["per_class"]
    weak = [row["name"] for row in rows if row["support"] and row["f1"] < 0.5]
    untested = [row["name"] for row in rows if not row["support"]]
    groups = {"Weak, with F1 under 50%": weak, "Not tested": untested}
    lines = [f"{heading}: {listed(names)}" for heading, names in groups.items() if names]
    return [f"{line.removesuffix('.')}." for line in lines]


def _gaps(metrics: Metrics) -> list[str]:
    if not metrics["min_height_m"]:
        return []
    return [
        f"Ground below {metrics['min_height_m']:g} m is not scored, and is left blank in the map. "
        "To give it a class, label some of it or use --min-height 0."
    ]
