"""A run's scores in plain words."""

from qiemamba.assessment.metrics import Metrics
from qiemamba.wording import percent

FEW_BLOCKS = 20


def verdict(metrics: Metrics) -> list[str]:
    """A headline, then what a reader must know to weigh it."""
    if metrics["overall_accuracy"] is None:
        return [
            "This map has no score.",
            "No labels were held out, so nothing is known of its accuracy. Label more ground, in "
            "places further apart, or check the map with `qiemamba evaluate`.",
        ]
    share, leak = f"{metrics['overall_accuracy']:.0%}", metrics["leakage"]
    if leak["window"] < 0.05:
        said = [
            f"About {share} of pixels are right on labelled ground that the model had not seen."
        ]
    else:
        said = [
            f"{share} of test pixels are right, but expect less on new ground.",
            f"{leak['pixel']:.0%} of test pixels have a training pixel in their window, and "
            f"{leak['window']:.0%} have a window that overlaps a training pixel's.",
        ]
    if metrics["intervals"]:
        low, high = map(percent, metrics["intervals"]["overall_accuracy"])
        few = ", too few for it to be firm" * (metrics["test_blocks"] < FEW_BLOCKS)
        said.append(
            f"The 95% interval is {low} to {high}, from {metrics['test_blocks']} blocks{few}."
        )
    wider = metrics["calibration"] if metrics["split"] == "blocks" else None
    if wider and wider.get("pixels", 0) > metrics["pixels"]:
        steadier = percent(wider["overall_accuracy"])
        said.append(f"Holding out each quarter of the labels in turn gives a steadier {steadier}.")
    guess = metrics["coordinates_only_accuracy"]
    said.append(f"Copying the nearest training label, with no imagery, scores {percent(guess)}.")
    weak = [row["name"] for row in metrics["per_class"] if row["support"] and row["f1"] < 0.5]
    untested = [row["name"] for row in metrics["per_class"] if not row["support"]]
    for names, text in ((weak, "Weak, with F1 under 50%"), (untested, "Not tested")):
        if names:
            more = f" and {len(names) - 8} more" * (len(names) > 8)
            said.append(f"{text}: {', '.join(names[:8])}{more}".removesuffix(".") + ".")
    if metrics.get("adapted"):
        said.append("If the model it started from saw the test ground, the score is too high.")
    if metrics["split"] == "blocks":
        said.append(
            "After scoring, the saved model learned from all labels, the held-out ones too."
        )
    return said
